// The arguments of a vmapped function: which are mapped and how, how each gives its elements, and
// whether any holds state that threads would race on.
#pragma once

#include <pleach/batch/batch.hpp>
#include <pleach/core/error.hpp>
#include <pleach/core/types.hpp>
#include <pleach/tree/functions.hpp>
#include <pleach/tree/leaf.hpp>
#include <pleach/tree/meta.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <tuple>
#include <type_traits>
#include <utility>

namespace pleach {

/// How `vmap` treats one argument.
enum class Axis : std::uint8_t {
  rows,     ///< Maps over its rows, or elements.
  columns,  ///< Maps over the columns of a matrix.
  none,     ///< Gives the whole of it to every call.
};

namespace detail {
template <class T>
struct Broadcast {
  T value;
};
}  // namespace detail

/// Marks an argument of `vmap` that every call gets whole. It owns a temporary, and refers to
/// anything else.
template <class T>
[[nodiscard]] auto broadcast(T&& value) {
  using Value = detail::Evaluated<T>;
  if constexpr (std::is_lvalue_reference_v<T> && std::is_same_v<detail::Bare<T>, Value>) {
    return detail::Broadcast<const Value&>{value};
  } else {
    return detail::Broadcast<Value>{Value(std::forward<T>(value))};
  }
}

/// Marks a matrix that `vmap` maps over by columns. It owns a temporary, and refers to anything
/// else.
template <Dense M>
[[nodiscard]] auto by_columns(M&& matrix) {
  if constexpr (std::is_lvalue_reference_v<M>) {
    return std::as_const(matrix).transpose();
  } else {
    return matrix.transpose().eval();
  }
}

namespace detail {

template <Axis Along, class A>
decltype(auto) along(const A& argument) {
  if constexpr (Along == Axis::none && !is_instance<A, Broadcast>) {
    return pleach::broadcast(argument);
  } else if constexpr (Along == Axis::columns && Dense<A>) {
    return pleach::by_columns(argument);
  } else {
    static_assert(Along != Axis::columns, "pleach: only an Eigen matrix can be mapped by columns");
    return argument;
  }
}

template <class A>
concept Spreadable = requires(const A& batch) { BatchTraits<A>::spread(batch); };

/// A tuple of the halves of a Dataset, or of any other argument alone.
template <class A>
auto spread(const A& argument) {
  if constexpr (Spreadable<A>) {
    return BatchTraits<A>::spread(argument);
  } else {
    return std::tie(argument);
  }
}

/// The size of the batches. Throws unless they agree.
template <class... As>
Index common_size(const As&... arguments) {
  Index size = 0;
  int first = 0;  // Positions count from 1.
  int position = 0;
  const auto add = [&]<class A>([[maybe_unused]] const A& argument) {
    ++position;
    if constexpr (Batch<A>) {
      const Index own = pleach::batch_size(argument);
      if (first == 0) {
        first = position;
        size = own;
      }
      require(
          own == size,
          "vmap: the batches differ in size: argument {} has {} elements and argument {} has {}",
          first, size, position, own);
    }
  };
  (add(arguments), ...);
  return size;
}

/// A number or a vector: a leaf that one row of a matrix can stand for.
template <class L>
concept FlatLeaf = ScalarLeaf<L> || (PlainDense<L> && bool{L::IsVectorAtCompileTime});

/// Whether a parameter of type P can be filled straight from a row of the matrix A.
template <class P, class A>
concept TakesRow = Dense<A> && FlatLeaf<P> &&
                   (std::is_same_v<ScalarOf<P>, typename A::Scalar> ||
                    (PlainDense<P> && std::is_floating_point_v<ScalarOf<P>> &&
                     std::is_arithmetic_v<typename A::Scalar>));

/// Whether passing an A as a P is a conversion between Eigen's types.
template <class P, class A>
concept ConvertsMatrix = Dense<P> && Dense<A> && !std::is_same_v<P, Bare<A>>;

template <class P, class A>
void require_convertible(const A& value) {
  require(takes_shape<P, A>(shape_of(value)),
          "vmap: a {} x {} matrix does not fit the type of the function's parameter", value.rows(),
          value.cols());
}

/// Reads elements, and checks that each can become a P.
template <class P, class Reader>
struct CheckedReader {
  Reader read;

