// Derivatives of functions of trees, by forward-mode dual numbers.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/types.hpp>
#include <pleach/scalar/dual.hpp>
#include <pleach/scalar/dual_math.hpp>
#include <pleach/scalar/elementary.hpp>
#include <pleach/tree/functions.hpp>
#include <pleach/tree/ravel.hpp>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <type_traits>
#include <utility>

namespace pleach {

/// What a function to differentiate returns to give further outputs beside its loss. `aux` is any
/// tree. `value_and_grad` gives both back with plain numbers, in place of the value.
template <class Value, class Aux>
struct WithAux {
  Value value;  ///< The loss: one number.
  Aux aux;      ///< Not differentiated.
};

template <class Value, class Aux>
WithAux(Value, Aux) -> WithAux<detail::Evaluated<Value>, detail::Evaluated<Aux>>;

/// A matrix or a tree without its derivatives. It is how to stop a gradient.
template <class X>
  requires(!detail::AnyScalar<X>)
[[nodiscard]] auto value_of(const X& x) {
  using Tree = detail::Evaluated<X>;
  using S = decltype(value_of(std::declval<detail::RealOf<Tree>>()));
  return detail::generate_reals<detail::Rebound<Tree, S>>(
      "value_of", static_cast<const Tree&>(x),
      [](Index /*k*/, const auto& y) { return value_of(y); });
}

namespace detail {
template <std::size_t Chunk, class X, class... Rest>
struct Differentiation;
template <class D>
class SoleDerivative;
template <class Types, class F, class X, class Use, class... Rest>
void for_each_chunk(const char* operation, const F& f, const X& x, const Use& use,
                    const Rest&... rest);
template <std::size_t Chunk, class F, class X, class... Rest>
auto value_and_gradient(const F& f, const X& x, const Rest&... rest);
}  // namespace detail

/// The function that gives `f(x, rest...)` and its gradient by x, as a pair. The gradient has x's
/// type, with zero for each integer leaf.
///
/// x is a number, an Eigen matrix or a tree whose structs are templates on the scalar, and f is
/// generic in that scalar. f is called once for every `Chunk` coefficients of x. By default that is
/// 8, or as many as x's type holds if they are fewer.
template <std::size_t Chunk = 0, class F>
[[nodiscard]] auto value_and_grad(F f) {
  return [f = std::move(f)]<class X>(const X& x, const auto&... rest) {
    const detail::Evaluated<X>& value = x;
    return detail::value_and_gradient<Chunk>(f, value, rest...);
  };
}

/// As `value_and_grad`, for the gradient alone.
template <std::size_t Chunk = 0, class F>
[[nodiscard]] auto grad(F f) {
  return [both = pleach::value_and_grad<Chunk>(std::move(f))](const auto& x, const auto&... rest) {
    return both(x, rest...).second;
  };
}

/// The function that gives the matrix of derivatives of `ravel(f(x, rest...))` by `ravel(x)`: a row
/// for each output and a column for each input. It costs as much as `grad`.
template <std::size_t Chunk = 0, class F>
[[nodiscard]] auto jacobian(F f) {
  return [f = std::move(f)]<class X, class... Rest>(const X& argument, const Rest&... rest) {
    using Types = detail::Differentiation<Chunk, detail::Evaluated<X>, Rest...>;
    Matrix<typename Types::Scalar> matrix;
    if constexpr (Types::template check<F>()) {
      const detail::Evaluated<X>& x = argument;
      const auto keep = [&](Index first, Index width, const auto& result) {
        const Index rows = pleach::ravel_size(result);
        if (first == 0) matrix.resize(rows, pleach::ravel_size(x));
        detail::require(rows == matrix.rows(), "jacobian: the function gave {} numbers, then {}",
                        matrix.rows(), rows);
        Index i = 0;
        const auto fill_row = [&](const typename Types::D& output) {
          for (Index j = 0; j < width; ++j) {
            matrix(i, first + j) = output.tangent[detail::to_size(j)];
          }
          ++i;
        };
        detail::for_each_real("jacobian", fill_row, result);
      };
      detail::for_each_chunk<Types>("jacobian", f, x, keep, rest...);
    }
    return matrix;
  };
}

/// `f(x, rest...)` and its derivative along `direction`, a tree shaped as x, as a pair of trees of
/// one type. It calls f once.
template <class F, class X, class V, class... Rest>
[[nodiscard]] auto jvp(const F& f, const X& x, const V& direction, const Rest&... rest) {
  using namespace detail;  // NOLINT(google-build-using-namespace)
  using Types = Differentiation<1, Evaluated<X>, V, Rest...>;
  using S = typename Types::Scalar;
  using D = typename Types::D;
  if constexpr (Differentiation<1, Evaluated<X>, Rest...>::template check<F>()) {
    const Evaluated<X>& at = x;
    const Evaluated<V>& along = direction;
    const auto seed = []<class L, class From>(Type<L> /*type*/, const Path& /*path*/,
                                              const From& value,
                                              [[maybe_unused]] const auto& tangent) -> L {
      if constexpr (RealLeaf<From>) {
        return generate_leaf<L>(shape_of(value), [&](Index k) {
          return D(S(coefficient(value, k)), {S(coefficient(tangent, k))});
        });
      } else {
        return value;
      }
    };
    const SoleDerivative<D> guard("jvp");
    const auto seeded = build<typename Types::Argument, StopAt<>>(Path("jvp"), seed, at, along);
    using R = Evaluated<decltype(f(seeded, rest...))>;
    const R result = f(seeded, rest...);
    return std::pair(generate_reals<Rebound<R, S>>("jvp", result,
                                                   [](Index /*k*/, const D& y) { return y.value; }),
                     generate_reals<Rebound<R, S>, OtherLeaves::zeroed>(
                         "jvp", result, [](Index /*k*/, const D& y) { return y.tangent[0]; }));
  }
}

namespace detail {

/// The `Chunk` that asks for reverse mode.
inline constexpr std::size_t on_tape = ~std::size_t{0};

/// The directions that one call of the function carries, unless the user says otherwise.
inline constexpr int default_chunk = 8;

/// A fold that finds the scalar to build duals on. `Richest<S>{} + Type<L>{}` replaces S with the
/// scalar of the leaf L, if that is a larger dual or pack.
template <class S>
struct Richest : Type<S> {
  template <class L>
  constexpr auto operator+(Type<L> /*leaf*/) const {
    using Other = ScalarOf<L>;
    constexpr bool richer = (Sloped<Other> || is_pack<Other>) && sizeof(Other) > sizeof(S);
    return Richest<std::conditional_t<richer, Other, S>>{};
  }
};

template <class S, class... Ls>
auto richest_scalar(List<Ls...> /*leaves*/) -> decltype((Richest<S>{} + ... + Type<Ls>{}));

/// The types in differentiating by an X, with `Rest` as further arguments. If those hold duals of
/// an enclosing derivative, or packs, this derivative's duals are built on them.
template <std::size_t Chunk, class X, class... Rest>
struct Differentiation {
  using Scalar = typename decltype(richest_scalar<RealOf<X>>(
      (List<>{} + ... + typename CensusOf<Evaluated<Rest>>::LeafTypes{})))::type;
  static constexpr int count = fixed_real_count<X>();
  static constexpr bool few = count > 0 && count < default_chunk;
  static constexpr std::size_t width = Chunk != 0 ? Chunk : to_size(few ? count : default_chunk);
  using D = std::conditional_t<Chunk == on_tape, Var<Scalar>, Dual<Scalar, width>>;
  using Argument = Rebound<X, D>;
  /// The gradient as a vector. A short one is on the stack, so that vmap need not allocate.
  using Flat =
      Eigen::Matrix<Scalar, Eigen::Dynamic, 1, Eigen::ColMajor, few ? count : Eigen::Dynamic>;
  using Gradient = std::conditional_t<std::is_same_v<Scalar, RealOf<X>>, X, Rebound<X, Scalar>>;

