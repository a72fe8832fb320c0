// A transport cost whose points stay on a device, and the passes that are made over it.
#pragma once

#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>
#include <pleach/cuda/device.hpp>
#include <pleach/cuda/jobs.hpp>
#include <pleach/cuda/pass.hpp>
#include <pleach/cuda/reductions.hpp>
#include <pleach/ot/problem/costs.hpp>
#include <pleach/ot/problem/problem.hpp>
#include <pleach/pairwise/softmin.hpp>
#include <pleach/pairwise/strips.hpp>
#include <pleach/tree/meta.hpp>

#include <Eigen/Core>

#include <cmath>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

namespace pleach::detail::gpu {

/// A cost as the `pair` of a pass. The last coordinate of each point is its class.
template <class Cost, class W>
struct CostPair {
  Cost cost;
  bool transposed;  ///< Whether the rows are the targets.

  PLEACH_DEVICE W operator()(const PointView<W>& row, const PointView<W>& col) const {
    const int dim = row.dim - 1;
    const W value = between({row.data, row.stride, dim}, {col.data, col.stride, dim});
    return row[dim] == col[dim] ? value : W{forbidden<W>};
  }

 private:
  [[nodiscard]] PLEACH_DEVICE W between(const PointView<W>& row, const PointView<W>& col) const {
    if constexpr (List<SqEuclidean, Euclidean, PNorm, Cosine, NegDotProduct>::contains<Cost>) {
      return cost(row, col);  // These are symmetric, and forbid no pair.
    } else {
      const auto value = static_cast<W>(transposed ? cost(col, row) : cost(row, col));
      return !is_nan(value) && value >= static_cast<W>(forbidden_cost) ? W{forbidden<W>} : value;
    }
  }
};

/// Whether a pass reduces each row or each column.
enum class Lines : std::uint8_t { rows, cols };

/// Both sides of a problem in the scalar W. Without labels, all points are of class 0.
template <class W>
struct Sides {
  DevicePoints<W> x;
  DevicePoints<W> y;

  template <class Device, class S>
  Sides(const Device& device, const Problem<S>& problem)
      : x(device, table(problem.source().points, problem.classes(), &Classes::source)),
        y(device, table(problem.target().points, problem.classes(), &Classes::target)) {}

 private:
  template <class S>
  static Matrix<W> table(const Points<S>& points, const std::optional<Classes>& classes,
                         Indices Classes::* side) {
    Matrix<W> result(points.size(), points.dim() + 1);
    for (Index i = 0; i < points.size(); ++i) {
      for (Index k = 0; k < points.dim(); ++k) result(i, k) = points(i, k);
      result(i, points.dim()) = static_cast<W>(classes ? ((*classes).*side)[i] : 0);
    }
    return result;
  }
};

/// The cost of a problem, in S until it is widened. Copies share its points.
template <class Cost, class S>
class DeviceCost {
 public:
  template <class Device>
  DeviceCost(const Device& device, const Problem<S>& problem, const Cost& cost)
      : cost_(cost), sides_(Sides<S>(device, problem)) {}

  [[nodiscard]] bool in_double() const { return std::holds_alternative<Sides<double>>(sides_); }

  template <class Device>
  void widen(const Device& device, const Problem<S>& problem) {
    sides_ = Sides<double>(device, problem);
  }

  [[nodiscard]] const Cost& function() const { return cost_; }

  /// The softmax of each row under the columns' offsets h, or of each column under the rows'.
  template <class Device>
  std::vector<SoftmaxSummary> softmax(Passes<Device>& passes, Lines lines, const Eigen::VectorXd& h,
                                      double epsilon) const {
    const bool swap = lines == Lines::cols;
    return visit([&]<class W>(const Sides<W>& sides) {
      return passes.reduce(CostPair<Cost, W>{cost_, swap}, swap ? sides.y : sides.x,
                           swap ? sides.x : sides.y, padded_offsets<W>(h, h.size()),
                           Softmax<W>{static_cast<W>(1 / epsilon)});
    });
  }

  /// The moments of each row's costs, over the columns whose offset h is 0.
  template <class Device>
  std::vector<RowSurvey> survey(Passes<Device>& passes, const Eigen::VectorXd& h) const {
    return visit([&]<class W>(const Sides<W>& sides) {
      return passes.reduce(CostPair<Cost, W>{cost_, false}, sides.x, sides.y,
                           padded_offsets<W>(h, h.size()),
                           SurveyCosts<W>{static_cast<W>(largest_cost<W>)});
    });
  }

  /// For each k, the column at `shares[k]`, in [0, 1), of the softmax of row `rows[k]`.
  template <class Device>
  std::vector<Index> quantiles(Passes<Device>& passes, const Eigen::VectorXd& h, double epsilon,
                               const Indices& rows, const double* shares) const {
    const std::vector<SoftmaxSummary> summaries = softmax(passes, Lines::rows, h, epsilon);
    return visit([&]<class W>(const Sides<W>& sides) {
      std::vector<typename Draw<W>::Goal> goals;
      for (Index k = 0; k < rows.size(); ++k) {
        const SoftmaxSummary& row = summaries[to_size(rows[k])];
        goals.push_back({shares[k] * std::exp(row.log_sum), static_cast<W>(row.peak)});
      }
      Buffer buffer;
      const Draw<W> draw{static_cast<W>(1 / epsilon), buffer.assign(passes.device(), goals)};
      return passes.reduce(CostPair<Cost, W>{cost_, false}, sides.x, sides.y,
                           padded_offsets<W>(h, h.size()), draw, &rows);
    });
  }

 private:
  template <class F>
  auto visit(const F& f) const {
    return std::visit(f, sides_);
  }

  Cost cost_;
  Refinable<Sides, S> sides_;
};

}  // namespace pleach::detail::gpu
