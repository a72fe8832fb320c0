// The order of the rows, and the earlier neighbours that each is conditioned on.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/types.hpp>
#include <pleach/gp/vecchia/local.hpp>
#include <pleach/gp/vecchia/systems.hpp>
#include <pleach/linalg/options.hpp>
#include <pleach/linalg/products.hpp>
#include <pleach/pairwise/fast/neighbors.hpp>
#include <pleach/pairwise/fast/tree.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

namespace pleach::detail {

struct ConditioningSets {
  Vector<double> metric;  ///< The scale of each column when the neighbours were chosen.
  /// A column for each row of the data: its neighbours, of which some may be absent, and then the
  /// row itself. Near rows have near columns.
  Matrix<std::int32_t> rows;
  Vector<double> shares{};  ///< The rows that each column stands for. Empty if that is 1 for all.

  [[nodiscard]] double share(Index column) const { return shares.size() > 0 ? shares[column] : 1; }
};

/// An order in which each point lies far from the earlier ones, much as in the max-min order, but
/// in n log n time for any number of columns. It visits a tree's boxes from the widest down. From
/// each box that has no chosen point yet, it chooses the point nearest to the centre.
template <class T>
std::vector<Index> spread_order(Matrix<T> points) {
  const SpatialTree<T> tree(std::move(points), 1);
  std::vector<Index> taken(tree.boxes.size(), -1);  // The place of each box's point.
  std::vector<std::pair<T, Index>> picks;           // Minus the parent's width, and the place.
  const auto pick = [&](Index b, T width) {
    std::pair best{std::numeric_limits<T>::max(), tree.box(b).begin};
    for (Index place = tree.box(b).begin; place < tree.box(b).end; ++place) {
      T square = 0;
      for (Index k = 0; k < tree.dim(); ++k) {
        const T gap = tree.points(place, k) - (tree.low(b, k) / 2) - (tree.high(b, k) / 2);
        square += gap * gap;
      }
      best = std::min(best, {square, place});
    }
    picks.emplace_back(-width, taken[to_size(b)] = best.second);
  };
  pick(0, std::numeric_limits<T>::max());
  for (Index b = 0; b < std::ssize(tree.boxes); ++b) {
    if (tree.box(b).is_leaf()) continue;
    T width = 0;
    for (Index k = 0; k < tree.dim(); ++k) width += std::pow(tree.high(b, k) - tree.low(b, k), 2);
    const Index child = tree.box(b).child;
    const Index heir = taken[to_size(b)] < tree.box(child).end ? 0 : 1;
    taken[to_size(child + heir)] = taken[to_size(b)];
    pick(child + 1 - heir, width);
  }
  std::sort(picks.begin(), picks.end());
  std::vector<Index> order;
  for (const auto& [width, place] : picks) order.push_back(tree.order[to_size(place)]);
  return order;
}

/// Each row's nearest neighbours among the rows before it in the spread order. Early rows get
/// distant neighbours, which keeps the long range of the kernel. Rows [m / 2, m) of the order
/// search a tree of the first m rows, so at least half of that tree's points are earlier than they
/// are.
template <class T>
std::shared_ptr<const ConditioningSets> conditioning_sets(const Matrix<T>& x,
                                                          const Vector<T>& metric, Index neighbors,
                                                          const SolveOptions& options) {
  const Index count = std::min(neighbors, x.rows() - 1);
  // The ordering's tree takes this many words a row, and is freed before the sets are made.
  const Index ordering = 64 + (24 * x.cols());
  require_fits<std::int32_t>("GaussianProcess with neighbors", x.rows(),
                             std::max(count + 16, ordering), budget_of(options));
  const std::vector<Index> order = spread_order<T>(x * metric.asDiagonal());
  ConditioningSets sets{
      metric, Matrix<std::int32_t>::Constant(count + 1, x.rows(), LocalSystems<T>::absent)};
  for (Index end = x.rows(); end > 0; end /= 2) {
    Matrix<T> scaled(end, x.cols());
    for (Index k = 0; k < x.cols(); ++k) {
      for (Index i = 0; i < end; ++i) scaled(i, k) = metric[k] * x(order[to_size(i)], k);
    }
    const SpatialTree<T> tree(std::move(scaled), neighbor_leaf_size);
    std::vector<Index> places;
    for (Index place = 0; place < end; ++place) {
      if (tree.order[to_size(place)] >= end / 2) places.push_back(place);
    }
    for_each_run(std::ssize(places), 256, 1000 * count, [&](Index first, Index size) {
      NeighborSearch<T> search(tree, count);
      Vector<T> point(x.cols());
      for (Index i = first; i < first + size; ++i) {
        const Index rank = tree.order[to_size(places[to_size(i)])];
        for (Index k = 0; k < x.cols(); ++k) point[k] = tree.points(places[to_size(i)], k);
        std::int32_t* set = &sets.rows(0, (end / 2) + i);
        set[count] = static_cast<std::int32_t>(order[to_size(rank)]);
        for (const auto& found :
             search.find(point.data(), [=](Index other) { return other < rank; })) {
          *set++ = static_cast<std::int32_t>(order[to_size(found.second)]);
        }
      }
    });
  }
  return std::make_shared<const ConditioningSets>(std::move(sets));
}

/// Some of the sets, whose likelihood estimates that of all: evenly spaced ones from each half that
/// was searched. So all the early rows are kept, which alone carry the kernel's long range.
template <class T>
std::shared_ptr<const ConditioningSets> thinned(const ConditioningSets& all) {
  std::vector<Index> columns;
  std::vector<T> shares;
  for (Index end = all.rows.cols(); end > 0; end /= 2) {
    const Index size = end - (end / 2);
    const Index kept = std::min<Index>(size, 1024);
    for (Index i = 0; i < kept; ++i) {
      columns.push_back((end / 2) + (i * size / kept));
      shares.push_back(static_cast<T>(size) / static_cast<T>(kept));
    }
  }
  ConditioningSets few{all.metric, Matrix<std::int32_t>(all.rows.rows(), std::ssize(columns)),
                       Eigen::Map<Vector<T>>(shares.data(), std::ssize(shares))};
  for (Index j = 0; j < few.rows.cols(); ++j) few.rows.col(j) = all.rows.col(columns[to_size(j)]);
  return std::make_shared<const ConditioningSets>(std::move(few));
}

#ifdef PLEACH_COMPILED
PLEACH_EXTERN template std::shared_ptr<const ConditioningSets> conditioning_sets(
    const Matrix<double>&, const Vector<double>&, Index, const SolveOptions&);
#endif

}  // namespace pleach::detail
