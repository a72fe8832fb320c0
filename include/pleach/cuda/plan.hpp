// A transport plan whose points are on a GPU.
#pragma once

#include <pleach/core/key.hpp>
#include <pleach/core/types.hpp>
#include <pleach/cuda/cost.hpp>
#include <pleach/cuda/device.hpp>
#include <pleach/cuda/geometry.hpp>
#include <pleach/cuda/pass.hpp>
#include <pleach/ot/entropic/plan.hpp>
#include <pleach/ot/entropic/sampling.hpp>
#include <pleach/ot/problem/problem.hpp>

#include <cstddef>
#include <optional>
#include <utility>

namespace pleach::cuda {

/// What `cuda::sinkhorn` returns. It has the status, the potentials, the marginals and the
/// objective of a `pleach::Plan`, and keeps its points on the GPU for the members below.
template <class S, class Cost, class Device = detail::gpu::Runtime>
class Plan : public detail::PlanSummary {
 public:
  /// float or double, as the points are.
  using Scalar = S;

  /// Plans come from `cuda::sinkhorn`.
  Plan(detail::TransportSolution solved, detail::Problem<S> problem, const Device& device,
       const detail::gpu::DeviceCost<Cost, S>& cost, std::size_t memory_budget)
      : PlanSummary(std::move(solved)),
        problem_(std::move(problem)),
        device_(device),
        cost_(cost),
        memory_budget_(memory_budget) {}

  /// <P, C>.
  [[nodiscard]] double primal_cost() const {
    const detail::TransportSolution& solved = solution(detail::Internal{});
    detail::gpu::Passes<Device> passes(device_);
    const auto summaries =
        cost_.softmax(passes, detail::gpu::Lines::rows, solved.col_offsets, solved.epsilon);
    double sum = 0;
    for (Index i = 0; i < rows(); ++i) {
      sum += solved.row_mass[i] * summaries[detail::to_size(i)].mean_cost;
    }
    return sum / cost_scale();
  }

  /// `count` independent draws of a cell, in proportion to P.
  [[nodiscard]] Pairs sample(Key key, Index count) const {
    return detail::draw_joint("cuda::Plan::sample", geometry(detail::Internal{}), key, count);
  }

  /// As `pleach::Plan::sample_per_source`.
  [[nodiscard]] Pairs sample_per_source(Key key, std::optional<Index> count = {}) const {
    return detail::draw_per_source("cuda::Plan::sample_per_source", geometry(detail::Internal{}),
                                   key, count);
  }

  /// The same plan on the CPU, for `dense`, `apply`, `top_k` and the rest. Nothing is solved again.
  [[nodiscard]] pleach::Plan<S> to_host() const {
    return detail::plan_of(problem_, problem_.checked(cost_.function()),
                           solution(detail::Internal{}), memory_budget_);
  }

  /// For the library's own use.
  [[nodiscard]] detail::gpu::DevicePlan<Cost, S, Device> geometry(detail::Internal tag) const {
    return {{}, device_, cost_, solution(tag)};
  }

 private:
  detail::Problem<S> problem_;
  Device device_;
  detail::gpu::DeviceCost<Cost, S> cost_;
  std::size_t memory_budget_;
};

}  // namespace pleach::cuda
