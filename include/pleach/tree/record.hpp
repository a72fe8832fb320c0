// Records: nodes whose children are fixed in number and may differ in type.
#pragma once

#include <pleach/tree/meta.hpp>
#include <pleach/tree/path.hpp>
#include <pleach/tree/reflect.hpp>
#include <pleach/tree/traits.hpp>

#include <array>
#include <cstddef>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

namespace pleach::detail {

template <class T>
concept Declared = requires(const T& node) { TreeTraits<T>::children(node); };

template <class T>
concept TupleOrPair = is_instance<T, std::tuple> || is_instance<T, std::pair>;

/// Every record has:
/// - `Children`, a List of types, and `children(node)`, a tuple of them;
/// - `step<I>()`, the part that child I adds to a path;
/// - `assemble(like, make)`, the node whose child I is `make(Position<I>{})`, made in order.
///   What is not a child comes from `like`, a node of this type or of this template.
/// It has `With<Cs...>` if its type can follow its children's.
///
/// The primary template is for aggregates.
template <class T>
struct Record {
  using Fields = Arity<field_count<T>>;
  static auto children(auto& node) { return Fields::tie(node); }
  using Children = decltype(bare_arguments(Fields::tie(std::declval<T&>())));

  template <std::size_t I>
  static Step step() {
    return {[](const void* /*key*/, std::size_t /*i*/) { return std::string(field_name<T, I>()); }};
  }

  static T assemble(const auto& /*like*/, auto&& make) {
    return with_positions<Children::size>([&](auto... i) { return T{make(i)...}; });
  }
};

template <template <class...> class Tuple, class... Ts>
  requires TupleOrPair<Tuple<Ts...>> && (!Declared<Tuple<Ts...>>)
struct Record<Tuple<Ts...>> {
  using Children = List<Bare<Ts>...>;

  template <class... Cs>
  using With = Tuple<Cs...>;

  static auto& children(auto& node) { return node; }

  template <std::size_t I>
  static Step step() {
    return numbered_step(I);
  }

  static Tuple<Ts...> assemble(const auto& /*like*/, auto&& make) {
    return with_positions<sizeof...(Ts)>([&](auto... i) { return Tuple<Ts...>{make(i)...}; });
  }
};

template <class Tuple>
inline constexpr bool all_writable = false;

template <class... Ts>
inline constexpr bool all_writable<std::tuple<Ts&...>> = (!std::is_const_v<Ts> && ...);

/// Whether a declared type hands out its children by mutable reference, and not through getters.
template <class T>
concept WritableChildren =
    Declared<T> && all_writable<decltype(TreeTraits<T>::children(std::declval<T&>()))>;

template <Declared T>
struct Record<T> : TreeTraits<T> {
  using Traits = TreeTraits<T>;
  using Children = decltype(bare_arguments(Traits::children(std::declval<const T&>())));

  template <std::size_t I>
  static Step step() {
    return {[](const void* /*key*/, std::size_t /*i*/) { return std::string(Traits::name(I)); }};
  }

  static T assemble(const auto& like, auto&& make) {
    return with_positions<Children::size>([&](auto... i) {
      // Braces, because the arguments of a call may be evaluated in any order.
      [[maybe_unused]] typename Children::template Into<std::tuple> made{make(i)...};
      return from_children(like, std::move(std::get<i>(made))...);
    });
  }

 private:
  template <class Like, class... Cs>
  static T from_children(const Like& like, Cs&&... children) {
    if constexpr (requires { Traits::rebuild(like, std::forward<Cs>(children)...); }) {
      return Traits::rebuild(like, std::forward<Cs>(children)...);
    } else if constexpr (WritableChildren<T> && std::is_constructible_v<T, const Like&>) {
      T node(like);
      Traits::children(node) = std::forward_as_tuple(std::forward<Cs>(children)...);
      return node;
    } else if constexpr (requires { T{std::forward<Cs>(children)...}; }) {
      return T{std::forward<Cs>(children)...};
    } else if constexpr (WritableChildren<T> && std::is_default_constructible_v<T>) {
      T node{};
      Traits::children(node) = std::forward_as_tuple(std::forward<Cs>(children)...);
      return node;
    } else {
      static_assert(always_false<T>,
                    "pleach: this class cannot be rebuilt from its fields: give it a constructor "
                    "that takes them in order, or give its TreeTraits a rebuild function");
    }
  }
};

template <class T, class Member>
T owner_of(Member T::*);

/// Whether T has more members than a base class, but only the base's list of fields.
template <class T, auto... Members>
constexpr bool inherits_fields(const Fields<Members...>* /*fields*/) {
  constexpr auto hides = []<class Owner>(Type<Owner> /*owner*/) {
    if constexpr (requires { typename Owner::TreeFields; }) {
      return sizeof(Owner) != sizeof(T) &&
             std::is_same_v<typename Owner::TreeFields, typename T::TreeFields>;
    } else {
      return false;
    }
  };
  return (hides(Type<decltype(owner_of(Members))>{}) || ...);
}

}  // namespace pleach::detail
