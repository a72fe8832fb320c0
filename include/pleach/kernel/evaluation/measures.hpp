// The measures of a pair of points that a kernel's profile is applied to.
//
// A measure t(x, y) fills tiles and gives single entries. Its Adjoint takes tiles of weights G and
// accumulates the derivatives of sum_ij G_ij t(x_i, y_j), writing only to the tile's rows and
// columns; `finish` adds them to the points' derivatives and returns those by the measure's own
// hyperparameters.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/kernel/evaluation/inputs.hpp>
#include <pleach/kernel/functions/kernels.hpp>
#include <pleach/kernel/functions/lengthscale.hpp>
#include <pleach/pairwise.hpp>
#include <pleach/scalar.hpp>

#include <Eigen/Core>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace pleach::detail {

/// With D = x_ik - y_jk, for each coordinate k: if `ByPoints`, adds sum_j G D to `rows` and
/// sum_i G D to `cols`; if `ByLengths`, adds sum_ij G D^2 to squares[k]. G must be zero past its
/// last column.
template <bool ByPoints, bool ByLengths, class S>
void add_moments(const Tile<S>& G, const Points<S>& x, const Points<S>& y, Sums& rows, Sums& cols,
                 double* squares) {
  with_simd<S>([&, g = G.column(0), count = G.cols]<class P>() {
    // NOLINTBEGIN(*-avoid-c-arrays): indexed by Index.
    constexpr Index packs = std::min<Index>(8, tile_size / P::size);
    for (Index k = 0; k < x.dim(); ++k) {
      const S* const ys = y.panel(G.col, k);
      P square[4] = {};
      for (Index i = 0; i < tile_size; i += packs * P::size) {
        const S* const xs = x.panel(G.row, k) + i;
        P row[packs] = {};
        for (Index first = 0; first < count; first += P::size) {
          P column[P::size];
          for (Index j = first; j < first + P::size; ++j) {
            P sum = 0;
            PLEACH_UNROLL
            for (Index p = 0; p < packs; ++p) {
              const P difference = P::load(xs + (p * P::size)) - ys[j];
              const P weight = P::load(g + (j * tile_size) + i + (p * P::size));
              const P term = weight * difference;
              if constexpr (ByLengths) square[p % 4] = fma(term, difference, square[p % 4]);
              row[p] = fma(weight, difference, row[p]);
              sum = p == 0 ? term : sum + term;
            }
            column[j - first] = sum;
          }
          if constexpr (ByPoints) {
            add_to_sums(cols.panel(G.col, k) + first,
                        lane_totals<P>(0, [&](Index j) { return column[j]; }));
          }
        }
        if constexpr (ByPoints) {
          PLEACH_UNROLL
          for (Index p = 0; p < packs; ++p) {
            add_to_sums(rows.panel(G.row, k) + i + (p * P::size), row[p]);
          }
        }
      }
      if constexpr (ByLengths) {
        squares[k] += static_cast<double>(sum_lanes(square[0] + square[1] + square[2] + square[3]));
      }
    }
    // NOLINTEND(*-avoid-c-arrays)
  });
}

/// out(i, k) += factor(k) sums(i, k), for each row that `out` has.
template <class Factor>
void add_scaled(Eigen::MatrixXd& out, const Sums& sums, const Factor& factor) {
  for (Index k = 0; k < out.cols(); ++k) {
    const double scale = factor(k);
    for (Index i = 0; i < out.rows(); ++i) out(i, k) += scale * sums(i, k);
  }
}

/// r^2 = sum_k ((x_k - y_k) / l_k)^2.
///
/// The derivatives square x_k - y_k before they divide by l_k. So a column whose length is far from
/// 1 is held in a unit near that length: a power of two, which changes no digit.
template <class S>
class DistanceMeasure {
 public:
  /// Every derivative of r^2 is 0 where r^2 is, so a profile's infinite slope there is dropped.
  static constexpr bool flat_at_zero = true;

