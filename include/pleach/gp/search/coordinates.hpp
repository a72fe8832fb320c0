// Coordinates for hyperparameters in which every point is valid, so that the optimiser needs no
// bounds.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>
#include <pleach/gp/options.hpp>
#include <pleach/gp/search/names.hpp>
#include <pleach/tree.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace pleach::detail {

/// Maps a vector u to ravelled hyperparameters, with u = 0 at their starting values.
///
/// A number is low + h / (1 + h / (high - low)), where h goes as exp(rate u). So it stays within
/// its bounds; with none it keeps its sign, and stays if it is zero. A matrix of tasks is
/// (I + U) start (I + U)', which keeps it positive semidefinite.
class Coordinates {
 public:
  /// Frozen leaves get no coordinates.
  template <class Parameters>
  Coordinates(const Parameters& start, const GpFitOptions& options)
      : start_(ravel<double>(start)), bounds_(to_size(start_.size())) {
    Names names;
    list_terms<decltype(start.kernel)>("kernel", names.terms);
    std::vector<Part> leaves;
    const auto add = [&]<class Leaf>(const std::string& path, const Leaf& leaf) {
      Index order = 0;
      if constexpr (std::is_same_v<Leaf, Matrix<double>>) {
        if (path.ends_with(".tasks") && leaf.rows() == leaf.cols()) order = leaf.rows();
      }
      // Over c cycles, the likelihood's peak in a period is 1 / c wide: a unit step would leave it.
      const double rate = path.ends_with(".period") ? 0.01 : 1;
      const Index first = leaves.empty() ? 0 : leaves.back().first + leaves.back().size;
      leaves.push_back({first, 0, ravel_size(leaf), order, rate});
      names.paths.push_back(path);
    };
    tree_for_each_with_path(add, start);
    choose(std::move(leaves), names, options);
  }

  [[nodiscard]] Index size() const { return size_; }
  [[nodiscard]] const Vector<double>& start() const { return start_; }

  /// The nearest values that are within the bounds.
  [[nodiscard]] Vector<double> clamped(Vector<double> values) const {
    for (Index k = 0; k < values.size(); ++k) {
      if (const auto& range = bounds_[to_size(k)]) {
        values[k] = std::clamp(values[k], range->low, range->high);
      }
    }
    return values;
  }

  /// Puts u = 0 at other values. A value on a bound could not move, so it is put a little inside.
  /// The last number, the noise, also gets a floor, unless it is zero.
  void restart(const Vector<double>& start, double last_floor) {
    start_ = start;
    for (const Part& part : parts_) {
      for (Index k = part.first; k < part.first + part.size; ++k) {
        if (!bounds_[to_size(k)]) continue;
        const auto [low, high] = *bounds_[to_size(k)];
        const auto margin = [&, range = high - low](double bound) {
          return std::min(0.02 * part.rate * bound, range / 4);
        };
        start_[k] = std::clamp(start_[k], low + margin(low), high - margin(high));
      }
    }
    last_floor_ = std::min(last_floor, start_[start_.size() - 1]);
  }

  [[nodiscard]] bool is_free(Index k) const { return part_of(k) != nullptr; }

  /// The coordinate that is the logarithm of value k, or -1 if there is none.
  [[nodiscard]] Index logarithm_of(Index k) const {
    const Part* part = part_of(k);
    return part != nullptr && part->order == 0 ? part->coordinate + k - part->first : -1;
  }

  [[nodiscard]] Vector<double> values(const Vector<double>& u) const {
    Vector<double> result = start_;
    for (const Part& part : parts_) {
      for (Index e = 0; e < part.size; ++e) {
        double& value = result[part.first + e];
        if (part.order == 0) {
          value = number(part, u, e).first;
          continue;
        }
        // Computing one triangle for both keeps the matrix exactly symmetric.
        const Index i = std::min(e % part.order, e / part.order);
        const Index j = std::max(e % part.order, e / part.order);
        value = 0;
        for (Index k = 0; k < part.order; ++k) value += half(part, u, i, k) * factor(part, u, j, k);
      }
    }
    return result;
  }

