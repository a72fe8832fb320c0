// The floating-point leaves of a tree: their type, their number, and the traversals over them.
#pragma once

#include <pleach/core/finite.hpp>
#include <pleach/tree/traverse.hpp>

#include <algorithm>
#include <complex>
#include <type_traits>
#include <utility>

namespace pleach::detail {

template <class... Ss>
struct Widest : std::common_type<Ss...> {};

template <>
struct Widest<> : Type<double> {};

template <class... Ls>
auto widest_scalar(List<Ls...> /*leaf types*/) {
  static_assert(((is_real<ScalarOf<Ls>> || std::is_integral_v<ScalarOf<Ls>>) && ...),
                "pleach: complex and 16-bit leaves have no place in a vector of real numbers: "
                "split or convert them, or wrap them in pleach::Static");
  using Scalars = decltype((List<>{} + ... + ListIf<RealLeaf<Ls>, ScalarOf<Ls>>{}));
  return Type<typename Scalars::template Into<Widest>::type>{};
}

/// The widest floating-point type among the leaves of a T, or double if there is none.
template <class T>
using RealOf = typename decltype(widest_scalar(typename CensusOf<T>::LeafTypes{}))::type;

/// The floating-point coefficients that a T can hold, or Eigen::Dynamic if its type does not tell.
template <class T>
constexpr int fixed_real_count() {
  if constexpr (RealLeaf<T>) {
    return ScalarLeaf<T> ? 1 : int{Storage<T>::SizeAtCompileTime};
  } else if constexpr (kind_of<T> == Kind::record) {
    return []<class... Cs>(List<Cs...> /*children*/) {
      const bool fixed = ((fixed_real_count<Cs>() != Eigen::Dynamic) && ...);
      return fixed ? (0 + ... + fixed_real_count<Cs>()) : Eigen::Dynamic;
    }(typename Record<T>::Children{});
  } else if constexpr (is_std_array<T>) {
    constexpr int each = fixed_real_count<typename T::value_type>();
    return each == Eigen::Dynamic ? each : int{std::tuple_size_v<T>} * each;
  } else {
    return kind_of<T> == Kind::collection ? Eigen::Dynamic : 0;
  }
}

/// Calls `f(coefficient, others...)` for each floating-point coefficient, in `ravel`'s order.
template <class F, class T, class... Us>
void for_each_real(const char* operation, F&& f, T& tree, const Us&... others) {
  const auto visit = [&]<class L>(const Path& /*path*/, L& leaf, const auto&... rest) {
    if constexpr (RealLeaf<L>) {
      for_each_coefficient(
          leaf, [&]([[maybe_unused]] Index k, auto& value) { f(value, coefficient(rest, k)...); });
    }
  };
  walk(Path(operation), visit, tree, others...);
}

/// What becomes of leaves that are not floating-point.
enum class OtherLeaves : bool { kept, zeroed };

/// The Target shaped as `like` whose k-th floating-point coefficient is `value(k, like's k-th)`.
template <class Target, OtherLeaves Others = OtherLeaves::kept, class T, class Value>
Target generate_reals(const char* operation, const T& like, Value&& value) {
  Index offset = 0;
  const auto make = [&]<class L, class From>(Type<L> /*type*/, [[maybe_unused]] const Path& path,
                                             const From& leaf) -> L {
    if constexpr (RealLeaf<From>) {
      const Shape shape = shape_of(leaf);
      const Index first = std::exchange(offset, offset + shape.size());
      return generate_leaf<L>(shape, [&](Index k) {
        return to_scalar<ScalarOf<L>>(path, value(first + k, coefficient(leaf, k)));
      });
    } else {
      return Others == OtherLeaves::kept ? leaf : zero_leaf<L>(shape_of(leaf));
    }
  };
  return build<Target, StopAt<>>(Path(operation), make, like);
}

// Visitors that are not lambdas are the same for every root, so trees that share a subtree share
// its traversal too, and compile faster.
struct CountReals {
  Index count = 0;

