// Changing a tree's structure: splitting its leaves in two, replacing a subtree, and transposing.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/tree/flatten.hpp>
#include <pleach/tree/leaf.hpp>
#include <pleach/tree/ravel.hpp>
#include <pleach/tree/traverse.hpp>

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace pleach {

/// Some of the leaves of a T, as `partition` makes them. It is a tree of those leaves alone, in
/// their order and with their paths, so it can be mapped, ravelled, differentiated and optimised.
template <class T>
class Part {
 public:
  /// None of the leaves of a default T.
  Part()
    requires std::is_default_constructible_v<T>
      : whole_(), selection_(detail::to_size(leaf_count(whole_))) {}

 private:
  template <class>
  friend struct TreeTraits;

  Part(T whole, std::vector<bool> selection)
      : whole_(std::move(whole)), selection_(std::move(selection)) {}

  T whole_;  // The leaves that are not selected are blank.
  std::vector<bool> selection_;
};

/// A traversal enters the whole tree, and passes over the leaves that are not selected.
template <class T>
struct TreeTraits<Part<T>> {
  static std::string_view name(std::size_t /*i*/) { return {}; }
  static auto children(auto& part) { return std::tie(part.whole_); }
  static const std::vector<bool>& selection(const Part<T>& part) { return part.selection_; }
  static Part<T> rebuild(const auto& like, T whole) { return {std::move(whole), like.selection_}; }

  /// The selected leaves of `tree`.
  static Part<T> select(const T& tree, std::vector<bool> selection) {
    auto next = selection.cbegin();
    const auto keep = [&](auto type, const detail::Path& path, const auto& leaf) {
      return *next++ ? leaf : detail::Blank{}(type, path, leaf);
    };
    T whole = detail::build<T, StopAt<>>(detail::Path("partition"), keep, tree);
    return {std::move(whole), std::move(selection)};
  }
};

/// The leaves that pass `filter` and those that do not, as a pair of `Part`s. The filter is called
/// as `filter(path, leaf)` or, if it takes one argument, as `filter(path)`.
template <class T, class Filter>
[[nodiscard]] std::pair<Part<T>, Part<T>> partition(const T& tree, Filter&& filter) {
  std::vector<bool> passed;
  // The path is generic so that Clang, too, leaves the branch that is not taken unchecked.
  const auto ask = [&]<class L>(const auto& path, [[maybe_unused]] const L& leaf) {
    const auto text = path.text();
    if constexpr (std::is_invocable_v<Filter&, const std::string&, const L&>) {
      passed.push_back(filter(text, leaf));
    } else {
      passed.push_back(filter(text));
    }
  };
  detail::walk(detail::Path("partition"), ask, tree);
  std::vector<bool> failed = passed;
  failed.flip();
  return {TreeTraits<Part<T>>::select(tree, std::move(passed)),
          TreeTraits<Part<T>>::select(tree, std::move(failed))};
}

/// The inverse of `partition`. If the parts differ in scalar, as they do inside `grad`, the result
/// has the wider one. Throws unless each leaf is in exactly one part.
template <class A, class B>
[[nodiscard]] auto combine(const Part<A>& a, const Part<B>& b) {
  using detail::Path;
  using Result = std::conditional_t<(sizeof(detail::RealOf<B>) > sizeof(detail::RealOf<A>)), B, A>;
  const auto& in_a = TreeTraits<Part<A>>::selection(a);
  const auto& in_b = TreeTraits<Part<B>>::selection(b);
  detail::require(in_a.size() == in_b.size(), "combine: the parts are of trees of {} and {} leaves",
                  in_a.size(), in_b.size());
  std::size_t next = 0;
  const auto pick = [&]<class L>(detail::Type<L> /*type*/, const Path& path, const auto& x,
                                 const auto& y) {
    const bool first = in_a[next];
    if (first == in_b[next++]) {
      detail::fail("combine: {} is in {} parts", path.quoted(), first ? "both" : "neither of the");
    }
    return first ? detail::cast_leaf<L>(x) : detail::cast_leaf<L>(y);
  };
  return detail::build<Result, detail::AnyShape>(Path("combine"), pick,
                                                 std::get<0>(detail::children_of(a)),
                                                 std::get<0>(detail::children_of(b)));
}

namespace detail {

template <class T, class V>
bool replace_at(const Path& path, T& tree, std::string_view target, const V& value, bool& exists);

template <class T>
using FirstChild = ChildAt<T, std::conditional_t<TupleOrPair<T>, Position<0>, std::size_t>>;

template <class Outer>
constexpr auto transposed_type();

}  // namespace detail

/// A copy of `tree` with one subtree replaced by `value`. `where` is its path, as "layers.0", or a
/// pointer to a member, or a function that is given the tree and returns a reference into it.
template <class T, class Where, class V>
[[nodiscard]] T tree_replace(T tree, const Where& where, V&& value) {
  if constexpr (std::is_convertible_v<const Where&, std::string_view>) {
    const std::string_view target = where;
    const std::decay_t<const V&>& decayed = value;
    bool exists = false;
    const bool done =
        detail::replace_at(detail::Path("tree_replace"), tree, target, decayed, exists);
    detail::require(exists, "tree_replace: there is no subtree at \"{}\" (see leaf_paths)", target);
    detail::require(done, "tree_replace: \"{}\" cannot hold a value of this type", target);
  } else if constexpr (std::is_lvalue_reference_v<std::invoke_result_t<const Where&, T&>>) {
    auto& subtree = std::invoke(where, tree);
    using Target = detail::Bare<decltype(subtree)>;
    if constexpr (std::is_integral_v<Target>) {
      const detail::Path root("tree_replace");
      subtree = detail::to_scalar<Target>({root, detail::named_step("where")}, value);
    } else {
      subtree = std::forward<V>(value);
    }
  } else {
    static_assert(detail::always_false<Where>,
                  "pleach: the function given to tree_replace must return a reference: write "
                  "[](auto& tree) -> auto& { ... }");
  }
  return tree;
}

/// Swaps the two outer levels of a tree: a vector of tuples becomes a tuple of vectors, a map of
/// vectors a vector of maps, and so on. Throws unless the inner nodes all have the same keys.
template <class Outer>
  requires detail::Container<Outer> && detail::Container<detail::FirstChild<Outer>>
[[nodiscard]] auto tree_transpose(const Outer& outer) {
  using namespace detail;  // NOLINT(google-build-using-namespace)
  using First = FirstChild<Outer>;
  using Result = typename decltype(transposed_type<Outer>())::type;
  auto&& inners = children_of(outer);
  const First* first = nullptr;
  for_each_child(
      Path("tree_transpose"),
      [&]<class Inner>(const Path& path, const Inner& inner) {
        if constexpr (std::is_same_v<Inner, First>) {
          if (first == nullptr) first = &inner;
        }
        if constexpr (can_enter<StopAt<>, First, Inner>()) {
          require_match<StopAt<>>(path, *first, inner);
        }
      },
      outer);
  if (first == nullptr) {
    if constexpr (std::is_default_constructible_v<Result>) return Result{};
    fail("tree_transpose: the tree is empty");
  }
  return assemble<Result>(*first, [&]<class At>(At inner_at) {
    return assemble<ChildAt<Result, At>>(outer, [&](auto outer_at) {
      auto&& children = children_of(child_at(inners, outer_at));
      return child_at(children, inner_at);
    });
  });
}

/// Refuses any other tree, and says why.
template <class Outer>
Outer tree_transpose(const Outer& /*outer*/) {
  static_assert(detail::always_false<Outer>,
                "pleach: tree_transpose swaps two levels of standard containers or tuples: to turn "
                "a vector of structs into a struct of arrays, use stack");
}

namespace detail {

/// Whether a subtree of type T can be given a V. Eigen's assignment is declared for anything dense.
template <class T, class V>
constexpr bool accepts() {
  if constexpr (std::is_const_v<T>) {
    return false;
  } else if constexpr (PlainDense<T> && Dense<V>) {
    using From = Evaluated<V>;
    return std::is_same_v<ScalarOf<T>, ScalarOf<From>> &&
           (!FixedLeaf<T> || !FixedLeaf<From> || least_shape<T>() == least_shape<From>());
  } else if constexpr (ScalarLeaf<T> || Text<T>) {
    return ScalarLeaf<T> == ScalarLeaf<V> && !Dense<V> && std::is_convertible_v<const V&, T>;
  } else {
    return std::is_convertible_v<const V&, T> && std::is_move_assignable_v<T> &&
           (Leaf<T> || !Dense<V>);
  }
}

/// Assigns `value` to the outermost subtree at `target` that can hold it, and says if there was
/// one. Sets `exists` if there is any subtree there.
template <class T, class V>
bool replace_at(const Path& path, T& tree, std::string_view target, const V& value, bool& exists) {
  const std::string here = path.text();
  if (!target.starts_with(here)) return false;
  exists = exists || here == target;
  bool done = false;
  if constexpr (accepts<T, V>()) {
    done = here == target;
    if constexpr (PlainDense<T> && Dense<V>) {
      if (done && !admits<T>(shape_of(value))) {
        fail("tree_replace: {} cannot hold shape {}", path.quoted(), shape_of(value).text());
      }
    }
    if (done) tree = to_scalar<T>(path, value);
  }
  if constexpr (can_enter<StopAt<>, Bare<T>>() && kind_of<T> >= Kind::record) {
    const auto search = [&](const Path& below, auto& child) {
      done = done || replace_at(below, child, target, value, exists);
    };
    if (!done) for_each_child(path, search, tree);
  }
  return done;
}

/// The type of an Outer's transpose, as a Type.
template <class Outer>
constexpr auto transposed_type() {
  return with_children<FirstChild<Outer>>([]<class InnerAt>(InnerAt /*at*/) {
    return with_children<Outer>([]<class OuterAt>(OuterAt /*at*/) {
      return Type<ChildAt<ChildAt<Outer, OuterAt>, InnerAt>>{};
    });
  });
}

}  // namespace detail
}  // namespace pleach