  /// The gradient by u, from that by `values(u)`.
  [[nodiscard]] Vector<double> pull_back(const Vector<double>& u, const Vector<double>& g) const {
    Vector<double> result(size_);
    for (const Part& part : parts_) {
      const Index p = part.order;
      for (Index e = 0; e < part.size; ++e) {
        double& sum = result[part.coordinate + e];
        sum = p == 0 ? g[part.first + e] * number(part, u, e).second : 0;
        // (G + G') (I + U) start
        for (Index k = 0; k < p; ++k) {
          const double both = g[part.first + (e % p) + (k * p)] + g[part.first + k + (e % p * p)];
          sum += both * half(part, u, k, e / p);
        }
      }
    }
    return result;
  }

 private:
  struct Range {
    double low = 0;
    double high = std::numeric_limits<double>::max();
  };

  struct Part {
    Index first;       // Among the values.
    Index coordinate;  // Its first in u.
    Index size;
    Index order;  // Of a matrix of tasks; 0 for plain numbers.
    double rate;
  };

  [[nodiscard]] const Part* part_of(Index k) const {
    for (const Part& part : parts_) {
      if (k >= part.first && k < part.first + part.size) return &part;
    }
    return nullptr;
  }

  void choose(std::vector<Part> leaves, const Names& names, const GpFitOptions& options) {
    for (const std::string& name : options.frozen) {
      for (const std::size_t leaf : names.find("freeze", name)) leaves[leaf].size = 0;
    }
    for (const GpBound& bound : options.bounds) {
      require(!is_nan(bound.low) && !is_nan(bound.high) && bound.low >= 0 && bound.low < bound.high,
              "fit_gaussian_process: the bounds of \"{}\" need 0 <= low < high, but are {} and {}; "
              "to hold a value, list it in `frozen`",
              bound.name, bound.low, bound.high);
      for (const std::size_t leaf : names.find("bound", bound.name)) {
        narrow(leaves[leaf], bound, names.paths[leaf]);
      }
    }
    for (Part& part : leaves) {
      part.coordinate = std::exchange(size_, size_ + part.size);
      if (part.size > 0) parts_.push_back(part);
    }
    start_ = clamped(start_);
  }

  void narrow(const Part& part, const GpBound& bound, const std::string& path) {
    for (Index k = part.first; k < part.first + part.size; ++k) {
      require(part.order == 0 && start_[k] >= 0,
              "fit_gaussian_process: cannot bound {}, which is negative or a matrix of tasks",
              path);
      const Range before = bounds_[to_size(k)].value_or(Range{});
      const Range range{std::max(before.low, bound.low), std::min(before.high, bound.high)};
      require(range.low < range.high, "fit_gaussian_process: the bounds of {} leave no room", path);
      bounds_[to_size(k)] = range;
    }
  }

  /// A number, and its derivative by its coordinate.
  [[nodiscard]] std::pair<double, double> number(const Part& part, const Vector<double>& u,
                                                 Index e) const {
    const Index k = part.first + e;
    const auto [least, high] = bounds_[to_size(k)].value_or(Range{});
    const double low = std::max(least, k + 1 == start_.size() ? last_floor_ : 0);
    const double above = start_[k] - low;
    const double room = 1 - (above / (high - low));
    // Between close bounds, a slow rate would make the slope too small to see.
    const double rate = bounds_[to_size(k)] && above > 0
                            ? std::min(1.0, part.rate * start_[k] / (above * room))
                            : part.rate;
    const double h = above / room * std::exp(rate * u[part.coordinate + e]);
    const double squeeze = 1 / (1 + (h / (high - low)));
    return {low + (h * squeeze), rate * h * squeeze * squeeze};
  }

  /// (I + U)(i, j)
  static double factor(const Part& part, const Vector<double>& u, Index i, Index j) {
    return u[part.coordinate + i + (j * part.order)] + (i == j ? 1 : 0);
  }

  /// ((I + U) start)(i, j)
  [[nodiscard]] double half(const Part& part, const Vector<double>& u, Index i, Index j) const {
    double sum = 0;
    for (Index k = 0; k < part.order; ++k) {
      sum += factor(part, u, i, k) * start_[part.first + k + (j * part.order)];
    }
    return sum;
  }

  Vector<double> start_;
  std::vector<std::optional<Range>> bounds_;  // For each value.
  double last_floor_ = 0;
  std::vector<Part> parts_;
  Index size_ = 0;
};

}  // namespace pleach::detail
