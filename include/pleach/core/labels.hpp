// Labels of any kind as class numbers.
#pragma once

#include <pleach/core/types.hpp>

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <vector>

namespace pleach::detail {

/// The class of each of n labels: its rank, from 0, among the distinct ones. Label i is the row
/// `entry(i, 0)`, ..., `entry(i, width - 1)`, and rows are ordered lexicographically.
template <class Entry>
Indices number_labels(Index n, Index width, const Entry& entry) {
  const auto before = [&](Index i, Index j) {
    for (Index k = 0; k < width; ++k) {
      if (entry(i, k) < entry(j, k)) return true;
      if (entry(j, k) < entry(i, k)) return false;
    }
    return false;
  };
  std::vector<Index> order(to_size(n));
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), before);
  Indices classes(n);
  Index rank = 0;
  for (std::size_t k = 0; k < order.size(); ++k) {
    if (k > 0 && before(order[k - 1], order[k])) ++rank;
    classes[order[k]] = rank;
  }
  return classes;
}

}  // namespace pleach::detail
