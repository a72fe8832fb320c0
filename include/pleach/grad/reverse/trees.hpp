// Trees on and off the tape. A tree's slots follow its leaves, each in the order of its storage.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/grad/reverse/blocks.hpp>
#include <pleach/grad/reverse/tape.hpp>
#include <pleach/grad/reverse/var.hpp>
#include <pleach/pairwise/memory.hpp>
#include <pleach/tree/ravel.hpp>

#include <algorithm>
#include <type_traits>
#include <utility>
#include <vector>

namespace pleach::detail {

/// The Target shaped as `like`, each of whose floating-point leaves `fill(to, from, size)` writes.
template <class Target, OtherLeaves Others = OtherLeaves::kept, class X, class Fill>
Target fill_leaves(const X& like, const Fill& fill) {
  const auto make = [&]<class L, class From>(Type<L> /*type*/, const Path& /*path*/,
                                             const From& leaf) -> L {
    if constexpr (RealLeaf<From>) {
      const Shape shape = shape_of(leaf);
      Storage<L> values;
      values.resize(shape.rows, shape.cols);
      prefer_huge_pages(values.data(), to_size(values.size()) * sizeof(*values.data()));
      fill(values.data(), coefficients(leaf).data(), shape.size());
      return leaf_from<L>(std::move(values));
    } else {
      return Others == OtherLeaves::kept ? leaf : zero_leaf<L>(shape_of(leaf));
    }
  };
  return build<Target, StopAt<>>(Path("grad"), make, like);
}

/// The tree of the variables `next`, `next + 1`, ..., with the values in x.
template <class Target, class T, class X>
Target as_variables(const X& x, VarId next) {
  return fill_leaves<Target>(x, [&](Var<T>* to, const auto* from, Index size) {
    set_variables(to, from, size, std::exchange(next, next + to_size(size)));
  });
}

/// The tree shaped as `like` of the adjoints from `next` on.
template <class Target, class X, class T>
Target from_adjoints(const X& like, const T* next) {
  return fill_leaves<Target, OtherLeaves::zeroed>(
      like, [&](auto* to, const auto* /*from*/, Index size) {
        for_each_range(
            size, [=](Index begin, Index end) { std::copy(next + begin, next + end, to + begin); });
        next += size;
      });
}

/// The values of a tree of `Var<T>`s and plain numbers, and the links to its variables.
template <class X, class T>
struct LinkedTree {
  using Values = Rebound<X, T>;

  std::vector<Links<T>> links;  ///< For each floating-point leaf.
  Values values;

  explicit LinkedTree(const X& x)
      : values(fill_leaves<Values>(x, [&]<class From>(auto* to, const From* from, Index size) {
          if constexpr (std::is_same_v<From, Var<T>>) {
            links.emplace_back(from, size, to);
          } else {
            links.emplace_back();
            std::copy_n(from, size, to);
          }
        })) {}

  /// Adds a tree shaped as `values` to the adjoints. Throws if it has another shape.
  template <class Cotangent>
  void add(const char* operation, T* adjoints, const Cotangent& cotangent) const {
    const Links<T>* next = links.data();
    const auto visit = [&]<class L>(const Path& /*path*/, const L& /*value*/,
                                    [[maybe_unused]] const auto& leaf) {
      if constexpr (RealLeaf<L>) {
        const auto same = cast_leaf<LeafWithScalar<L, T>>(leaf);
        (next++)->add(adjoints, coefficients(same).data());
      }
    };
    walk(Path(operation), visit, values, cotangent);
  }
};

/// The tape of this thread's last gradient, kept so that the next one can reuse its memory.
template <class T>
Tape<T>& spare_tape() {
  thread_local Tape<T> spare;
  return spare;
}

}  // namespace pleach::detail
