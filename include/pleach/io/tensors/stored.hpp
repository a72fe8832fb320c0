// What a checkpoint holds of a tree: its leaves, its static data, and the keys of its collections.
#pragma once

#include <pleach/io/tensors/array.hpp>
#include <pleach/tree/functions.hpp>
#include <pleach/tree/nodes.hpp>
#include <pleach/tree/traverse.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace pleach::detail {

/// The scalar of a leaf's tensor. A complex number is two of them, along a last axis.
template <class L>
using StoredScalar = typename Eigen::NumTraits<ScalarOf<L>>::Real;

template <class L>
inline constexpr bool is_complex_leaf = Eigen::NumTraits<ScalarOf<L>>::IsComplex != 0;

template <class L>
ArrayHeader tensor_header(const L& leaf) {
  ArrayHeader header{.dtype = dtype_of<StoredScalar<L>>()};
  if constexpr (!ScalarLeaf<L>) {
    const auto& values = coefficients(leaf);
    header.shape = {values.rows(), values.cols()};
    if (std::remove_cvref_t<decltype(values)>::IsVectorAtCompileTime)
      header.shape = {values.size()};
  }
  if constexpr (is_complex_leaf<L>) header.shape.push_back(2);
  return header;
}

template <class T>
concept EnumOrText = std::is_enum_v<T> || Text<T>;

/// The leaf that stands for an enum or a string: its number, or the vector of its code units.
template <EnumOrText T>
auto as_leaf(const T& value) {
  if constexpr (std::is_enum_v<T>) {
    return static_cast<std::underlying_type_t<T>>(value);
  } else if constexpr (std::is_pointer_v<T>) {
    return as_leaf(std::string_view(value == nullptr ? "" : value));
  } else {
    using Unit = std::make_unsigned_t<typename T::value_type>;
    Vector<Unit> units(std::ssize(value));
    std::ranges::transform(value, units.data(), [](auto c) { return static_cast<Unit>(c); });
    return units;
  }
}

/// Whether T is a Static of a tree that has data, all of which a file can hold. A Partial as the
/// function of another is left out, since both would number their arguments from 0.
template <class T>
inline constexpr bool is_static_data = false;

template <Tree U>
  requires(!is_instance<U, Partial>)
inline constexpr bool is_static_data<Static<U>> =
    []<class... Ts, class... Ls>(List<Ts...> /*all*/, List<Ls...> /*leaves*/) {
      return ((Leaf<Ts> || EnumOrText<Ts> || is_instance<Ts, Static>) || ...) &&
             ((dtype_kind<StoredScalar<Ls>>() != 0 && sizeof(StoredScalar<Ls>) <= 8) && ...);
    }(typename CensusOf<U>::Types{}, typename CensusOf<U>::LeafTypes{});

/// Whether a T can have static values that are saved.
template <class T>
inline constexpr bool has_static_data = []<class... Ts>(List<Ts...> /*all*/) {
  return ((EnumOrText<Ts> || is_static_data<Ts>) || ...);
}(typename CensusOf<T>::Types{});

/// A vector, a map or an optional of something that is saved.
template <class T>
concept StoredCollection = kind_of<T> == Kind::collection && !is_std_array<T> &&
                           (CensusOf<T>::LeafTypes::size > 0 || has_static_data<T>);

/// What encloses a node. Inside a Part, only the selected leaves are saved.
enum class Inside : std::uint8_t { tree, part, static_value };

/// What a tensor stands for. Text is static too, and may have any length.
enum class Role : std::uint8_t { leaf, static_value, text };