  /// Whether F can be differentiated. If not, a static_assert gives the reason.
  template <class F>
  static constexpr bool check() {
    if constexpr (!Tree<X>) {
      []<class... Ts>(List<Ts...> /*types*/) {
        (reject<Ts>(), ...);
      }(typename CensusOf<X>::Types{});
      return false;
    } else if constexpr (count == 0) {
      static_assert(always_false<X>,
                    "pleach: there is nothing to differentiate by: the first argument needs "
                    "floating-point leaves, so write 2.0 and not 2");
      return false;
    } else if constexpr (can_rebind<X, D>()) {
      constexpr bool generic = std::is_same_v<ScalarTakenBy<F, D>, D> &&
                               std::is_invocable_v<const F&, const Argument&, const Rest&...>;
      static_assert(generic,
                    "pleach: a function to differentiate must be generic in its scalar: take "
                    "const auto&, and wrap a function template in a lambda");
      return generic;
    } else {
      return false;
    }
  }
};

/// Refuses a derivative inside another with the same type of dual, since a dual captured from the
/// outer one would be taken for the inner one's (Siskind and Pearlmutter's perturbation confusion).
template <class D>
class SoleDerivative {
 public:
  explicit SoleDerivative(const char* operation) {
    require(!active,
            "{}: called inside another derivative, on an argument that does not depend on it: pass "
            "the outer variable as a further argument, in place of capturing it",
            operation);
    active = true;
  }
  SoleDerivative(const SoleDerivative&) = delete;
  SoleDerivative& operator=(const SoleDerivative&) = delete;
  ~SoleDerivative() { active = false; }

