// The two kinds of node. A record's children are fixed in number and may differ in type. A
// collection's children share one type, and mostly vary in number.
#pragma once

#include <pleach/tree/meta.hpp>
#include <pleach/tree/path.hpp>
#include <pleach/tree/reflect.hpp>
#include <pleach/tree/traits.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <vector>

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
  using Members = Arity<field_count<T>>;
  static auto children(auto& node) { return Members::tie(node); }
  using Children = decltype(bare_arguments(Members::tie(std::declval<T&>())));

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

/// Every collection has:
/// - `Child`, and `With<C>`, the same collection of another type;
/// - `children(node)`, which has `size()` and `[i]`, and `step(children, i)`;
/// - `same_keys(a, b)`, and `describe(node)`, which says what the keys are;
/// - `assemble(like, make)`, the node with the keys of `like` whose i-th child is `make(i)`.
template <class T>
struct Collection {};

struct Numbered {
  static auto& children(auto& node) { return node; }
  static Step step(const auto& /*children*/, std::size_t i) { return numbered_step(i); }
  static bool same_keys(const auto& a, const auto& b) { return a.size() == b.size(); }
  static std::string describe(const auto& node) { return fmt::format("length {}", node.size()); }
};

template <class T, class Allocator>
struct Collection<std::vector<T, Allocator>> : Numbered {
  using Child = T;

  template <class C>
  using With = std::conditional_t<std::is_same_v<C, T>, std::vector<T, Allocator>, std::vector<C>>;

  static std::vector<T, Allocator> assemble(const auto& like, auto&& make) {
    std::vector<T, Allocator> node;
    const std::size_t size = like.size();
    if constexpr (std::is_arithmetic_v<T>) {
      // Without a test of the capacity at each step, the compiler can vectorise the loop.
      node.resize(size);
      for (std::size_t i = 0; i < size; ++i) node[i] = make(i);
    } else {
      node.reserve(size);
      for (std::size_t i = 0; i < size; ++i) node.push_back(make(i));
    }
    return node;
  }
};

template <class T, std::size_t N>
struct Collection<std::array<T, N>> : Numbered {
  using Child = T;

  template <class C>
  using With = std::array<C, N>;

  static std::array<T, N> assemble(const auto& /*like*/, auto&& make) {
    if constexpr (std::is_default_constructible_v<T> && std::is_move_assignable_v<T>) {
      std::array<T, N> node;
      for (std::size_t i = 0; i != N; ++i) node[i] = make(i);
      return node;
    } else {
      return with_positions<N>([&](auto... i) { return std::array<T, N>{{make(i.value)...}}; });
    }
  }
};

/// An optional adds nothing to a path.
template <class T>
struct Collection<std::optional<T>> {
  using Child = T;

  template <class C>
  using With = std::optional<C>;

  template <class Optional>
  struct View {
    Optional* node;
    [[nodiscard]] std::size_t size() const { return node->has_value() ? 1 : 0; }
    auto& operator[](std::size_t /*i*/) const { return **node; }
  };

  template <class Optional>
  static View<Optional> children(Optional& node) {
    return {&node};
  }
  static Step step(const auto& /*children*/, std::size_t /*i*/) { return {}; }
  static bool same_keys(const auto& a, const auto& b) { return a.has_value() == b.has_value(); }
  static std::string describe(const auto& node) { return node ? "a value" : "nullopt"; }

  static std::optional<T> assemble(const auto& like, auto&& make) {
    if (!like.has_value()) return std::nullopt;
    return std::optional<T>(std::in_place, make(std::size_t{0}));
  }
};

/// A map's key as text. One that fmt cannot print goes by its position.
template <class K>
std::string key_text(const K& key, [[maybe_unused]] std::size_t position) {
  if constexpr (std::is_enum_v<K>) {
    return fmt::to_string(+static_cast<std::underlying_type_t<K>>(key));
  } else if constexpr (fmt::is_formattable<K>::value) {
    return fmt::format("{}", key);
  } else {
    return fmt::to_string(position);
  }
}

template <class T>
concept IsMap = requires { typename T::mapped_type; };

template <class T>
concept IsOrderedMap = requires { typename T::key_compare; };

/// Both kinds of map. An unordered one is sorted first, so that equal maps flatten alike.
template <class Map>
struct Keyed {
  using Child = typename Map::mapped_type;
  using K = typename Map::key_type;

  template <class Entry>
  struct View {
    std::vector<Entry*> entries;
    [[nodiscard]] std::size_t size() const { return entries.size(); }
    auto& operator[](std::size_t i) const { return entries[i]->second; }
  };

  template <class Node>
  static auto children(Node& node) {
    View<std::remove_reference_t<decltype(*node.begin())>> view;
    view.entries.reserve(node.size());
    for (auto& entry : node) view.entries.push_back(&entry);
    if constexpr (!IsOrderedMap<Map>) {
      std::sort(view.entries.begin(), view.entries.end(),
                [](const auto* a, const auto* b) { return std::less<K>{}(a->first, b->first); });
    }
    return view;
  }

  static Step step(const auto& children, std::size_t i) {
    return {
        [](const void* key, std::size_t at) { return key_text(*static_cast<const K*>(key), at); },
        &children.entries[i]->first, i};
  }

  static bool same_keys(const Map& a, const auto& b) {
    if (a.size() != b.size()) return false;
    if constexpr (IsOrderedMap<Map>) {
      return std::equal(a.begin(), a.end(), b.begin(), [less = a.key_comp()](auto& x, auto& y) {
        return !less(x.first, y.first) && !less(y.first, x.first);
      });
    } else {
      return std::all_of(b.begin(), b.end(), [&](auto& entry) { return a.contains(entry.first); });
    }
  }

  static std::string describe(const Map& node) {
    const auto view = children(node);
    std::string keys;
    for (std::size_t i = 0; i < view.size(); ++i)
      keys += (i == 0 ? "" : ", ") + step(view, i).text();
    return "keys {" + keys + "}";
  }

  template <class Like>
  static Map assemble(const Like& like, auto&& make) {
    Map node = [&] {
      if constexpr (IsOrderedMap<Like>) {
        return Map(like.key_comp());
      } else {
        return Map(like.size(), like.hash_function(), like.key_eq());
      }
    }();
    const auto view = children(like);
    for (std::size_t i = 0; i < view.size(); ++i) {
      node.emplace_hint(node.end(), view.entries[i]->first, make(i));
    }
    return node;
  }
};

template <class K, class T, class Less, class Allocator>
struct Collection<std::map<K, T, Less, Allocator>> : Keyed<std::map<K, T, Less, Allocator>> {
  template <class C>
  using With = std::conditional_t<std::is_same_v<C, T>, std::map<K, T, Less, Allocator>,
                                  std::map<K, C, Less>>;
};

template <class K, class T, class Hash, class Equal, class Allocator>
struct Collection<std::unordered_map<K, T, Hash, Equal, Allocator>>
    : Keyed<std::unordered_map<K, T, Hash, Equal, Allocator>> {
  template <class C>
  using With =
      std::conditional_t<std::is_same_v<C, T>, std::unordered_map<K, T, Hash, Equal, Allocator>,
                         std::unordered_map<K, C, Hash, Equal>>;
};

template <class T>
inline constexpr bool is_std_array = false;

template <class T, std::size_t N>
inline constexpr bool is_std_array<std::array<T, N>> = true;

}  // namespace pleach::detail
