// Sinkhorn and the aligner on a GPU.
#pragma once

#include <pleach/core/key.hpp>
#include <pleach/cuda/device.hpp>
#include <pleach/cuda/geometry.hpp>
#include <pleach/cuda/plan.hpp>
#include <pleach/ot/entropic/loop.hpp>
#include <pleach/ot/pairing/align.hpp>
#include <pleach/ot/problem/costs.hpp>
#include <pleach/ot/problem/options.hpp>
#include <pleach/ot/problem/problem.hpp>

#include <string_view>
#include <type_traits>
#include <utility>

namespace pleach::detail::gpu {
template <class Device, class S, class Cost>
cuda::Plan<S, Cost, Device> solve_on(Problem<S> problem, const Cost& cost,
                                     const SinkhornOptions& options);
}  // namespace pleach::detail::gpu

namespace pleach::cuda {

/// `pleach::sinkhorn` on the current GPU, for the same batches, weights, labels and options. A cost
/// of your own is a function object whose call is marked PLEACH_HOST_DEVICE. It throws if there is
/// no GPU.
template <class Device = detail::gpu::Runtime, class X, class Y,
          detail::NotOptions<SinkhornOptions> Cost>
[[nodiscard]] auto sinkhorn(const X& x, const Y& y, const Cost& cost,
                            const SinkhornOptions& options = {}) {
  return detail::gpu::solve_on<Device>(detail::to_problem("cuda::sinkhorn", x, y), cost, options);
}

/// The same with the squared distance for the cost.
template <class Device = detail::gpu::Runtime, class X, class Y>
[[nodiscard]] auto sinkhorn(const X& x, const Y& y, const SinkhornOptions& options = {}) {
  return cuda::sinkhorn<Device>(x, y, SqEuclidean{}, options);
}

/// `pleach::align` with the solve and the draws on the current GPU. It draws jointly with
/// replacement, or for each source.
template <class Device = detail::gpu::Runtime, class X, class Y,
          detail::NotOptions<AlignOptions> Cost>
[[nodiscard]] auto align(Key key, const X& x, const Y& y, const Cost& cost,
                         const AlignOptions& options = {}) {
  constexpr std::string_view operation = "cuda::align";
  detail::check_plain_draws(operation, options, "run on a GPU");
  const auto plan =
      detail::gpu::solve_on<Device>(detail::Problem<detail::TransportScalar<X, Y>>(
                                        operation, detail::to_clouds(operation, x, y, options)),
                                    cost, detail::solver_options(options));
  return detail::gather(
      x, y, detail::draw_pairs(operation, plan.geometry(detail::Internal{}), key, options));
}

/// The same with the squared distance for the cost.
template <class Device = detail::gpu::Runtime, class X, class Y>
[[nodiscard]] auto align(Key key, const X& x, const Y& y, const AlignOptions& options = {}) {
  return cuda::align<Device>(key, x, y, SqEuclidean{}, options);
}

}  // namespace pleach::cuda

namespace pleach::detail::gpu {

/// It checks the input before it looks for the device.
template <class Device, class S, class Cost>
cuda::Plan<S, Cost, Device> solve_on(Problem<S> problem, const Cost& cost,
                                     const SinkhornOptions& options) {
  static_assert(
      Portable<Cost> && std::is_invocable_v<const Cost&, PointView<S>, PointView<S>>,
      "pleach: on a GPU, a cost is a built-in one or a trivially copyable function object "
      "that is generic in its two points, and not a cost matrix");
  check_options(problem.operation(), options);
  check_cost(problem.operation(), cost, problem.source().points, problem.target().points);
  auto weights = problem.weights(options);
  const Allowance allowance(options, weights[0].size(), weights[1].size(), problem.bytes());
  DeviceGeometry<S, Cost, Device> geometry(problem, cost);
  TransportSolution solution =
      SinkhornLoop(problem.operation(), geometry, std::move(weights), options, allowance).run();
  return {std::move(solution), std::move(problem), geometry.device(), geometry.cost(),
          options.memory_budget};
}

}  // namespace pleach::detail::gpu