  DistanceMeasure(const Lengthscale& lengths, const Inputs<S>& inputs)
      : units_(units_for(lengths, inputs)),
        lengths_(in_units(lengths)),
        distances_(distances(lengths == lengths_ ? inputs : in_units(inputs))) {}

  [[nodiscard]] double entry_cost() const { return distances_.entry_cost(); }
  void fill(Tile<S>& tile) const { distances_.fill(tile); }

  [[nodiscard]] S at(Index i, Index j) const {
    double sum = 0;
    for (Index k = 0; k < distances_.x().dim(); ++k) {
      const double step =
          (double{distances_.x()(i, k)} - distances_.y()(j, k)) / lengths_.of_column(k);
      sum += step * step;
    }
    return static_cast<S>(std::min<double>(sum, SquaredDistances<S>::ceiling));
  }

  class Adjoint {
   public:
    Adjoint(const DistanceMeasure& measure, DerivativeParts parts)
        : units_(measure.units_),
          lengths_(measure.lengths_),
          x_(measure.distances_.x()),
          y_(measure.distances_.y()),
          by_points_(parts.x1 || parts.x2),
          rows_(by_points_ ? x_.size() : 0, x_.dim()),
          cols_(by_points_ ? y_.size() : 0, x_.dim()),
          squares_(Eigen::MatrixXd::Zero(x_.dim(), tile_count(x_.size()))) {}

    void add(const Tile<S>& G) {
      double* const squares = squares_.col(G.row / tile_size).data();
      const bool by_lengths = lengths_.size() > 1;
      if (by_points_ && by_lengths) {
        add_moments<true, true>(G, x_, y_, rows_, cols_, squares);
      } else if (by_points_) {
        add_moments<true, false>(G, x_, y_, rows_, cols_, squares);
      } else if (by_lengths) {
        add_moments<false, true>(G, x_, y_, rows_, cols_, squares);
      }
    }

    /// `weighted` is sum G r^2, which is all that a single lengthscale needs.
    Eigen::VectorXd finish(double factor, double weighted, PointDerivatives& out) const {
      const auto slope = [&](Index k) { return 2 * factor / std::pow(lengths_.of_column(k), 2); };
      add_scaled(out.x, rows_, [&](Index k) { return slope(k) / units_.of_column(k); });
      add_scaled(out.y, cols_, [&](Index k) { return -slope(k) / units_.of_column(k); });
      Eigen::VectorXd by_lengths(lengths_.size());
      for (Index k = 0; k < lengths_.size(); ++k) {
        const double sum =
            lengths_.size() == 1 ? 2 * factor * weighted : slope(k) * squares_.row(k).sum();
        by_lengths[k] = -sum / (lengths_[k] * units_[k]);
      }
      return by_lengths;
    }

   private:
    Lengthscale units_;
    Lengthscale lengths_;
    Points<S> x_;
    Points<S> y_;
    bool by_points_;
    Sums rows_;
    Sums cols_;
    Deferred<Eigen::MatrixXd, S> squares_;  // A column for each panel of rows.
  };

 private:
  /// A unit for each length, but none so small that a coordinate would overflow in it.
  static Lengthscale units_for(Lengthscale lengths, const Inputs<S>& inputs) {
    check_lengths("lengthscale", lengths, inputs.dim());
    for (Index k = 0; k < lengths.size(); ++k) {
      if (std::abs(std::ilogb(lengths[k])) <= 16) {
        lengths[k] = 1;
        continue;
      }
      const double extent =
          lengths.size() == 1 ? std::max(inputs.x.extent(), inputs.y.extent()) : inputs.extent(k);
      const double least = extent / (std::numeric_limits<S>::max() / 16);
      lengths[k] = std::ldexp(1.0, std::ilogb(std::max(lengths[k], least)));
    }
    return lengths;
  }

