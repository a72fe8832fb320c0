// The scales of a data set, found without a model. A fit takes its starts from them, and judges its
// result against them.
#pragma once

#include <pleach/core/key.hpp>
#include <pleach/core/random.hpp>
#include <pleach/core/types.hpp>
#include <pleach/gp/posterior/trend.hpp>
#include <pleach/kernel/evaluation/fold_kernel.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>
#include <vector>

namespace pleach::detail {

/// The location and the width of a column.
struct ColumnScale {
  double mean = 0;
  double deviation = 0;  ///< The standard deviation; 0 if the values differ by rounding alone.
  double spread = 0;     ///< An estimate of it from the deciles, which outliers do not move.
};

template <class T>
ColumnScale scale_of(const Matrix<T>& table, Index column, double epsilon) {
  std::vector<double> values(table.col(column).data(), table.col(column).data() + table.rows());
  if (values.empty()) return {};
  std::sort(values.begin(), values.end());
  const auto n = static_cast<double>(values.size());
  const double low = values.front();
  const double range = values.back() - low;
  if (range <= 4 * epsilon * std::abs(low)) return {low};
  double mean = 0;
  double variance = 0;
  for (const double value : values) mean += (value - low) / range / n;
  for (const double value : values) variance += std::pow(((value - low) / range) - mean, 2) / n;
  const double deviation = range * std::sqrt(variance);
  const double deciles =
      values[values.size() - 1 - (values.size() / 10)] - values[values.size() / 10];
  return {low + (range * mean), deviation, deciles > 0 ? deciles / 2.56 : deviation};
}

/// How y differs between each point and a near one.
struct Neighbours {
  double roughness = 0;  ///< Half the mean square difference: the noise, and some of the signal.
  double spacing = 1;    ///< Their median distance for each column, in spreads.
  bool alike = false;    ///< Whether they correlate by more than chance explains.
  Index column = -1;     ///< The one column in which they are near, or -1 for all.
};

/// Everything here follows the units of y and of each column of X, and ignores their origins.
/// T is double.
template <class T>
class DataSurvey {
 public:
  std::vector<ColumnScale> inputs;
  std::vector<ColumnScale> outputs;
  double variance = 0;  ///< Of y, averaged over its columns.
  double level = 0;     ///< The square of y's mean, likewise.
  Matrix<T> sample_x;   ///< Some of the rows, or all if they are few.
  Matrix<T> sample_y;
  std::vector<Index> sample_rows;
  Neighbours neighbours;  ///< In the sample: nearest in all columns, or along the smoothest.

  /// The epsilons are those of the types that x and y came in.
  DataSurvey(const Matrix<T>& x, const Matrix<T>& y, double x_epsilon, double y_epsilon, Key key)
      : rows_(x.rows()) {
    for (Index k = 0; k < x.cols(); ++k) inputs.push_back(scale_of(x, k, x_epsilon));
    for (Index j = 0; j < y.cols(); ++j) {
      const ColumnScale& scale = outputs.emplace_back(scale_of(y, j, y_epsilon));
      variance += scale.deviation * scale.deviation / static_cast<double>(y.cols());
      level += scale.mean * scale.mean / static_cast<double>(y.cols());
    }
    draw_sample(x, y, key);
    neighbours.roughness = variance;
    if (variance == 0) return;
    std::vector<Pair> repeats;
    compare(nearest_pairs(repeats), -1);
    for (Index k = 0; x.cols() > 1 && k < x.cols(); ++k) compare(adjacent_pairs(k), k);
    // Targets at one place differ by the noise alone.
    const double noise = roughness_of(repeats);
    if (noise > 1e-12 * variance) neighbours.roughness = std::min(neighbours.roughness, noise);
  }

  [[nodiscard]] Index rows() const { return rows_; }

