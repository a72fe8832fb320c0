// The two basic traversals: `walk` visits the leaves, and `build` makes a new tree from them. Both
// go through any number of trees in step, depth first, and fail where the trees differ.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/tree/kind.hpp>
#include <pleach/tree/path.hpp>

#include <fmt/format.h>

#include <concepts>
#include <cstddef>
#include <exception>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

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
  } else if constexpr (Absent<T>) {
    return "none";
  } else if constexpr (std::is_same_v<T, const char*>) {
    return value == nullptr ? "none" : static_text(std::string_view(value));
  } else if constexpr (Text<T> && std::is_convertible_v<T, std::string_view>) {
    return fmt::format("\"{}\"", std::string_view(value));
  } else if constexpr (std::is_enum_v<T> || std::is_arithmetic_v<T>) {
    return key_text(value, 0);
  } else {
    const bool function =
        std::is_function_v<std::remove_pointer_t<T>> || (has_call_operator<T>() && !Dense<T>);
    return function ? "<function>" : "<static>";
  }
}

/// A record that shows only some of the leaves below it: those whose flag in `selection` is set.
template <class T>
concept Selective = Declared<T> && requires(const T& node) { TreeTraits<T>::selection(node); };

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

/// Whether the traversal can enter these nodes together. If not, a static_assert gives the reason.
template <class Stop, class T, class... Us>
constexpr bool can_enter() {
  if constexpr (kind_of<T, Stop> >= Kind::unknown) {
    reject<T>();
    return false;
  } else {
    static_assert((congruent<Stop, T, Us>() && ...),
                  "pleach: these trees differ in structure: their types must nest in the same way");
    return (congruent<Stop, T, Us>() && ...);
  }
}

template <class Stop, class T, class... Us>
void require_match([[maybe_unused]] const Path& path, [[maybe_unused]] const T& node,
                   const Us&... others) {
  // Two records of one type always match, and there is no message to compile for them.
  if constexpr (kind_of<T, Stop> != Kind::record || Selective<T> ||
                !(std::is_same_v<T, Us> && ...)) {
    ((match<Stop>(node, others) ? void() : fail_match(path, node, others)), ...);
  }
}

/// The children of a record, as a tuple, or of a collection, to be indexed.
template <class T>
decltype(auto) children_of(T& node) {
  if constexpr (kind_of<T> == Kind::record) {
    return Record<Bare<T>>::children(node);
  } else {
    return Collection<Bare<T>>::children(node);
  }
}

/// One of `children_of(node)`, by a record's Position or a collection's index.
template <class Children, class At>
decltype(auto) child_at(Children& children, [[maybe_unused]] At at) {
  if constexpr (std::is_same_v<Children, const std::vector<bool>>) {
    return static_cast<bool>(children[at]);  // libc++ gives a proxy even to read a bit.
  } else if constexpr (std::is_integral_v<At>) {
    return children[at];
  } else {
    return std::get<At::value>(children);
  }
}

template <class T, class Children, class At>
Step step_to([[maybe_unused]] const Children& children, [[maybe_unused]] At at) {
  if constexpr (std::is_integral_v<At>) {
    return Collection<T>::step(children, at);
  } else {
    return Record<T>::template step<At::value>();
  }
}

/// Calls `f(at)` for the place of each child of a node of type T.
template <class T, class Children, class F>
void for_each_place([[maybe_unused]] const Children& children, F&& f) {
  if constexpr (kind_of<T> == Kind::record) {
    with_positions<Record<T>::Children::size>([&](auto... at) { (f(at), ...); });
  } else {
    for (std::size_t at = 0, size = children.size(); at < size; ++at) f(at);
  }
}

template <class T, class At>
struct ChildType {
  using type = typename Collection<T>::Child;
};

template <class T, std::size_t I>
struct ChildType<T, Position<I>> {
  using type = std::tuple_element_t<I, typename Record<T>::Children::template Into<std::tuple>>;
};

template <class T, class At>
using ChildAt = typename ChildType<T, At>::type;

/// A standard container or tuple: a node whose type can follow its children's.
template <class T>
concept Container = kind_of<T> == Kind::collection || TupleOrPair<T>;

/// The Container like T whose child at each place has the Type `child(at)`, as a Type.
template <class T, class Child>
constexpr auto with_children([[maybe_unused]] Child child) {
  if constexpr (kind_of<T> == Kind::collection) {
    return Type<
        typename Collection<T>::template With<typename decltype(child(std::size_t{}))::type>>{};
  } else {
    return with_positions<std::tuple_size_v<T>>([&](auto... at) {
      return Type<typename Record<T>::template With<typename decltype(child(at))::type...>>{};
    });
  }
}

/// The node of type T, with the keys of `like`, whose child at each place is `make(at)`.
template <class T, class Like, class Make>
T assemble(const Like& like, Make&& make) {
  if constexpr (kind_of<T> == Kind::record) {
    return Record<T>::assemble(like, make);
  } else {
    return Collection<T>::assemble(like, make);
  }
}