  [[nodiscard]] Lengthscale in_units(Lengthscale lengths) const {
    for (Index k = 0; k < lengths.size(); ++k) lengths[k] /= units_[k];
    return lengths;
  }

  [[nodiscard]] Inputs<S> in_units(const Inputs<S>& inputs) const {
    return inputs.transform([&](const Points<S>& points) {
      return Points<S>(points.size(), points.dim(),
                       [&](Index i, Index k) { return points(i, k) / units_.of_column(k); });
    });
  }

  [[nodiscard]] SquaredDistances<S> distances(const Inputs<S>& inputs) const {
    return {inputs.x, inputs.y, inverses(lengths_)};
  }

  Lengthscale units_;
  Lengthscale lengths_;  // In those units, as the points of distances_ are.
  SquaredDistances<S> distances_;
};

/// 4 sum_k sin^2(pi (x_k - y_k) / p_k) / l_k^2, which is the scaled squared distance between the
/// points wound onto circles. The angles are taken once a point and in double, so no pair costs a
/// sine, and a float phase does not drift with the distance.
template <class S>
class CircleMeasure {
 public:
  static constexpr bool flat_at_zero = true;

  CircleMeasure(const Periodic& kernel, const Inputs<S>& inputs)
      : kernel_(checked(kernel, inputs.dim())),
        inputs_(inputs),
        chords_(paired(kernel.lengthscale), inputs.transform([&](const Points<S>& points) {
          return Points<S>(points.size(), 2 * points.dim(), [&](Index i, Index k) {
            const double angle = angle_of(points, i, k / 2);
            return k % 2 == 0 ? std::cos(angle) : std::sin(angle);
          });
        })) {}

  [[nodiscard]] double entry_cost() const { return chords_.entry_cost(); }
  void fill(Tile<S>& tile) const { chords_.fill(tile); }
  [[nodiscard]] S at(Index i, Index j) const { return chords_.at(i, j); }

  class Adjoint {
   public:
    // The period moves the wound points, so their derivatives are always needed.
    Adjoint(const CircleMeasure& measure, DerivativeParts /*parts*/)
        : measure_(&measure), chords_(measure.chords_, {}) {}

    void add(const Tile<S>& G) { chords_.add(G); }

    Eigen::VectorXd finish(double factor, double weighted, PointDerivatives& out) const {
      const auto& [x, y, symmetric, swapped] = measure_->inputs_;
      PointDerivatives wound{Eigen::MatrixXd::Zero(x.size(), 2 * x.dim()),
                             Eigen::MatrixXd::Zero(y.size(), 2 * x.dim())};
      const Eigen::VectorXd by_pairs = chords_.finish(factor, weighted, wound);
      const Index lengths = measure_->kernel_.lengthscale.size();
      Eigen::VectorXd result = Eigen::VectorXd::Zero(lengths + measure_->kernel_.period.size());
      for (Index k = 0; k < by_pairs.size(); ++k) result[k / 2] += by_pairs[k];
      unwind(x, wound.x, out.x, result.data() + lengths);
      unwind(y, wound.y, out.y, result.data() + lengths);
      return result;
    }

   private:
    /// The chain rule through angle = 2 pi (x - origin) / p. Any origin gives the same kernel, and
    /// one among the points keeps the sum for the period from cancelling.
    void unwind(const Points<S>& points, const Eigen::MatrixXd& by_wound, Eigen::MatrixXd& out,
                double* by_periods) const {
      if (measure_->inputs_.x.size() == 0) return;
      const Lengthscale& periods = measure_->kernel_.period;
      for (Index k = 0; k < points.dim(); ++k) {
        const double period = periods.of_column(k);
        const double origin = measure_->inputs_.x(measure_->inputs_.x.size() / 2, k);
        for (Index i = 0; i < points.size(); ++i) {
          const double angle = measure_->angle_of(points, i, k);
          const double by_angle =
              (by_wound(i, (2 * k) + 1) * std::cos(angle)) - (by_wound(i, 2 * k) * std::sin(angle));
          const double by_point = by_angle * 2 * std::numbers::pi / period;
          if (out.rows() > 0) out(i, k) += by_point;
          by_periods[periods.size() == 1 ? 0 : k] -= by_point * (points(i, k) - origin) / period;
        }
      }
    }