/// Goes through all that is saved, in order. It calls `tensor(path, leaf, role)` for a leaf, an
/// enum or a string, and enters the collection that `collection(path, node)` points to.
template <class Tensor, class Enter, class T>
void visit_stored(const Tensor& tensor, const Enter& collection, const Path& path, const T& node,
                  Inside inside = Inside::tree) {
  [[maybe_unused]] const auto leaf = [&](const Path& at, const auto& value) {
    if (inside == Inside::part) return;
    tensor(at, value, inside == Inside::tree ? Role::leaf : Role::static_value);
  };
  [[maybe_unused]] const auto descend = [&](const auto& parent, Inside below) {
    const auto visit = [&](const Path& at, const auto& child) {
      visit_stored(tensor, collection, at, child, below);
    };
    for_each_child(path, visit, parent);
  };
  if constexpr (!can_enter<StopAt<>, T>()) {
    return;
  } else if constexpr (kind_of<T> == Kind::leaf) {
    leaf(path, node);
  } else if constexpr (EnumOrText<T>) {
    tensor(path, as_leaf(node), Text<T> ? Role::text : Role::static_value);
  } else if constexpr (is_static_data<T>) {
    visit_stored(tensor, collection, path, *node, Inside::static_value);
  } else if constexpr (Selective<T>) {
    walk(path, leaf, node);
    descend(node, Inside::part);
  } else if constexpr (StoredCollection<T>) {
    descend(inside == Inside::part ? node : *collection(path, node), inside);
  } else if constexpr (kind_of<T> != Kind::static_value) {
    descend(node, inside);
  }
}

/// What each child of a collection adds to its path.
using ChildKeys = std::vector<std::string>;

template <class T>
ChildKeys keys_of(const T& node) {
  const auto& children = Collection<T>::children(node);
  ChildKeys keys;
  for (std::size_t i = 0; i < children.size(); ++i) {
    keys.push_back(Collection<T>::step(children, i).text());
  }
  return keys;
}

/// The keys of each collection, by its `outline_name`. Tensors' names cannot always tell them: a
/// key may hold a dot, and a child may have no tensor. Collections that share a name are in the
/// order of the traversal. A file holds this as a JSON list of [name, keys].
using Outline = std::multimap<std::string, ChildKeys>;

template <class T>
std::string outline_name(const Path& path) {
  return path.text() + (is_instance<T, std::optional> ? "?" : "");
}

/// The keys of a T at `path`, guessed from the tensors' names, for a file with no outline. A map of
/// leaves takes all the rest of a name as its key, and a vector ends at the first gap in its
/// numbers.
template <class T>
ChildKeys keys_shown(const std::string& path, const std::set<std::string_view>& names) {
  using Child = typename Collection<T>::Child;
  constexpr bool whole = IsMap<T> && (kind_of<Child> == Kind::leaf || EnumOrText<Child>);
  const std::string prefix = path.empty() ? "" : path + '.';
  std::set<std::string_view> parts;
  for (auto name = names.lower_bound(prefix); name != names.end() && name->starts_with(prefix);
       ++name) {
    const std::string_view rest = name->substr(prefix.size());
    parts.insert(whole ? rest : rest.substr(0, rest.find('.')));
  }
  ChildKeys keys;
  if constexpr (IsMap<T>) {
    keys = ChildKeys(parts.begin(), parts.end());
  } else if constexpr (is_instance<T, std::optional>) {
    if (!parts.empty() || names.contains(path)) keys.emplace_back();
  } else {
    while (parts.contains(fmt::to_string(keys.size()))) keys.push_back(fmt::to_string(keys.size()));
  }
  return keys;
}

/// The inverse of `key_text`, if K is a string, an integer or an enum.
template <class K>
std::optional<K> parse_key([[maybe_unused]] const std::string& text) {
  if constexpr (std::is_same_v<K, std::string>) {
    return text;
  } else if constexpr (std::is_integral_v<K> || std::is_enum_v<K>) {
    using Number =
        typename std::conditional_t<std::is_enum_v<K>, std::underlying_type<K>, Type<K>>::type;
    decltype(+Number{}) number = 0;
    std::from_chars(text.data(), text.data() + text.size(), number);
    const auto key = static_cast<K>(number);
    return key_text(key, 0) == text ? std::optional(key) : std::nullopt;
  } else {
    return std::nullopt;
  }
}

/// An empty collection with a default child for each key, as far as its type allows.
template <class T>
T with_keys(T node, [[maybe_unused]] const ChildKeys& keys) {
  if constexpr (std::is_default_constructible_v<typename Collection<T>::Child>) {
    for ([[maybe_unused]] const std::string& text : keys) {
      if constexpr (IsMap<T>) {
        if (const auto key = parse_key<typename T::key_type>(text)) node.try_emplace(*key);
      } else if constexpr (is_instance<T, std::optional>) {
        node.emplace();
      } else {
        node.emplace_back();
      }
    }
  }
  return node;
}

}  // namespace pleach::detail
