// Points that are repeated, among the data or among the queries.
#pragma once

#include <pleach/core/labels.hpp>
#include <pleach/core/types.hpp>
#include <pleach/gp/posterior/kriging.hpp>

#include <algorithm>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

namespace pleach::detail {

/// The rows of x without repeats, in the order that they come, and the place among them of each
/// row.
template <class T>
std::pair<Matrix<T>, Indices> distinct_rows(const Matrix<T>& x) {
  Indices places = number_labels(x.rows(), x.cols(), x);
  // The labels are numbered in sorted order, and are renumbered in order of appearance.
  std::vector<Index> renumbered(to_size(x.rows()), -1);
  Index count = 0;
  for (Index i = 0; i < x.rows(); ++i) {
    Index& place = renumbered[to_size(places[i])];
    if (place < 0) place = count++;
    places[i] = place;
  }
  Matrix<T> distinct(count, x.cols());
  for (Index i = 0; i < x.rows(); ++i) distinct.row(places[i]) = x.row(i);
  return {std::move(distinct), std::move(places)};
}

/// Merges the rows at each place into one, which has their precision-weighted mean and that mean's
/// noise. The posterior of f stays the same. The kernel must have one output.
template <class T>
std::shared_ptr<const Targets> pooled(const std::shared_ptr<const Targets>& targets) {
  auto [x, places] = distinct_rows<T>(targets->data->x);
  if (x.rows() == targets->rows()) return targets;
  Vector<T> least = Vector<T>::Constant(x.rows(), std::numeric_limits<T>::max());
  for (Index i = 0; i < targets->rows(); ++i) {
    least[places[i]] = std::min(least[places[i]], targets->noise_at(i));
  }
  // Precisions are relative to the greatest at their place, so that a noise may be zero.
  Vector<T> total = Vector<T>::Zero(x.rows());
  Matrix<T> means = Matrix<T>::Zero(x.rows(), targets->columns.cols());
  for (Index i = 0; i < targets->rows(); ++i) {
    const Index place = places[i];
    const T weight = targets->noise_at(i) > least[place] ? least[place] / targets->noise_at(i) : 1;
    total[place] += weight;
    means.row(place) += weight * targets->columns.row(i);
  }
  means.array().colwise() /= total.array();
  Observations data{std::move(x), {}, least.cwiseQuotient(total)};
  return std::make_shared<const Targets>(
      Targets{std::make_shared<const Observations>(std::move(data)), 0, 1, std::move(means),
              targets->basis});
}

}  // namespace pleach::detail
