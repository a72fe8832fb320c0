// Splitting a tree's leaves in two, and joining them again.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/tree/flatten.hpp>
#include <pleach/tree/ravel.hpp>
#include <pleach/tree/traverse.hpp>

#include <cstddef>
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
    const auto keep = [&]<class L>(detail::Type<L> /*type*/, const detail::Path& /*path*/,
                                   const L& leaf) {
      return *next++ ? leaf : detail::zero_leaf<L>(detail::least_shape<L>());
    };
    T whole = detail::build<T>(detail::Path("partition"), keep, tree);
    return {std::move(whole), std::move(selection)};
  }
};

namespace detail {

template <class Filter, class L>
bool passes(Filter& filter, const std::string& path, [[maybe_unused]] const L& leaf) {
  if constexpr (std::is_invocable_v<Filter&, const std::string&, const L&>) {
    return filter(path, leaf);
  } else {
    return filter(path);
  }
}

}  // namespace detail

/// The leaves that pass `filter` and those that do not, as a pair of `Part`s. The filter is called
/// as `filter(path, leaf)` or, if it takes one argument, as `filter(path)`.
template <class T, class Filter>
[[nodiscard]] std::pair<Part<T>, Part<T>> partition(const T& tree, Filter&& filter) {
  std::vector<bool> passed;
  const auto ask = [&](const detail::Path& path, const auto& leaf) {
    passed.push_back(detail::passes(filter, path.text(), leaf));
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

}  // namespace pleach
