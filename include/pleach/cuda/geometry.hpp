// The geometries of a problem and a plan on a device. The loop and its vectors stay on the host.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/cuda/cost.hpp>
#include <pleach/cuda/pass.hpp>
#include <pleach/cuda/reductions.hpp>
#include <pleach/ot/entropic/geometry.hpp>
#include <pleach/ot/entropic/sampling.hpp>
#include <pleach/ot/problem/costs.hpp>
#include <pleach/ot/problem/problem.hpp>
#include <pleach/pairwise/rows.hpp>
#include <pleach/pairwise/softmin.hpp>

#include <Eigen/Core>

#include <type_traits>
#include <vector>

namespace pleach::detail::gpu {

template <class S, class Cost, class Device>
class DeviceGeometry : public OneProcess {
 public:
  /// The problem must outlive it.
  DeviceGeometry(const Problem<S>& problem, const Cost& cost)
      : problem_(problem),
        passes_(Device(problem.operation())),
        cost_(passes_.device(), problem, cost) {
    // In float, 1 - cos cancels for nearly parallel points, and the loop would not notice.
    if constexpr (std::is_same_v<Cost, Cosine>) {
      if (!in_double()) widen();
    }
  }

  [[nodiscard]] bool in_double() const { return cost_.in_double(); }
  void widen() { cost_.widen(passes_.device(), problem_); }

  /// In double, a cost that is out of range is an error.
  CostSurvey survey(const Eigen::VectorXd& a, const Eigen::VectorXd& b) {
    Eigen::VectorXd present(b.size());
    for (Index j = 0; j < b.size(); ++j) present[j] = b[j] > 0 ? 0 : -forbidden<double>;
    CostSurvey result;
    Index i = 0;
    for (const RowSurvey& row : cost_.survey(passes_, present)) {
      if (row.misfit >= 0) {
        if (in_double()) check_cost_entry(problem_.operation(), i, row.misfit, row.misfit_cost);
        result.moments.merge({1, 0, 0, largest_cost<S>});
      }
      if (a[i++] > 0) result.moments.merge(row.moments);
    }
    result.row_least = minima(Lines::rows, present, 1, 0);
    result.col_least = minima(Lines::cols, result.row_offsets(a), 1, 0);
    return result;
  }

  Eigen::VectorXd softmin_rows(const Eigen::VectorXd& h, double epsilon) {
    return minima(Lines::rows, h, epsilon, epsilon);
  }

  Eigen::VectorXd softmin_cols(const Eigen::VectorXd& h, double epsilon) {
    return minima(Lines::cols, h, epsilon, epsilon);
  }

  [[nodiscard]] const Device& device() const { return passes_.device(); }
  [[nodiscard]] const DeviceCost<Cost, S>& cost() const { return cost_; }

 private:
  /// Each line's soft-min if `smoothing` is epsilon, and its minimum if that is 0.
  Eigen::VectorXd minima(Lines lines, const Eigen::VectorXd& h, double epsilon, double smoothing) {
    const std::vector<SoftmaxSummary> summaries = cost_.softmax(passes_, lines, h, epsilon);
    Eigen::VectorXd result(std::ssize(summaries));
    for (Index i = 0; i < result.size(); ++i) {
      result[i] = -(summaries[to_size(i)].peak + (smoothing * summaries[to_size(i)].log_sum));
    }
    return result;
  }

  const Problem<S>& problem_;
  Passes<Device> passes_;
  DeviceCost<Cost, S> cost_;
};

/// The PlanGeometry of a plan on a device. It draws the pairs that the CPU does, but for rounding.
template <class Cost, class S, class Device>
struct DevicePlan : OneProcess {
  const Device& device;
  const DeviceCost<Cost, S>& cost;
  const TransportSolution& solved;

  [[nodiscard]] const TransportSolution& solution() const { return solved; }

  [[nodiscard]] Pairs complete(const Draws& draws) const {
    Passes<Device> passes(device);
    const std::vector<Index> cols =
        cost.quantiles(passes, solved.col_offsets, solved.epsilon, draws.rows, draws.shares.data());
    return {draws.rows, Eigen::Map<const Indices>(cols.data(), draws.rows.size())};
  }
};

}  // namespace pleach::detail::gpu
