// The squared distance between many points of few coordinates, reduced by the engine's fast sums.
#pragma once

#include <pleach/core/finite.hpp>
#include <pleach/core/key.hpp>
#include <pleach/core/parallel.hpp>
#include <pleach/core/random.hpp>
#include <pleach/core/types.hpp>
#include <pleach/pairwise/fast/exponentials.hpp>
#include <pleach/pairwise/fast/log_sum.hpp>
#include <pleach/pairwise/points.hpp>
#include <pleach/pairwise/softmin.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace pleach::detail {

/// Side 0 is the sources and side 1 the targets. With u and v their points about their own means,
/// C(i, j) = own(0, i) + own(1, j) - 2 u_i . v_j. Only the last term needs a sum over pairs, and it
/// stays the same if an axis of u is stretched as much as that of v is shrunk. So neither the gap
/// between the sides nor their relative size matters.
template <class T>
class FastCost {
 public:
  /// Whether it should be quicker than strips, and fits in `budget` bytes: for an iteration, or for
  /// the means of this many columns.
  template <class S, class R>
  static bool pays(const Points<S>& x, const Points<R>& y, double budget, Index columns = 0) {
    // A point costs about as much as this many pairs.
    constexpr std::array<double, axes> break_even{1000, 6000, 25'000};
    const double count = entry_count(x.size() + y.size(), std::max<Index>(3, 1 + columns)) / 3;
    return x.dim() > 0 && to_size(x.dim()) <= axes &&
           std::max<double>(x.extent(), y.extent()) < 1e60 &&
           entry_count(x.size(), y.size()) > break_even[to_size(x.dim() - 1)] * count &&
           bytes_of<T>(x.size() + y.size(), 10 + (2 * x.dim())) < budget;
  }

  /// Only points with weight count towards the means and the spreads.
  template <class S, class R>
  FastCost(const Points<S>& x, const Points<R>& y, const std::array<Eigen::VectorXd, 2>& weights) {
    std::array<Matrix<T>, 2> centred{in_scalar<T>(x).matrix(), in_scalar<T>(y).matrix()};
    own_ = {Vector<T>::Zero(x.size()), Vector<T>::Zero(y.size())};
    for (Index k = 0; k < x.dim(); ++k) {
      const std::span u(&centred[0](0, k), to_size(x.size()));
      const std::span v(&centred[1](0, k), to_size(y.size()));
      const auto [u_mean, u_spread] = subtract_mean(u, weights[0]);
      const auto [v_mean, v_spread] = subtract_mean(v, weights[1]);
      const double gap = u_mean - v_mean;
      const double stretch =
          u_spread > 0 && v_spread > 0 ? std::sqrt(v_spread) / std::sqrt(u_spread) : 1;
      for (Index i = 0; T & value : u) {
        own_[0][i++] += (value + gap) * (value + gap);
        value *= stretch;
      }
      for (Index j = 0; T & value : v) {
        own_[1][j++] += value * (value - (2 * gap));
        value /= stretch;
      }
    }
    for (std::size_t s = 0; s < 2; ++s) {
      sides_.emplace_back(std::move(centred[s]));
      double size = 0;
      for (Index i = 0; i < own_[s].size(); ++i) size += std::abs(own_[s][i]) * weights[s][i];
      typical_ += 2 * size / weights[s].sum();
      own_[s] = in_order(s, own_[s]);
    }
  }

  /// What rounding in the cost's three terms adds to the error of a marginal.
  [[nodiscard]] double rounding(double epsilon) const {
    return std::numeric_limits<T>::epsilon() * typical_ / epsilon;
  }

  /// The soft-min of each point of side s under the other side's offsets h. The sum behind it is
  /// right to `tolerance` of itself. Nothing, if rounding would be much larger than that.
  [[nodiscard]] std::optional<Vector<T>> softmins(std::size_t s, const Vector<T>& h, double epsilon,
                                                  double tolerance) const {
    // Even one outlier's exponents must be known to well within 1, or the bounds on them fail.
    if (rounding(epsilon) > 10 * tolerance || worst_rounding(s, h, epsilon) > 0.01)
      return std::nullopt;
    const std::vector<double> logs = log_sums(s, h, epsilon, tolerance);
    Vector<T> result(own_[s].size());
    for (Index i = 0; i < result.size(); ++i)
      result[row_at(s, i)] = own_[s][i] - (epsilon * logs[to_size(i)]);
    return result;
  }

  /// For each source, the mean of the targets' `values` under its softmax, to about `tolerance` of
  /// their spread. Nothing, if rounding would be larger than that.
  [[nodiscard]] std::optional<Matrix<T>> means(const Vector<T>& h, double epsilon,
                                               const Matrix<T>& values, double tolerance) const {
    if (!all_finite(values) || worst_rounding(0, h, epsilon) > tolerance) return std::nullopt;

    const std::vector<double> totals = log_sums(0, h, epsilon, tolerance);
    Matrix<T> result(own_[0].size(), values.cols());
    Vector<T> offsets(h.size());
    for (Index c = 0; c < values.cols(); ++c) {
      // The sums take only positive terms, so a value is centre + spread (above - below).
      const double centre = values.col(c).mean();
      const double spread = (values.col(c).array() - centre).abs().mean();
      result.col(c).setConstant(centre);
      for (const double signed_spread : {spread, -spread}) {
        if (spread == 0) break;
        for (Index j = 0; j < h.size(); ++j) {
          offsets[j] =
              h[j] + (epsilon * std::log1p(std::max(0.0, (values(j, c) - centre) / signed_spread)));
        }
        const std::vector<double> logs = log_sums(0, offsets, epsilon, tolerance);
        for (Index i = 0; i < result.rows(); ++i) {
          result(row_at(0, i), c) +=
              signed_spread * std::expm1(logs[to_size(i)] - totals[to_size(i)]);
        }
      }
      const auto [least, greatest] = std::minmax_element(&values(0, c), &values(0, c) + h.size());
      for (double& mean : result.col(c)) mean = std::clamp(mean, *least, *greatest);
    }
    return result;
  }

  /// For each k, an exact draw from the softmax of source `rows[k]`, seeded by `shares[k]`.
  [[nodiscard]] Indices draw(const Indices& rows, const std::vector<double>& shares,
                             const Vector<T>& h, double epsilon) const {
    const ExponentialSum<T> sum = sum_over(1, h, epsilon);
    // In the order of the tree, neighbouring draws visit the same boxes.
    std::vector<Index> places(sides_[0].rows.size());
    for (Index i = 0; i < std::ssize(places); ++i) places[to_size(row_at(0, i))] = i;
    std::vector<std::pair<Index, Index>> order;
    for (Index k = 0; k < rows.size(); ++k) order.emplace_back(places[to_size(rows[k])], k);
    std::sort(order.begin(), order.end());

    constexpr Index step = 1024;
    Indices cols(rows.size());
    parallel_for(ceil_div(rows.size(), step), true, [&](Index task) {
      std::vector<typename ExponentialSum<T>::Term> terms;
      std::vector<double> ends;
      for (Index e = task * step; e < std::min(rows.size(), (task + 1) * step); ++e) {
        const auto [place, k] = order[to_size(e)];
        const Triple x = sides_[0].at(place, 2 / epsilon);
        if (terms.empty() || place != order[to_size(e - 1)].first) {
          sum.outline(x, terms);
          double peak = weightless;
          for (const auto& term : terms) peak = std::max(peak, term.upper);
          ends.clear();
          for (const auto& term : terms) ends.push_back(term.upper - peak);
          exp_in_place(ends.data(), std::ssize(ends));
          std::partial_sum(ends.begin(), ends.end(), ends.begin());
        }
        Random random(Key{std::bit_cast<std::uint64_t>(shares[to_size(k)])});
        Index drawn = -1;
        while (drawn < 0) {
          const auto term =
              std::upper_bound(ends.begin(), ends.end() - 1, random.uniform() * ends.back());
          drawn = sum.try_draw(terms[to_size(term - ends.begin())], x, random);
        }
        cols[k] = row_at(1, drawn);
      }
    });
    return cols;
  }

  /// The moments of the costs between points with weight, in closed form: u and v have mean 0, so
  /// the three terms of the cost are uncorrelated. `largest` is only a bound.
  [[nodiscard]] CostMoments moments(const Vector<T>& a, const Vector<T>& b) const {
    CostMoments all{.count = 1};
    std::array<std::array<Triple, axes>, 2> covariances{};
    std::array<Triple, 2> reach{};
    double variance = 0;
    for (std::size_t s = 0; s < 2; ++s) {
      const Vector<T> weights = in_order(s, s == 0 ? a : b);
      CostMoments own;
      double highest = weightless;
      for (Index i = 0; i < weights.size(); ++i) {
        if (weights[i] == 0) continue;
        own.merge({1, own_[s][i]});
        highest = std::max(highest, own_[s][i]);
        const Triple point = sides_[s].at(i);
        for (std::size_t k = 0; k < axes; ++k) {
          reach[s][k] = std::max(reach[s][k], std::abs(point[k]));
          for (std::size_t l = 0; l < axes; ++l) covariances[s][k][l] += point[k] * point[l];
        }
      }
      all = {all.count * own.count, all.mean + own.mean, 0, all.largest + highest};
      variance += own.scatter / own.count;
    }
    for (std::size_t k = 0; k < axes; ++k)
      variance += 4 * dot(covariances[0][k], covariances[1][k]) / all.count;
    all.scatter = variance * all.count;
    all.largest += 2 * dot(reach[0], reach[1]);
    return all;
  }

 private:
  /// Subtracts the mean of the values that have weight. Returns it, and their mean distance from
  /// it.
  static std::array<double, 2> subtract_mean(std::span<T> values, const Eigen::VectorXd& weights) {
    CostMoments moments;
    for (Index i = 0; const T value : values) {
      if (weights[i++] > 0) moments.merge({1, value});
    }
    double spread = 0;
    for (Index i = 0; T & value : values) {
      value -= moments.mean;
      if (weights[i++] > 0) spread += std::abs(value);
    }
    return {moments.mean, spread / moments.count};
  }

  [[nodiscard]] Index row_at(std::size_t s, Index place) const {
    return sides_[s].rows[to_size(place)];
  }

  /// The most that rounding can add to an exponent of a sum for side s.
  [[nodiscard]] double worst_rounding(std::size_t s, const Vector<T>& h, double epsilon) const {
    double largest = 0;
    for (Index j = 0; j < h.size(); ++j) {
      const double offset = h[row_at(1 - s, j)];
      if (has_partner(offset))
        largest = std::max({largest, std::abs(offset), std::abs(own_[1 - s][j])});
    }
    largest += 8 * dot(sides_[0].extent(0).half, sides_[1].extent(0).half);
    return std::numeric_limits<T>::epsilon() * largest / epsilon;
  }

  [[nodiscard]] Vector<T> in_order(std::size_t s, const Vector<T>& values) const {
    Vector<T> ordered(values.size());
    for (Index i = 0; i < values.size(); ++i) ordered[i] = values[row_at(s, i)];
    return ordered;
  }

  [[nodiscard]] ExponentialSum<T> sum_over(std::size_t s, const Vector<T>& h,
                                           double epsilon) const {
    std::vector<double> w(to_size(round_up(h.size(), tile_size)), weightless);
    for (Index j = 0; j < h.size(); ++j) {
      const double offset = h[row_at(s, j)];
      if (has_partner(offset)) w[to_size(j)] = (offset - own_[s][j]) / epsilon;
    }
    return {sides_[s], std::move(w), std::sqrt(epsilon / 2)};
  }

  [[nodiscard]] std::vector<double> log_sums(std::size_t s, const Vector<T>& h, double epsilon,
                                             double tolerance) const {
    const ExponentialSum<T> sum = sum_over(1 - s, h, epsilon);
    return LogSum<T>(sum, tolerance).at(sides_[s], 2 / epsilon);
  }

  std::vector<BoxedPoints<T>> sides_;
  std::array<Vector<T>, 2> own_;  // In the order of the trees.
  double typical_ = 0;            // The size of the terms of a cost, under the weights.
};

}  // namespace pleach::detail
