// Whether two nodes match, looking no deeper than their keys, shapes and static values.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/tree/kind.hpp>
#include <pleach/tree/path.hpp>

#include <fmt/format.h>

#include <concepts>
#include <string>
#include <string_view>
#include <type_traits>

namespace pleach::detail {

/// Whether two static values are equal. Those that cannot be compared, such as lambdas, count as
/// equal.
template <class A, class B>
bool same_static(const A& a, const B& b) {
  if constexpr (std::is_same_v<A, const char*> && std::is_same_v<B, const char*>) {
    return a == b || (a != nullptr && b != nullptr && std::string_view(a) == b);
  } else if constexpr (!std::is_same_v<A, B> || std::is_empty_v<A>) {
    return true;
  } else if constexpr (is_instance<A, Static>) {
    return same_static(*a, *b);
  } else if constexpr (Dense<A>) {
    return shape_of(a) == shape_of(b) && (a.array() == b.array()).all();
  } else if constexpr (TupleOrPair<A>) {
    // The == of a standard tuple or container is declared even when its elements have none.
    return with_positions<std::tuple_size_v<A>>(
        [&](auto... i) { return (same_static(std::get<i>(a), std::get<i>(b)) && ...); });
  } else if constexpr (requires { typename Collection<A>::Child; }) {
    if (!Collection<A>::same_keys(a, b)) return false;
    const auto& as = Collection<A>::children(a);
    const auto& bs = Collection<A>::children(b);
    for (std::size_t i = 0; i < as.size(); ++i) {
      if (!same_static(as[i], bs[i])) return false;
    }
    return true;
  } else if constexpr (std::equality_comparable<A>) {
    return a == b;
  } else {
    return true;
  }
}

template <class T>
std::string static_text(const T& value) {
  if constexpr (is_instance<T, Static>) {
    return static_text(*value);
  } else if constexpr (List<None, std::nullptr_t, std::nullopt_t, std::monostate>::contains<T>) {
    return "none";
  } else if constexpr (std::is_same_v<T, const char*>) {
    return value == nullptr ? "none" : static_text(std::string_view(value));
  } else if constexpr (Text<T> && std::is_convertible_v<T, std::string_view>) {
    return fmt::format("\"{}\"", std::string_view(value));
  } else if constexpr (std::is_enum_v<T> || std::is_arithmetic_v<T>) {
    return key_text(value, 0);
  } else if constexpr (std::is_function_v<std::remove_pointer_t<T>>) {
    return "<function>";
  } else {
    return has_call_operator<T>() && !Dense<T> ? "<function>" : "<static>";
  }
}

/// A record that shows only some of the leaves below it: those whose flag in `selection` is set.
template <class T>
concept Selective = Declared<T> && requires(const T& node) { TreeTraits<T>::selection(node); };

template <class T>
concept IsMap = requires { typename T::mapped_type; };

template <class T>
concept IsOrderedMap = requires { typename T::key_compare; };

/// What a record's children are called, as "{center, radius}".
template <class T>
std::string field_names() {
  std::string names;
  with_positions<Record<T>::Children::size>([&](auto... at) {
    ((names += (at == 0 ? "" : ", ") + Record<T>::template step<at>().text()), ...);
  });
  return '{' + names + '}';
}

/// Whether a U can be traversed in step with a T, as far as the types alone can tell.
template <class Stop, class T, class U>
constexpr bool congruent() {
  constexpr Kind kind = kind_of<T, Stop>;
  if constexpr (kind == Kind::leaf) {
    return Stop::template stops<T> || kind_of<U, Stop> == Kind::leaf;
  } else if constexpr (kind != kind_of<U>) {
    return false;
  } else if constexpr (kind == Kind::record) {
    return Record<T>::Children::size == Record<U>::Children::size;
  } else if constexpr (kind == Kind::collection) {
    return is_instance<T, std::optional> == is_instance<U, std::optional> && IsMap<T> == IsMap<U> &&
           IsOrderedMap<T> == IsOrderedMap<U>;
  } else {
    return true;
  }
}

/// In place of a stop predicate: stops nowhere, and lets leaves differ in shape.
struct AnyShape : StopAt<> {};

/// Whether two nodes have the same names, keys, shape or static value.
template <class Stop, class T, class U>
bool match([[maybe_unused]] const T& a, [[maybe_unused]] const U& b) {
  constexpr Kind kind = kind_of<T, Stop>;
  if constexpr (kind == Kind::leaf && Leaf<T> && Leaf<U>) {
    return std::is_same_v<Stop, AnyShape> || shape_of(a) == shape_of(b);
  } else if constexpr (kind == Kind::static_value) {
    return same_static(a, b);
  } else if constexpr (kind == Kind::collection) {
    return Collection<T>::same_keys(a, b);
  } else if constexpr (kind == Kind::record && Selective<T>) {
    return TreeTraits<T>::selection(a) == TreeTraits<U>::selection(b);
  } else if constexpr (kind == Kind::record && !std::is_same_v<T, U>) {
    static const bool same = field_names<T>() == field_names<U>();
    return same;
  } else {
    return true;
  }
}

/// What `match` compares, in words.
template <class T>
std::string describe([[maybe_unused]] const T& node) {
  if constexpr (kind_of<T> == Kind::leaf) {
    return "shape " + shape_of(node).text();
  } else if constexpr (kind_of<T> == Kind::collection) {
    return Collection<T>::describe(node);
  } else if constexpr (kind_of<T> == Kind::static_value) {
    return "the static value " + static_text(node);
  } else if constexpr (Selective<T>) {
    const auto& flags = TreeTraits<T>::selection(node);
    std::string text = "the selection ";
    for (const bool flag : flags) text += flag ? '1' : '0';
    return text;
  } else {
    return "fields " + field_names<T>();
  }
}

template <class T, class U>
[[noreturn]] void fail_match(const Path& path, const T& a, const U& b) {
  fail("{}: the trees differ at {}: {} against {}", path.operation(), path.quoted(), describe(a),
       describe(b));
}

}  // namespace pleach::detail
