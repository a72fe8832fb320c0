// Classes of rows, for a split to keep in proportion.
#pragma once

#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <vector>

namespace pleach {

/// The class of each row. It converts from labels of any kind, and does not refer to them.
class Strata {
 public:
  /// From a column of labels, or a matrix such as one-hot rows: equal rows are of one class.
  template <Dense Labels>
  Strata(const Labels& labels) {
    const auto& values = labels.eval();
    detail::require_finite("split", "stratify", values);
    number(values.rows(), [&](Index a, Index b) {
      for (Index j = 0; j < values.cols(); ++j) {
        if (values(a, j) != values(b, j)) return values(a, j) < values(b, j);
      }
      return false;
    });
  }

  /// From labels that can be ordered, such as strings or enums.
  template <class Label>
  Strata(const std::vector<Label>& labels) {
    number(std::ssize(labels), [&](Index a, Index b) {
      return labels[detail::to_size(a)] < labels[detail::to_size(b)];
    });
  }

  /// The number of rows.
  [[nodiscard]] Index size() const { return std::ssize(classes_); }

  /// The class of a row, from 0 to less than `size()`.
  [[nodiscard]] std::size_t operator[](Index row) const { return classes_[detail::to_size(row)]; }

 private:
  template <class Less>
  void number(Index n, Less less) {
    std::vector<Index> rows(detail::to_size(n));
    std::iota(rows.begin(), rows.end(), 0);
    std::sort(rows.begin(), rows.end(), less);
    classes_.resize(rows.size());
    for (std::size_t k = 1, current = 0; k < rows.size(); ++k) {
      if (less(rows[k - 1], rows[k])) ++current;
      classes_[detail::to_size(rows[k])] = current;
    }
  }

  std::vector<std::size_t> classes_;
};

}  // namespace pleach
