// The cells into which some points and their potentials cut the space of the noise.
#pragma once

#include <pleach/core/key.hpp>
#include <pleach/core/random.hpp>
#include <pleach/core/types.hpp>
#include <pleach/ot/problem/cost_rows.hpp>
#include <pleach/pairwise/peaks.hpp>
#include <pleach/pairwise/points.hpp>
#include <pleach/pairwise/strips.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <span>
#include <variant>
#include <vector>

namespace pleach::detail {

/// Standard normal points.
template <class W>
Points<W> normal_points(Key key, Index count, Index dim) {
  return Points<W>::by_panels(count, dim, [&](Index first, W* panel) {
    Random random(key.fold_in(first));
    for (Index e = 0; e < tile_size * dim; ++e) panel[e] = static_cast<W>(random.normal());
  });
}

/// For each point x, the j at which x . y_j + g[j] is greatest.
template <class W>
Indices cells_of(const Points<W>& x, const Points<W>& y, const Eigen::VectorXd& g) {
  const CostRows<W> cost = cost_rows<W>(NegDotProduct{}, x, y);
  const Vector<W> offsets = padded_offsets<W>(g, cost.width());
  Indices cells(x.size());
  StripLoop<W>(cost.layout())(cost.entry_cost() + 2, [&](const Strip& strip, W* room) {
    const W* row = cost.read(strip, room);
    for (Index i = strip.first; i < strip.first + strip.rows; ++i, row += cost.width()) {
      cells[i] = std::min(peak_column(row, offsets.data(), cost.width()), y.size() - 1);
    }
  });
  return cells;
}

/// Some rows of a data set that have weight, as sites that an arg-max can tell apart. Rows that
/// agree to nine digits of the data's radius are one site. The sites are centred and scaled, which
/// moves no cell, so the data's origin and units do not matter.
template <class T>
class Sites {
 public:
  Vector<T> weights;  ///< Of each site. They sum to 1.
  double mass = 0;    ///< The sum of the rows' weights.
  double unit = 1;    ///< What the sites were divided by.

  template <class S>
  Sites(const Points<S>& data, const Vector<T>& row_weights, std::vector<Index> rows)
      : rows_(std::move(rows)), centre_(Vector<T>::Zero(data.dim())) {
    for (const Index i : rows_) mass += row_weights[i];
    double radius = 0;
    for (Index k = 0; k < data.dim(); ++k) {
      for (const Index i : rows_) centre_[k] += row_weights[i] / mass * data(i, k);
      for (const Index i : rows_) radius = std::max(radius, std::abs(data(i, k) - centre_[k]));
    }
    if (radius > 0) unit = radius;
    merge(data, row_weights);
  }

  [[nodiscard]] Index size() const { return weights.size(); }

  /// The rows that make up a site.
  [[nodiscard]] std::span<const Index> rows(Index site) const {
    return std::span(rows_).subspan(starts_[to_size(site)],
                                    starts_[to_size(site + 1)] - starts_[to_size(site)]);
  }

  /// The row at this share, in [0, 1), of a site's weight.
  [[nodiscard]] Index row_at(Index site, double share) const {
    const double* const first = ends_.data() + starts_[to_size(site)];
    const double* const last = first + rows(site).size() - 1;
    return rows(site)[to_size(std::upper_bound(first, last, share * *last) - first)];
  }

  template <class W, class S>
  [[nodiscard]] Points<W> points(const Points<S>& data) const {
    return {size(), data.dim(),
            [&](Index site, Index k) { return scaled(data, rows(site)[0], k); }};
  }

 private:
  template <class S>
  [[nodiscard]] double scaled(const Points<S>& data, Index i, Index k) const {
    return (data(i, k) - centre_[k]) / unit;
  }

  /// Sorts the rows by a hash of their rounded coordinates, and cuts them into runs.
  template <class S>
  void merge(const Points<S>& data, const Vector<T>& row_weights) {
    std::vector<std::pair<std::uint64_t, Index>> hashed;
    for (const Index i : rows_) {
      std::uint64_t hash = 0;
      for (Index k = 0; k < data.dim(); ++k) {
        // The shift keeps round numbers away from the edges between rounded values.
        const auto rounded =
            static_cast<std::uint64_t>((scaled(data, i, k) * 0x1p30) + 0x1p31 + 0.37);
        hash = mix(hash + rounded);
      }
      hashed.emplace_back(hash, i);
    }
    std::sort(hashed.begin(), hashed.end());
    for (std::size_t k = 0; k < hashed.size(); ++k) {
      const bool fresh = k == 0 || hashed[k].first != hashed[k - 1].first;
      if (fresh) starts_.push_back(k);
      rows_[k] = hashed[k].second;
      ends_.push_back((fresh ? 0 : ends_.back()) + row_weights[rows_[k]]);
    }
    weights.resize(std::ssize(starts_));
    starts_.push_back(rows_.size());
    for (Index site = 0; site < size(); ++site)
      weights[site] = ends_[starts_[to_size(site + 1)] - 1] / mass;
  }

  std::vector<Index> rows_;          // Site by site.
  std::vector<std::size_t> starts_;  // Of each site's rows, and then their end.
  std::vector<double> ends_;         // The weight of a site's rows, up to and including each.
  Vector<T> centre_;
};

}  // namespace pleach::detail
