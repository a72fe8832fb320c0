// Noise added to the diagonal of a view, followed through whatever slices come after.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/kernel/matrix/selection.hpp>

#include <Eigen/Core>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

namespace pleach::detail {

/// A view of diag(values): entry (i, j) is values[rows[i]] if rows[i] == cols[j], and 0 otherwise.
template <class S>
struct Noise {
  Selection rows;
  Selection cols;
  std::shared_ptr<const Vector<S>> values;

  [[nodiscard]] S at(Index i, Index j) const {
    return rows[i] == cols[j] ? (*values)[rows[i]] : S{0};
  }

  [[nodiscard]] Matrix<S> product(const Matrix<S>& V) const {
    return rows.gather<S>(values->asDiagonal() * cols.scatter(V));
  }

  void add_to(Matrix<S>& dense) const {
    std::vector<std::pair<Index, Index>> sorted;  // (cols[j], j)
    for (Index j = 0; j < cols.size(); ++j) sorted.emplace_back(cols[j], j);
    std::sort(sorted.begin(), sorted.end());
    for (Index i = 0; i < rows.size(); ++i) {
      auto match =
          std::lower_bound(sorted.begin(), sorted.end(), std::pair<Index, Index>(rows[i], 0));
      for (; match != sorted.end() && match->first == rows[i]; ++match) {
        dense(i, match->second) += (*values)[rows[i]];
      }
    }
  }

  /// Whether the view is still a diagonal matrix: repeating a row also repeats its noise.
  [[nodiscard]] bool is_diagonal() const {
    return rows == cols && Footprint(rows, 1).points.size() == rows.size();
  }
};

}  // namespace pleach::detail
