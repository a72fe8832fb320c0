// The same tree with another floating-point type.
#pragma once

#include <pleach/tree/ravel.hpp>
#include <pleach/tree/traverse.hpp>

#include <type_traits>

namespace pleach {
namespace detail {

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

/// Whether `Rebound<T, S>` leaves no floating-point leaf behind. If not, it has said so.
template <class T, class S>
constexpr bool can_rebind() {
  static_assert(
      all_reals_are<Rebound<T, S>, S>,
      "pleach: this tree has a floating-point member whose type is fixed: make its struct "
      "a template on the scalar, or wrap the member in pleach::Static");
  return all_reals_are<Rebound<T, S>, S>;
}

}  // namespace detail

/// The tree with S for its floating-point type: `tree_cast<float>(Layer<double>{...})` is a
/// `Layer<float>`. Its structs must be templates on the scalar.
template <class S, class T>
[[nodiscard]] auto tree_cast(const T& tree) {
  using Result = std::conditional_t<detail::can_rebind<T, S>(), detail::Rebound<T, S>, T>;
  return detail::generate_reals<Result>("tree_cast", tree,
                                        [](Index /*k*/, const auto& value) { return value; });
}

}  // namespace pleach