    const CircleMeasure* measure_;
    typename DistanceMeasure<S>::Adjoint chords_;
  };

 private:
  static Periodic checked(const Periodic& kernel, Index dim) {
    check_lengths("lengthscale", kernel.lengthscale, dim);
    check_lengths("period", kernel.period, dim);
    return kernel;
  }

  /// Each length twice: for its column's cosine and sine.
  static Lengthscale paired(const Lengthscale& lengths) {
    if (lengths.size() == 1) return lengths;
    Eigen::VectorXd pairs(2 * lengths.size());
    for (Index k = 0; k < pairs.size(); ++k) pairs[k] = lengths[k / 2];
    return pairs;
  }

  [[nodiscard]] double angle_of(const Points<S>& points, Index i, Index k) const {
    const double period = kernel_.period.of_column(k);
    return 2 * std::numbers::pi * std::remainder(double{points(i, k)}, period) / period;
  }

  Periodic kernel_;
  Inputs<S> inputs_;
  DistanceMeasure<S> chords_;
};

/// x . y. A kernel that ignores the points takes it over no columns.
template <class S>
class DotMeasure {
 public:
  static constexpr bool flat_at_zero = false;

  explicit DotMeasure(const Inputs<S>& inputs) : dots_{inputs.x, inputs.y} {}

  [[nodiscard]] double entry_cost() const { return dots_.entry_cost(); }
  void fill(Tile<S>& tile) const { dots_.fill(tile); }

  [[nodiscard]] S at(Index i, Index j) const {
    double sum = 0;
    for (Index k = 0; k < dots_.x.dim(); ++k) sum += double{dots_.x(i, k)} * dots_.y(j, k);
    return static_cast<S>(sum);
  }

  class Adjoint {
   public:
    Adjoint(const DotMeasure& measure, DerivativeParts parts)
        : dots_(measure.dots_),
          parts_(parts),
          rows_(parts.x1 ? dots_.rows() : 0, dots_.x.dim()),
          cols_(parts.x2 ? dots_.cols() : 0, dots_.x.dim()) {}

    // G is zero where x is padding.
    void add(const Tile<S>& G) {
      if (parts_.x1) add_product(rows_, G, dots_.y);
      if (parts_.x2) add_transposed_product(cols_, G, dots_.x);
    }

    Eigen::VectorXd finish(double factor, double /*weighted*/, PointDerivatives& out) const {
      if (dots_.x.dim() == 0) return {};
      add_scaled(out.x, rows_, [&](Index /*k*/) { return factor; });
      add_scaled(out.y, cols_, [&](Index /*k*/) { return factor; });
      return {};
    }

   private:
    DotProducts<S> dots_;
    DerivativeParts parts_;
    Sums rows_;
    Sums cols_;
  };

 private:
  DotProducts<S> dots_;
};

/// The measure that a kernel's profile takes.
template <class K, class S>
auto measure_for(const K& kernel, const Inputs<S>& inputs) {
  if constexpr (std::is_same_v<K, Periodic>) {
    return CircleMeasure<S>(kernel, inputs);
  } else if constexpr (std::is_same_v<K, Constant>) {
    return DotMeasure<S>(inputs.transform(
        [](const Points<S>& points) { return Points<S>(Matrix<S>(points.size(), 0)); }));
  } else if constexpr (std::is_same_v<K, Linear> || std::is_same_v<K, Polynomial>) {
    return DotMeasure<S>(inputs);
  } else {
    return DistanceMeasure<S>(kernel.lengthscale, inputs);
  }
}

}  // namespace pleach::detail