 private:
  static inline thread_local bool active = false;
};

/// Calls f on x with coefficients `first`, `first + 1`, ... as the variables, for each such chunk,
/// and gives `use(first, count, result)` what it returns. There is always at least one call.
template <class Types, class F, class X, class Use, class... Rest>
void for_each_chunk(const char* operation, const F& f, const X& x, const Use& use,
                    const Rest&... rest) {
  using D = typename Types::D;
  using S = typename Types::Scalar;
  using Argument = typename Types::Argument;
  constexpr auto width = static_cast<Index>(Types::width);
  const SoleDerivative<D> guard(operation);
  const Index size = pleach::ravel_size(x);
  for (Index first = 0; first == 0 || first < size; first += width) {
    const auto seeded = generate_reals<Argument>(operation, x, [&](Index k, const auto& value) {
      return D::make(S(value),
                     [&](std::size_t j) { return S(k - first == static_cast<Index>(j) ? 1 : 0); });
    });
    const Evaluated<decltype(f(seeded, rest...))> result = f(seeded, rest...);
    use(first, std::min(width, size - first), result);
  }
}

/// A number, or a 1 x 1 matrix such as x' A x.
template <class R, class D>
concept OneNumber = Leaf<R> && FixedLeaf<R> && (least_shape<R>().size() == 1) &&
                    std::is_convertible_v<ScalarOf<R>, D>;

/// The number to differentiate, in what the function returned.
template <class D, class R>
D loss_in(const R& result) {
  if constexpr (is_instance<R, WithAux>) {
    return loss_in<D>(result.value);
  } else if constexpr (OneNumber<R, D>) {
    return coefficient(result, 0);
  } else {
    static_assert(always_false<R>,
                  "pleach: grad needs a function that returns one number: use jacobian, jvp or "
                  "vjp, or return pleach::WithAux{loss, others}");
    return {};
  }
}

/// The tree with each D replaced by its value. Without any D, it is a copy.
template <class D, class X>
auto one_level_down(const X& x) {
  constexpr bool any = []<class... Ls>(List<Ls...>) {
    return (std::is_same_v<ScalarOf<Ls>, D> || ...);
  }(typename CensusOf<X>::LeafTypes{});
  if constexpr (any) {
    return generate_reals<Rebound<X, decltype(D::value)>>(
        "grad", x, [](Index /*k*/, const D& y) { return y.value; });
  } else {
    return x;
  }
}

/// What `value_and_grad` gives beside the gradient.
template <class D, class R>
auto value_with_aux(const D& loss, [[maybe_unused]] const R& result) {
  if constexpr (is_instance<R, WithAux>) {
    return WithAux{loss.value, one_level_down<D>(result.aux)};
  } else {
    return loss.value;
  }
}

template <std::size_t Chunk, class F, class X, class... Rest>
auto value_and_gradient(const F& f, const X& x, const Rest&... rest) {
  using Types = Differentiation<Chunk, X, Rest...>;
  if constexpr (Types::template check<F>()) {
    using D = typename Types::D;
    using R =
        Evaluated<std::invoke_result_t<const F&, const typename Types::Argument&, const Rest&...>>;
    std::optional<decltype(value_with_aux(D(), std::declval<R>()))> value;
    typename Types::Flat flat(pleach::ravel_size(x));
    const auto keep = [&](Index first, Index width, const R& result) {
      const D loss = loss_in<D>(result);
      if (first == 0) value.emplace(value_with_aux(loss, result));
      for (Index j = 0; j < width; ++j) flat[first + j] = loss.tangent[to_size(j)];
    };
    for_each_chunk<Types>("grad", f, x, keep, rest...);
    return std::pair(*std::move(value),
                     generate_reals<typename Types::Gradient, OtherLeaves::zeroed>(
                         "grad", x, [&](Index k, const auto& /*x*/) { return flat[k]; }));
  } else {
    return std::pair(0.0, x);
  }
}

}  // namespace detail
}  // namespace pleach