/// Calls `f(path, child, others...)` with a real reference, even for a bit of a std::vector<bool>.
template <class Child, class F, class Reference, class... Us>
void visit_child(const Path& path, F& f, Reference&& child, const Us&... others) {
  if constexpr (!std::is_same_v<Bare<Reference>, Bare<Child>>) {
    Child bit = child;
    f(path, bit, others...);
    if constexpr (!std::is_const_v<Child>) child = bit;
  } else if constexpr (std::is_const_v<Child>) {
    f(path, std::as_const(child), others...);
  } else {
    f(path, child, others...);
  }
}

/// Calls `f(path, child, other_children...)` for each child of a node. Writes to a child reach the
/// node even when it has only getters.
template <class F, class T, class... Us>
void for_each_child(const Path& path, F&& f, T& node, const Us&... others) {
  using Node = Bare<T>;
  const auto visit = [&](auto&& children, auto&&... other_children) {
    for_each_place<Node>(children, [&]<class At>(At at) {
      visit_child<
          std::conditional_t<std::is_const_v<T>, const ChildAt<Node, At>, ChildAt<Node, At>>>(
          Path(path, step_to<Node>(children, at)), f, child_at(children, at),
          child_at(other_children, at)...);
    });
  };
  if constexpr (!std::is_const_v<T> && Declared<Node> && !WritableChildren<Node>) {
    typename Record<T>::Children::template Into<std::tuple> copies = children_of(node);
    visit(copies, children_of(others)...);
    node = assemble<T>(node, [&](auto at) { return std::move(child_at(copies, at)); });
  } else {
    visit(children_of(node), children_of(others)...);
  }
}

/// Calls `f(path, leaf, other_leaves...)` for each leaf of `tree`.
template <class Stop = StopAt<>, class F, class T, class... Us>
void walk(const Path& path, F&& f, T& tree, const Us&... others) {
  using Node = Bare<T>;
  if constexpr (can_enter<Stop, Node, Us...>()) {
    require_match<Stop>(path, tree, others...);
    const auto descend = [&]<class Until>(Until /*stop*/, auto& visit) {
      for_each_child(
          path,
          [&](const Path& below, auto& child, const auto&... rest) {
            walk<Until>(below, visit, child, rest...);
          },
          tree, others...);
    };
    if constexpr (kind_of<Node, Stop> == Kind::leaf) {
      f(path, tree, others...);
    } else if constexpr (Selective<Node>) {
      auto selected = [&, next = TreeTraits<Node>::selection(tree).begin()](auto&... all) mutable {
        if (*next++) f(all...);
      };
      descend(StopAt<>{}, selected);
    } else if constexpr (kind_of<Node> != Kind::static_value) {
      descend(Stop{}, f);
    }
  }
}

/// The visitor of a walk that only compares its trees.
struct Ignore {
  void operator()(const auto&... /*all*/) const {}
};

template <class Target, class Stop, class F, class T, class... Us>
Target build(const Path& path, F&& f, const T& tree, const Us&... others);

template <class Target, class Stop, class F, class T, class... Us>
Target build_children(const Path& path, F& f, const T& node, const Us&... others) {
  return [&](auto&& children, auto&&... other_children) {
    return assemble<Target>(node, [&](auto at) {
      return build<ChildAt<Target, decltype(at)>, Stop>(Path(path, step_to<T>(children, at)), f,
                                                        child_at(children, at),
                                                        child_at(other_children, at)...);
    });
  }(children_of(node), children_of(others)...);
}

/// The tree of type Target with the structure of `tree`, in which each leaf, of type L, is
/// `f(Type<L>{}, path, leaf, other_leaves...)`.
template <class Target, class Stop, class F, class T, class... Us>
Target build(const Path& path, F&& f, const T& tree, const Us&... others) {
  if constexpr (can_enter<Stop, T, Us...>()) {
    require_match<Stop>(path, tree, others...);
    if constexpr (kind_of<T, Stop> == Kind::leaf) {
      return f(Type<Target>{}, path, tree, others...);
    } else if constexpr (kind_of<T> == Kind::static_value) {
      return tree;
    } else if constexpr (Selective<T>) {
      auto selected = [&, next = TreeTraits<T>::selection(tree).begin()]<class L>(
                          Type<L> type, const auto&... all) mutable -> L {
        return *next++ ? f(type, all...) : zero_leaf<L>(least_shape<L>());
      };
      return build_children<Target, StopAt<>>(path, selected, tree, others...);
    } else {
      return build_children<Target, Stop>(path, f, tree, others...);
    }
  } else {
    std::terminate();  // Not reached: the program has been refused.
  }
}

/// The visitor of a build that drops the data. A subtree at which the traversal stops is kept.
struct Blank {
  template <class L>
  L operator()(Type<L> /*type*/, const Path& /*path*/, [[maybe_unused]] const auto& leaf) const {
    if constexpr (Leaf<L>) {
      return zero_leaf<L>(least_shape<L>());
    } else {
      return leaf;
    }
  }
};

/// A tree without its data: every leaf is zero, and as small as its type allows.
template <class Target, class Stop = StopAt<>, class T>
Target skeleton_of(const T& tree) {
  const Blank blank;
  return build<Target, Stop>(Path("flatten"), blank, tree);
}

}  // namespace pleach::detail
