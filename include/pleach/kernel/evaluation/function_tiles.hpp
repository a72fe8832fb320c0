// Tiles of a kernel that is a plain function of two points, and so is called once for each pair.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/types.hpp>
#include <pleach/kernel/evaluation/inputs.hpp>
#include <pleach/kernel/evaluation/measures.hpp>
#include <pleach/kernel/evaluation/tiles.hpp>
#include <pleach/kernel/functions/algebra.hpp>
#include <pleach/pairwise.hpp>
#include <pleach/tree.hpp>
#include <pleach/tree/functions.hpp>

#include <Eigen/Core>

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <vector>

namespace pleach::detail {

/// The relative step of a central difference. The cube root of a double's epsilon balances
/// truncation against rounding.
inline constexpr double difference_step = 6e-6;

/// The derivative of a function kernel by one hyperparameter, as a central difference.
template <class K>
struct ParameterSlope {
  K up;
  K down;
  double step;

  double operator()(const Vector<double>& x, const Vector<double>& y) const {
    return (static_cast<double>(up(x, y)) - static_cast<double>(down(x, y))) / (2 * step);
  }
};

/// The derivatives of a function kernel by each of its ravelled hyperparameters.
template <class K>
std::vector<ParameterSlope<K>> parameter_slopes(const K& kernel) {
  std::vector<ParameterSlope<K>> slopes;
  const auto flat = ravel<double>(kernel);
  for (Index p = 0; p < flat.size(); ++p) {
    const double step = difference_step * (flat[p] == 0 ? 1 : std::abs(flat[p]));
    auto up = flat;
    auto down = flat;
    up[p] += step;
    down[p] -= step;
    slopes.push_back({unravel(kernel, up), unravel(kernel, down), step});
  }
  return slopes;
}

template <FunctionKernel K, class S>
class Tiles<K, S> {
  static_assert(std::is_same_v<ScalarTakenBy<K, double>, double>,
                "pleach: a function that is a kernel takes its points in double, as "
                "Eigen::VectorXd, even if they are stored in float");
  using Wide = Deferred<double, S>;
  using Pairs = FunctionPairs<K, S, Wide>;

 public:
  Tiles(const K& kernel, const Inputs<S>& inputs)
      : pairs_{kernel, inputs.x, inputs.y, inputs.swapped, inputs.symmetric} {
    require(takes_points<K>(inputs.dim()),
            "kernel_matrix: points of {} columns do not fit the type of the kernel's parameters",
            inputs.dim());
  }

  [[nodiscard]] double entry_cost() const { return pairs_.entry_cost(); }
  [[nodiscard]] S at(Index i, Index j) const { return pairs_.at(i, j); }
  void fill(Tile<S>& tile) const { pairs_.fill(tile); }

  /// Central differences, in double, by each hyperparameter and each coordinate in turn.
  class Adjoint {
   public:
    Adjoint(const Tiles& tiles, DerivativeParts parts)
        : pairs_(&tiles.pairs_),
          parts_(parts),
          rows_(parts.x1 ? pairs_->rows() : 0, pairs_->x.dim()),
          cols_(parts.x2 ? pairs_->cols() : 0, pairs_->x.dim()) {
      // The kernel's lengthscale is unknown. It is taken to be 1 unless a column rules that out.
      for (Index k = 0; k < pairs_->x.dim(); ++k) {
        const auto [low, high] = Inputs<S>{pairs_->x, pairs_->y}.range(k);
        const double extent = std::max(-low, high);
        lengths_.push_back(extent > 0 ? std::clamp(1.0, 1e-5 * (high - low), 100 * extent) : 1);
      }
      sums_.setZero(ravel_size(pairs_->f) + 1, tile_count(pairs_->rows()));
      if (parts.kernel) slopes_ = parameter_slopes(pairs_->f);
    }

    void add(const Tile<S>& W) {
      const auto add_pair = [&](Index i, Index j, Vector<Wide>& x, Vector<Wide>& y) {
        const Vector<Wide>& a = pairs_->swapped ? y : x;
        const Vector<Wide>& b = pairs_->swapped ? x : y;
        const auto term = [&](const auto& f) { return W(i, j) * static_cast<double>(f(a, b)); };
        const auto value = [&] { return term(pairs_->f); };
        double* sum = sums_.col(W.row / tile_size).data();
        *sum += value();
        for (const ParameterSlope<K>& by_parameter : slopes_) *++sum += term(by_parameter);
        for (Index k = 0; k < x.size(); ++k) {
          if (parts_.x1) rows_.panel(W.row, k)[i] += slope(x[k], lengths_[to_size(k)], value);
          if (parts_.x2) cols_.panel(W.col, k)[j] += slope(y[k], lengths_[to_size(k)], value);
        }
      };
      for_each_pair<Wide>(W, pairs_->x, pairs_->y, add_pair);
    }

    [[nodiscard]] double total() const { return sums_.row(0).sum(); }

    K finish(double factor, PointDerivatives& out) const {
      add_scaled(out.x, rows_, [&](Index /*k*/) { return factor; });
      add_scaled(out.y, cols_, [&](Index /*k*/) { return factor; });
      return unravel(pairs_->f, factor * sums_.bottomRows(sums_.rows() - 1).rowwise().sum());
    }

   private:
    /// The slope of f() as `coordinate` moves. The step grows with the cube root of the
    /// coordinate, since rounding grows with its size and the kernel's curvature does not.
    template <class F>
    static double slope(double& coordinate, double length, const F& f) {
      const double at = coordinate;
      const double step =
          difference_step * length * std::cbrt(std::max(1.0, std::abs(at) / length));
      coordinate = at + step;
      const double up = f();
      coordinate = at - step;
      const double down = f();
      coordinate = at;
      return (up - down) / (2 * step);
    }

    const Pairs* pairs_;
    DerivativeParts parts_;
    Sums rows_;
    Sums cols_;
    std::vector<double> lengths_;
    std::vector<ParameterSlope<K>> slopes_;
    Matrix<Wide> sums_;  // The total, then each hyperparameter, for each panel of rows.
  };

 private:
  Pairs pairs_;
};

}  // namespace pleach::detail