  decltype(auto) operator()(Index i) {
    decltype(auto) element = read(i);
    require_convertible<P>(element);
    return element;
  }
};

/// A function of i that gives what call i gets for this argument. When the parameter's type P is
/// known, a matrix's row is made in that type: there is then no conversion to pay for at each call,
/// and a wrong width is an error and not a read out of bounds.
template <class P, class A>
auto argument_reader(const A& argument) {
  if constexpr (is_instance<A, Broadcast>) {
    if constexpr (ConvertsMatrix<P, decltype(argument.value)>) {
      require_convertible<P>(argument.value);
    }
    return [&value = argument.value](Index /*i*/) -> const auto& { return value; };
  } else if constexpr (TakesRow<P, A>) {
    const Index width = argument.cols();
    const Shape shape = Storage<P>::ColsAtCompileTime == 1 ? Shape{width, 1} : Shape{1, width};
    require(admits<P>(shape),
            "vmap: the rows of a {} x {} matrix do not fit a parameter of size {}", argument.rows(),
            width, int{Storage<P>::MaxSizeAtCompileTime});
    if constexpr (FixedLeaf<P>) {
      return [&argument](Index i) {
        return generate_leaf<P>({}, [&](Index k) { return argument.coeff(i, k); });
      };
    } else {
      return [&argument, row = zero_leaf<P>(shape)](Index i) mutable -> const P& {
        for (Index k = 0; k < row.size(); ++k) {
          row.coeffRef(k) = static_cast<ScalarOf<P>>(argument.coeff(i, k));
        }
        return row;
      };
    }
  } else if constexpr (ConvertsMatrix<P, decltype(BatchTraits<A>::reader(argument)(0))>) {
    return CheckedReader<P, decltype(BatchTraits<A>::reader(argument))>{
        BatchTraits<A>::reader(argument)};
  } else {
    return BatchTraits<A>::reader(argument);
  }
}

/// The reader of argument I of F.
template <class F, std::size_t I, class A>
auto reader_for(const A& argument) {
  return argument_reader<ParameterOf<F, I>>(argument);
}

template <class F, std::size_t I, class A>
using ElementFor =
    decltype(std::declval<decltype(reader_for<F, I>(std::declval<const A&>()))&>()(0));

template <class F, class Arguments,
          class Positions = std::make_index_sequence<std::tuple_size_v<Arguments>>>
inline constexpr bool takes_elements = false;

/// Whether F can be called with an element of each argument in the tuple.
template <class F, class... As, std::size_t... I>
inline constexpr bool takes_elements<F, std::tuple<As...>, std::index_sequence<I...>> =
    std::is_invocable_v<F&, ElementFor<F, I, Bare<As>>...>;

/// Whether a function object has data. C++ cannot tell what a closure captures, so any capture
/// counts, except in a closure of one byte, which holds only an empty function, as `grad(f)` does.
template <class F>
inline constexpr bool holds_state =
    std::is_class_v<F> && !std::is_empty_v<F> &&
    (sizeof(F) > 1 || std::is_default_constructible_v<F> || std::is_aggregate_v<F>);

/// Whether an argument lets a function change something: it is a function that holds state, or it
/// points to one, or to anything that is not const.
template <class T>
inline constexpr bool lends_state = holds_state<T> && requires { &T::operator(); };

template <class T>
inline constexpr bool lends_state<std::reference_wrapper<T>> =
    std::is_object_v<T> && (!std::is_const_v<T> || lends_state<std::remove_const_t<T>>);

template <class T>
  requires std::is_pointer_v<T> || requires { typename T::element_type; }
inline constexpr bool lends_state<T> =
    lends_state<std::reference_wrapper<typename std::pointer_traits<T>::element_type>>;

template <class T>
inline constexpr bool lends_state<Broadcast<T>> = lends_state<Bare<T>>;

template <class F, class... Bound>
inline constexpr bool holds_state<Partial<F, Bound...>> =
    holds_state<F> || (lends_state<Bound> || ...);

/// Whether f may be called on several threads. A vmapped function decides by its own options.
template <class F>
bool may_run_on_threads([[maybe_unused]] const F& f) {
  if constexpr (requires { f.may_run_on_threads(Internal{}); }) {
    return f.may_run_on_threads(Internal{});
  } else {
    return !holds_state<F>;
  }
}

}  // namespace detail
}  // namespace pleach
