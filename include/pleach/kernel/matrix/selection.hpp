// One side of a lazy view: which rows, or which columns, of the whole matrix it shows.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/index_list.hpp>
#include <pleach/core/types.hpp>
#include <pleach/pairwise/points.hpp>

#include <Eigen/Core>

#include <algorithm>
#include <memory>
#include <string_view>
#include <vector>

namespace pleach::detail {

/// A map from a view's positions to those of what it views. Copies share the list.
class Selection {
 public:
  /// The identity on `size` positions, which needs no list.
  explicit Selection(Index size = 0) : size_(size), extent_(size) {}

  /// Position k maps to `target(k)`, in [0, extent).
  template <class Target>
  Selection(Index size, Index extent, const Target& target) : size_(size), extent_(extent) {
    Indices map(size);
    bool identity = size == extent;
    for (Index k = 0; k < size; ++k) identity &= (map[k] = target(k)) == k;
    if (!identity) map_ = std::make_shared<const Indices>(std::move(map));
  }

  [[nodiscard]] Index size() const { return size_; }
  [[nodiscard]] Index extent() const { return extent_; }
  [[nodiscard]] bool is_identity() const { return !map_; }
  Index operator[](Index k) const { return map_ ? map_->data()[k] : k; }

  /// The ratio of the most to the fewest positions that map to one target, among those shown.
  [[nodiscard]] double unevenness() const {
    if (is_identity() || size_ == 0) return 1;
    std::vector<double> counts(to_size(extent_));
    for (Index k = 0; k < size_; ++k) ++counts[to_size((*this)[k])];
    std::erase(counts, 0.0);
    const auto [fewest, most] = std::minmax_element(counts.begin(), counts.end());
    return *most / *fewest;
  }

  /// The composition: position k maps to `(*this)[view[k]]`.
  [[nodiscard]] Selection viewed_through(const Selection& view) const {
    if (view.is_identity()) return *this;
    return {view.size(), extent_, [&](Index k) { return (*this)[view[k]]; }};
  }

  friend bool operator==(const Selection& a, const Selection& b) {
    if (a.size_ != b.size_ || a.extent_ != b.extent_) return false;
    return a.map_ == b.map_ ||
           (a.map_ && b.map_ &&
            std::equal(a.map_->data(), a.map_->data() + a.size_, b.map_->data()));
  }

  /// Row k of the result is row `(*this)[k]` of `rows`.
  template <class S>
  [[nodiscard]] Matrix<S> gather(Matrix<S> rows) const {
    if (is_identity()) return rows;
    Matrix<S> result(size_, rows.cols());
    for (Index c = 0; c < rows.cols(); ++c) {
      for (Index k = 0; k < size_; ++k) result(k, c) = rows((*this)[k], c);
    }
    return result;
  }

  /// The transpose of `gather`: rows with the same target add up.
  template <class S>
  [[nodiscard]] Matrix<S> scatter(Matrix<S> rows) const {
    if (is_identity()) return rows;
    Matrix<S> result(extent_, rows.cols());
    for (Index c = 0; c < rows.cols(); ++c) {
      std::vector<double> sums(to_size(extent_));
      for (Index k = 0; k < size_; ++k) sums[to_size((*this)[k])] += rows(k, c);
      for (Index i = 0; i < extent_; ++i) result(i, c) = static_cast<S>(sums[to_size(i)]);
    }
    return result;
  }

 private:
  Index size_;
  Index extent_;
  std::shared_ptr<const Indices> map_;
};

/// The points that an axis touches, each once, and the axis as a view of their outputs alone.
struct Footprint {
  Selection points;
  Selection outputs;

  Footprint(const Selection& axis, Index per_point)
      : points(axis.extent() / per_point), outputs(axis) {
    if (axis.is_identity()) return;
    std::vector<Index> used;
    for (Index k = 0; k < axis.size(); ++k) used.push_back(axis[k] / per_point);
    std::sort(used.begin(), used.end());
    used.erase(std::unique(used.begin(), used.end()), used.end());
    points = Selection(std::ssize(used), points.size(), [&](Index k) { return used[to_size(k)]; });
    outputs = Selection(axis.size(), points.size() * per_point, [&](Index k) {
      const Index rank =
          std::lower_bound(used.begin(), used.end(), axis[k] / per_point) - used.begin();
      return (rank * per_point) + (axis[k] % per_point);
    });
  }

  template <class S>
  [[nodiscard]] Points<S> of(const Points<S>& all) const {
    if (points.is_identity()) return all;
    return {points.size(), all.dim(), [&](Index i, Index k) { return all(points[i], k); }};
  }
};

/// The axis that shows `indices` of `extent` rows or columns, or an error naming one out of range.
inline Selection checked_selection(std::string_view operation, std::string_view what,
                                   const IndexList& indices, Index extent) {
  return {indices.size(), extent, [&](Index k) {
            require(indices[k] >= 0 && indices[k] < extent,
                    "{}: {} {} is out of range: the matrix has {} {}s", operation, what, indices[k],
                    extent, what);
            return indices[k];
          }};
}

}  // namespace pleach::detail