  template <class L>
  void operator()(const Path& /*path*/, [[maybe_unused]] const L& leaf) {
    if constexpr (RealLeaf<L>) count += shape_of(leaf).size();
  }
};

template <class S>
struct WriteReals {
  S* next;

  template <class L>
  void operator()([[maybe_unused]] const Path& path, [[maybe_unused]] const L& leaf) {
    if constexpr (RealLeaf<L>) {
      for_each_coefficient(leaf,
                           [&](Index /*k*/, const auto& x) { *next++ = to_scalar<S>(path, x); });
    }
  }
};

template <class S>
struct ReadReals {
  const S* next;

  template <class L>
  L operator()(Type<L> /*type*/, const Path& /*path*/, const L& leaf) {
    if constexpr (RealLeaf<L>) {
      return generate_leaf<L>(shape_of(leaf), [&](Index /*k*/) { return *next++; });
    } else {
      return leaf;
    }
  }
};

/// T with S for each floating-point scalar. A struct changes through its template arguments, and
/// so not at all if it has none.
template <class T, class S>
struct Rebind : Type<T> {};

template <class T, class S>
using Rebound = typename Rebind<T, S>::type;

template <RealLeaf T, class S>
struct Rebind<T, S> : Type<LeafWithScalar<T, S>> {};

template <class T, class S>
  requires(kind_of<T> == Kind::collection)
struct Rebind<T, S>
    : Type<typename Collection<T>::template With<Rebound<typename Collection<T>::Child, S>>> {};

template <template <class...> class Node, class... Ts, class S>
  requires(kind_of<Node<Ts...>> == Kind::record) && requires { typename Node<Rebound<Ts, S>...>; }
struct Rebind<Node<Ts...>, S> : Type<Node<Rebound<Ts, S>...>> {};

template <template <class, auto, auto...> class Node, class T, auto First, auto... Rest, class S>
  requires(kind_of<Node<T, First, Rest...>> == Kind::record)
struct Rebind<Node<T, First, Rest...>, S> : Type<Node<Rebound<T, S>, First, Rest...>> {};

/// Whether every floating-point leaf of a T has the scalar S.
template <class T, class S>
inline constexpr bool all_reals_are = []<class... Ls>(List<Ls...>) {
  return ((!RealLeaf<Ls> || std::is_same_v<ScalarOf<Ls>, S>) && ...);
}(typename CensusOf<T>::LeafTypes{});

/// Whether `Rebound<T, S>` leaves no floating-point leaf behind. If not, a static_assert says so.
template <class T, class S>
constexpr bool can_rebind() {
  static_assert(
      all_reals_are<Rebound<T, S>, S>,
      "pleach: this tree has a floating-point member whose type is fixed: make its struct "
      "a template on the scalar, or wrap the member in pleach::Static");
  return all_reals_are<Rebound<T, S>, S>;
}

struct AllClose {
  double relative;
  double absolute;
  bool equal = true;

  template <class X, class Y>
  void operator()(const Path& /*path*/, const X& x, const Y& y) {
    for_each_coefficient(x, [&](Index k, const auto& value) {
      if constexpr (std::is_integral_v<ScalarOf<X>> && std::is_integral_v<ScalarOf<Y>>) {
        equal = equal && value == coefficient(y, k);
      } else {
        using Wide = std::complex<double>;
        equal = equal && close(static_cast<Wide>(value), static_cast<Wide>(coefficient(y, k)));
      }
    });
  }

  [[nodiscard]] bool close(std::complex<double> u, std::complex<double> v) const {
    const double size_u = std::abs(u);
    const double size_v = std::abs(v);
    if (is_nan(size_u) || is_nan(size_v)) return false;
    if (!is_finite(size_u) || !is_finite(size_v)) return u == v;
    return std::abs(u - v) <= absolute + (relative * std::max(size_u, size_v));
  }
};

}  // namespace pleach::detail
