// What each type is to a traversal, and what can be told about a tree from its type alone.
#pragma once

#include <pleach/tree/functions.hpp>
#include <pleach/tree/leaf.hpp>
#include <pleach/tree/meta.hpp>
#include <pleach/tree/nodes.hpp>
#include <pleach/tree/reflect.hpp>
#include <pleach/tree/traits.hpp>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>

namespace pleach {
namespace detail {

enum class Kind : std::uint8_t {
  leaf,
  static_value,
  record,
  collection,
  // The rest are the reasons why a type cannot be in a tree.
  unknown,
  callable_with_state,
  leaf_with_members,
  c_array,
  eigen_view,
  has_base,
  has_reference,
  too_many_fields,
  inherited_fields,
};

template <class Derived>
void as_eigen(const Eigen::EigenBase<Derived>*);

template <class T>
concept Text = is_instance<T, std::basic_string> || is_instance<T, std::basic_string_view> ||
               std::is_same_v<T, const char*>;

template <class T>
concept Absent = List<None, std::nullptr_t, std::nullopt_t, std::monostate>::contains<T>;

template <class T>
concept PlainlyStatic =
    Text<T> || std::is_enum_v<T> || is_instance<T, Static> || std::is_member_pointer_v<T> ||
    std::is_function_v<std::remove_pointer_t<T>> || Absent<T>;

template <class... Ts>
constexpr Kind kind_by_fields(List<Ts...> /*types*/) {
  if ((std::is_reference_v<Ts> || ...)) return Kind::has_reference;
  return (std::is_array_v<Ts> || ...) ? Kind::c_array : Kind::record;
}

template <class T>
constexpr Kind aggregate_kind() {
  if constexpr (field_count<T> > max_fields) {
    return Kind::too_many_fields;
  } else if constexpr (has_base<T>()) {
    return Kind::has_base;
  } else {
    return kind_by_fields(decltype(Arity<field_count<T>>::types(std::declval<T&>())){});
  }
}

// The order matters. Eigen's types look like ranges and like callables, and a kernel is an
// aggregate that can be called.
template <class T, class Stop>
constexpr Kind classify() {
  if constexpr (Stop::template stops<T>) {
    return Kind::leaf;
  } else if constexpr (Declared<T>) {
    if constexpr (requires { inherits_fields<T>(std::declval<typename T::TreeFields*>()); }) {
      if (inherits_fields<T>(static_cast<typename T::TreeFields*>(nullptr))) {
        return Kind::inherited_fields;
      }
    }
    return Kind::record;
  } else if constexpr (Leaf<T>) {
    using Base = decltype(detail::with_scalar<ScalarOf<T>>(std::declval<const T*>()));
    return sizeof(T) == sizeof(Base) ? Kind::leaf : Kind::leaf_with_members;
  } else if constexpr (PlainlyStatic<T>) {
    return Kind::static_value;
  } else if constexpr (requires { typename Collection<T>::Child; }) {
    return Kind::collection;
  } else if constexpr (TupleOrPair<T>) {
    return Kind::record;
  } else if constexpr (std::is_array_v<T>) {
    return Kind::c_array;
  } else if constexpr (requires(const T* matrix) { detail::as_eigen(matrix); }) {
    return Kind::eigen_view;
  } else if constexpr (std::is_class_v<T> && std::is_aggregate_v<T>) {
    return aggregate_kind<T>();
  } else if constexpr (has_call_operator<T>()) {
    return is_only_function<T> ? Kind::static_value : Kind::callable_with_state;
  } else {
    return Kind::unknown;
  }
}

template <class T, class Stop = StopAt<>>
inline constexpr Kind kind_of = classify<Bare<T>, Stop>();

template <class T, class Stop>
constexpr auto child_types() {
  if constexpr (kind_of<T, Stop> == Kind::record) {
    return typename Record<T>::Children{};
  } else if constexpr (kind_of<T, Stop> == Kind::collection) {
    return List<typename Collection<T>::Child>{};
  } else {
    return List<>{};
  }
}

/// The types met so far, depth first. `Reached + Type<T>` adds T and all that is below it, and
/// passes over a type met before, which ends the search in a recursive type.
template <class Stop, class... Ts>
struct Reached {
  using Types = List<Ts...>;

  template <class T>
  constexpr auto operator+(Type<T> /*type*/) const {
    if constexpr (Types::template contains<T>) {
      return *this;
    } else {
      return []<class... Cs>(List<Cs...> /*children*/) {
        return (Reached<Stop, Ts..., T>{} + ... + Type<Cs>{});
      }(child_types<T, Stop>());
    }
  }
};

template <class Stop, class Types>
struct Census;

template <class Stop, class... Ts>
struct Census<Stop, List<Ts...>> {
  using Types = List<Ts...>;

  /// Each type of leaf, once.
  using LeafTypes = decltype((List<>{} + ... + ListIf<(kind_of<Ts, Stop> == Kind::leaf), Ts>{}));

  static constexpr bool valid = ((kind_of<Ts, Stop> < Kind::unknown) && ...);
};

/// What a tree of type T can hold.
template <class T, class Stop = StopAt<>>
using CensusOf = Census<Stop, typename decltype(Reached<Stop>{} + Type<Bare<T>>{})::Types>;

/// Stops the compiler with the reason why T cannot be in a tree, and the remedy.
template <class T>
constexpr void reject() {
  constexpr Kind kind = kind_of<T>;
  static_assert(kind != Kind::unknown,
                "pleach: this type is neither a leaf nor a node of a tree: give it a public "
                "TreeFields, specialise pleach::TreeTraits for it, or wrap it in pleach::Static");
  static_assert(kind != Kind::callable_with_state,
                "pleach: this class can be called, but it holds state that a tree would not see: "
                "list its members in a public TreeFields, or make it static by wrapping it in "
                "pleach::Static or a lambda");
  static_assert(kind != Kind::leaf_with_members,
                "pleach: this class adds members to an Eigen type, and a leaf has only its "
                "coefficients: make the matrix a member too, or wrap the class in pleach::Static");
  static_assert(kind != Kind::c_array,
                "pleach: a C array cannot be in a tree: use std::array or an Eigen vector");
  static_assert(kind != Kind::eigen_view,
                "pleach: an Eigen expression, view or sparse matrix cannot be in a tree: evaluate "
                "it into a dense matrix, or wrap it in pleach::Static");
  static_assert(kind != Kind::has_base,
                "pleach: a struct with a base class must list its fields: add "
                "using TreeFields = pleach::Fields<&T::a, &T::b>;");
  static_assert(kind != Kind::has_reference,
                "pleach: a struct with a reference member cannot be a tree: hold a value, or a "
                "pointer wrapped in pleach::Static");
  static_assert(kind != Kind::too_many_fields,
                "pleach: this struct has more than 64 fields, or fields that cannot be counted: "
                "group them in nested structs, or list them with pleach::Fields");
  static_assert(kind != Kind::inherited_fields,
                "pleach: this class adds members to a base but inherits its TreeFields: add "
                "using TreeFields = Base::TreeFields::And<&T::c>;");
}

}  // namespace detail

/// A type that can be traversed all the way down: a leaf, a static value, or a node of trees.
template <class T>
concept Tree = detail::CensusOf<T>::valid;

}  // namespace pleach
