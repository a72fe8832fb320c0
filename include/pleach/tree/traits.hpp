// How a type says that it is a tree, or that it should ride along in one.
#pragma once

#include <pleach/core/key.hpp>
#include <pleach/tree/meta.hpp>
#include <pleach/tree/reflect.hpp>

#include <array>
#include <cstddef>
#include <functional>
#include <string_view>
#include <tuple>
#include <type_traits>

namespace pleach {

/// Lists the children of a class: data members, or const getters whose results a constructor takes
/// in the same order. Each is named after its member, less any trailing underscore.
///
/// In the class, after the members: `using TreeFields = pleach::Fields<&Line::a_, &Line::b_>;`.
/// For a class that is not yours: `template <> struct pleach::TreeTraits<T> : pleach::Fields<...>`.
template <auto... Members>
struct Fields {
  /// These fields and more, for a derived class: `Base::TreeFields::And<&Derived::c_>`.
  template <auto... More>
  using And = Fields<Members..., More...>;

  /// The name of child i.
  static std::string_view name(std::size_t i) {
    const std::array<const char*, sizeof...(Members)> all{
        detail::member_signature<Members>(Members)...};
    return detail::last_identifier(all[i]);
  }

  /// The children of `object`.
  template <class T>
  static auto children([[maybe_unused]] T& object) {
    return std::tuple<std::invoke_result_t<decltype(Members), T&>...>{
        std::invoke(Members, object)...};
  }
};

/// Makes T a tree. Derive a specialisation from `Fields`, or write its members:
///
/// - `static auto children(auto& object)`: a std::tuple of references to the children, or values;
/// - `static std::string_view name(std::size_t i)`: the i-th child's part of a path;
/// - optionally `static T rebuild(const T& like, Child... children)`. Without it, a copy of `like`
///   has its children assigned if they are writable, and a constructor is called if they are not.
template <class T>
struct TreeTraits {};

/// For a class that lists its own fields.
template <class T>
  requires requires { typename T::TreeFields; }
struct TreeTraits<T> : T::TreeFields {};

/// A key is a tree with one integer leaf, so it is saved with a model and ignored by `ravel`.
template <>
struct TreeTraits<Key> {
  static std::string_view name(std::size_t /*i*/) { return {}; }
  static auto children(auto& key) { return std::tie(key.seed_); }
};

/// Holds any value in a tree without making leaves of it: it is copied along, never mapped.
template <class T>
struct Static {
  T value{};  ///< The value that rides along.

  /// The value, as through a pointer.
  constexpr const T& operator*() const { return value; }
  constexpr T& operator*() { return value; }
  constexpr const T* operator->() const { return &value; }
  constexpr T* operator->() { return &value; }
};

template <class T>
Static(T) -> Static<T>;

/// The type of `none`.
struct None {
  friend constexpr bool operator==(None, None) = default;
};

/// Marks something as absent. It is a tree with no leaves.
inline constexpr None none{};

/// Says where a traversal stops: a subtree of one of these types is handled whole, as a leaf is.
/// Pass it as the first template argument: `tree_map<StopAt<Sphere>>(f, scene)`.
template <class... Ts>
struct StopAt {
  /// Whether a T is handled whole.
  template <class T>
  static constexpr bool stops = detail::List<Ts...>::template contains<T>;
};

/// As `StopAt`, for every type T such that `Predicate<T>::value`.
template <template <class> class Predicate>
struct StopIf {
  /// Whether a T is handled whole.
  template <class T>
  static constexpr bool stops = Predicate<T>::value;
};

}  // namespace pleach