  /// A variance too small to matter: `share` times the roughness, kept within 1e-10 to 1e-6 of y's
  /// variance. A steep linear trend inflates both of those, so the result is also at most 1e-4 of
  /// the variance that a linear fit leaves, unless that fit is exact.
  [[nodiscard]] double negligible_variance(double share) const {
    const double negligible =
        std::clamp(share * neighbours.roughness, 1e-10 * variance, 1e-6 * variance);
    if (variance == 0 || sample_x.cols() > size() / 10) return negligible;
    Matrix<T> gaps(size(), sample_x.cols());
    for (Index k = 0; k < gaps.cols(); ++k) {
      for (Index i = 0; i < size(); ++i) gaps(i, k) = gap(0, i, k);
    }
    const double left = detrended(gaps).squaredNorm() / static_cast<double>(sample_y.size());
    return left > 1e-13 ? std::min(negligible, 1e-4 * left * variance) : negligible;
  }

  /// The period of the highest peak of y's periodogram along column k, other than those at the
  /// `known` periods, or 0 if there is none. A cubic trend is removed first.
  [[nodiscard]] double strongest_period(Index k, const std::vector<double>& known) const {
    const std::vector<Index> order = sorted_by(k);
    const double first = sample_x(order.front(), k);
    const double span = sample_x(order.back(), k) - first;
    if (span <= 0) return 0;
    Matrix<T> powers(size(), 3);  // Of the time, which goes from 0 to 1.
    for (Index i = 0; i < size(); ++i) {
      const double time = (sample_x(i, k) - first) / span;
      for (Index p = 0; p < 3; ++p) powers(i, p) = std::pow(time, p + 1);
    }
    const Matrix<T> rest = detrended(powers);

    // Frequencies go in eighths of a cycle over the span, up to a cycle for every two rows.
    constexpr double eighth = 0.125;
    std::vector<double> power(to_size(4 * std::min<Index>(rows_, 20'000)));
    for (Index j = 0; j < sample_y.cols(); ++j) {
      std::vector<std::pair<double, double>> sums(power.size());
      for (Index i = 0; i < size(); ++i) {
        const double cosine = std::cos(2 * std::numbers::pi * eighth * powers(i, 0));
        const double sine = std::sin(2 * std::numbers::pi * eighth * powers(i, 0));
        double a = rest(i, j);
        double b = 0;
        for (auto& [real, imaginary] : sums) {
          real += a;
          imaginary += b;
          b = (std::exchange(a, (a * cosine) - (b * sine)) * sine) + (b * cosine);
        }
      }
      for (std::size_t f = 0; f < power.size(); ++f) {
        power[f] += (sums[f].first * sums[f].first) + (sums[f].second * sums[f].second);
      }
    }
    double best = 0;
    double period = 0;
    for (std::size_t f = 12; f < power.size(); ++f) {
      const double cycles = eighth * static_cast<double>(f);
      const auto is_close = [&](double other) { return std::abs((span / other) - cycles) < 2; };
      // On a lattice, aliases tie with the true peak, which is the first of them.
      if (power[f] <= 1.001 * best || std::any_of(known.begin(), known.end(), is_close)) continue;
      best = power[f];
      period = span / cycles;
    }
    return period;
  }

 private:
  struct Pair {
    Index first;
    Index second;
    double distance;
  };

  [[nodiscard]] Index size() const { return sample_x.rows(); }

  /// Selection sampling (Knuth's algorithm S). A regular stride could hide a period.
  void draw_sample(const Matrix<T>& x, const Matrix<T>& y, Key key) {
    const Index count =
        y.size() <= 600
            ? rows_
            : std::min(rows_,
                       std::max<Index>(100, std::clamp<Index>(y.size() / 3, 300, 1024) / y.cols()));
    sample_x.resize(count, x.cols());
    sample_y.resize(count, y.cols());
    Random random(key);
    for (Index i = 0, taken = 0; taken < count; ++i) {
      const double chance = static_cast<double>(count - taken) / static_cast<double>(rows_ - i);
      if (random.uniform() >= chance) continue;
      for (Index k = 0; k < x.cols(); ++k) sample_x(taken, k) = x(i, k);
      for (Index j = 0; j < y.cols(); ++j) sample_y(taken, j) = y(i, j);
      sample_rows.push_back(i);
      ++taken;
    }
  }

  /// The distance from point i to point j along column k, in spreads.
  [[nodiscard]] double gap(Index i, Index j, Index k) const {
    const double spread = inputs[to_size(k)].spread;
    return spread > 0 ? (sample_x(j, k) - sample_x(i, k)) / spread : 0;
  }

  /// Pairs each point with the nearest at another place. Pairs at one place go to `repeats`.
  [[nodiscard]] std::vector<Pair> nearest_pairs(std::vector<Pair>& repeats) const {
    std::vector<Pair> pairs;
    std::vector<double> squares;
    for (Index i = 0; i < size(); ++i) {
      squares.assign(to_size(size()), 0);
      for (Index k = 0; k < sample_x.cols(); ++k) {
        for (Index j = 0; j < size(); ++j) squares[to_size(j)] += gap(i, j, k) * gap(i, j, k);
      }
      Pair pair{i, i, std::numeric_limits<double>::max()};
      for (Index j = 0; j < size(); ++j) {
        // The margin keeps rounding from breaking the ties of a lattice.
        const double square = squares[to_size(j)];
        if (square > 0 && square < 0.99 * pair.distance) pair = {i, j, square};
      }
      const Index twin = std::find(squares.begin(), squares.end(), 0.0) - squares.begin();
      if (twin < i) repeats.push_back({twin, i, 0});
      pair.distance = std::sqrt(pair.distance / static_cast<double>(sample_x.cols()));
      if (pair.second != i) pairs.push_back(pair);
    }
    return pairs;
  }

  [[nodiscard]] std::vector<Index> sorted_by(Index k) const {
    std::vector<Index> order = indices_below(size());
    std::sort(order.begin(), order.end(), [&](Index i, Index j) {
      return std::pair(sample_x(i, k), i) < std::pair(sample_x(j, k), j);
    });
    return order;
  }

  /// Each point with the next along column k, unless they tie.
  [[nodiscard]] std::vector<Pair> adjacent_pairs(Index k) const {
    const std::vector<Index> order = sorted_by(k);
    std::vector<Pair> pairs;
    for (std::size_t i = 1; i < order.size(); ++i) {
      const double distance = gap(order[i - 1], order[i], k);
      if (distance > 0) pairs.push_back({order[i - 1], order[i], distance});
    }
    return pairs;
  }

  [[nodiscard]] double roughness_of(const std::vector<Pair>& pairs) const {
    const auto count = static_cast<double>(std::ssize(pairs) * sample_y.cols());
    double mean = 0;
    for (const Pair& pair : pairs) {
      for (Index j = 0; j < sample_y.cols(); ++j) {
        mean += std::pow(sample_y(pair.first, j) - sample_y(pair.second, j), 2) / (2 * count);
      }
    }
    return mean;
  }

  /// Sets `neighbours` from these pairs. Pairs that are adjacent along one `column` replace the
  /// earlier ones only if y is clearly smoother across them.
  void compare(const std::vector<Pair>& pairs, Index column) {
    if (2 * std::ssize(pairs) < size()) return;
    const auto count = static_cast<double>(std::ssize(pairs) * sample_y.cols());
    const double roughness = roughness_of(pairs);
    double covariance = 0;
    std::vector<double> distances;
    for (const auto& [first, second, distance] : pairs) {
      distances.push_back(distance);
      for (Index j = 0; j < sample_y.cols(); ++j) {
        const double a = sample_y(first, j) - outputs[to_size(j)].mean;
        const double b = sample_y(second, j) - outputs[to_size(j)].mean;
        covariance += a * b / count;
      }
    }
    const bool alike = covariance * std::sqrt(static_cast<double>(pairs.size())) > 4 * variance;
    if (column >= 0 && (!alike || roughness > 0.8 * neighbours.roughness)) return;
    std::sort(distances.begin(), distances.end());
    neighbours = {std::clamp(roughness, 1e-12 * variance, variance),
                  distances[distances.size() / 2], alike, column};
  }

  /// The standardised sample of y, less its least-squares fit by a level and the `terms`.
  [[nodiscard]] Matrix<T> detrended(const Matrix<T>& terms) const {
    Matrix<T> y(size(), sample_y.cols());
    for (Index j = 0; j < y.cols(); ++j) {
      for (Index i = 0; i < size(); ++i) {
        y(i, j) = (sample_y(i, j) - outputs[to_size(j)].mean) / std::sqrt(variance);
      }
    }
    TrendBasis<T>(Trend::linear, terms, 1e-11).remove_from(y);
    return y;
  }

  Index rows_;
};

}  // namespace pleach::detail
