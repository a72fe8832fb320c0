// Entropic optimal transport between two sets of points.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/ot/entropic/local_geometry.hpp>
#include <pleach/ot/entropic/loop.hpp>
#include <pleach/ot/entropic/plan.hpp>
#include <pleach/ot/problem/costs.hpp>
#include <pleach/ot/problem/measure.hpp>
#include <pleach/ot/problem/options.hpp>
#include <pleach/ot/problem/problem.hpp>

#include <utility>

namespace pleach {
namespace detail {
template <class S>
Plan<S> solve_transport(const Problem<S>& problem, const ErasedCost<S>& cost,
                        const SinkhornOptions& options, const Hints& hints = {});
}  // namespace detail

/// The plan P that minimises <P, C> + epsilon KL(P | a b') and has the marginals a and b.
///
/// x and y are batches with a point in each row, or the results of `weighted` or `labelled`.
/// `cost` is a built-in cost, a `cost_matrix`, or a function of two points, which may be called
/// from several threads. Not converging is no error: ask the plan.
template <class X, class Y, detail::NotOptions<SinkhornOptions> Cost>
  requires(!detail::is_cost_matrix<X>)
[[nodiscard]] auto sinkhorn(const X& x, const Y& y, const Cost& cost,
                            const SinkhornOptions& options = {}) {
  const auto problem = detail::to_problem("sinkhorn", x, y);
  return detail::solve_transport(problem, problem.checked(cost), options);
}

/// The same with the squared distance for the cost.
template <class X, class Y>
  requires(!detail::is_cost_matrix<X>)
[[nodiscard]] auto sinkhorn(const X& x, const Y& y, const SinkhornOptions& options = {}) {
  return sinkhorn(x, y, SqEuclidean{}, options);
}

/// The same for a cost that is given, with uniform weights.
template <class S>
[[nodiscard]] Plan<S> sinkhorn(const CostMatrix<S>& cost, const SinkhornOptions& options = {}) {
  const auto problem = detail::matrix_problem("sinkhorn", cost);
  return detail::solve_transport(problem, problem.checked(cost), options);
}

/// The same with the weights a of the rows and b of the columns.
template <class S, class A, class B>
[[nodiscard]] Plan<S> sinkhorn(const CostMatrix<S>& cost, const A& a, const B& b,
                               const SinkhornOptions& options = {}) {
  const auto problem =
      detail::matrix_problem("sinkhorn", cost, detail::to_weights(a), detail::to_weights(b));
  return detail::solve_transport(problem, problem.checked(cost), options);
}

namespace detail {

/// All of a solve that depends on the scalar alone.
template <class S>
Plan<S> solve_transport(const Problem<S>& problem, const ErasedCost<S>& cost,
                        const SinkhornOptions& options, const Hints& hints) {
  check_options(problem.operation(), options);
  auto weights = problem.weights(options);
  const Allowance allowance(options, weights[0].size(), weights[1].size(),
                            hints.taken + problem.bytes());
  LocalGeometry<S> geometry(problem, cost, allowance);
  // Fast sums know only a bound on the largest cost.
  if (options.scale_cost != CostScale::max) {
    geometry.consider_fast_sums(weights, hints.aim.value_or(options.threshold));
  }
  TransportSolution solution =
      SinkhornLoop(problem.operation(), geometry, std::move(weights), options, allowance, hints)
          .run();
  solution.fast_sums = geometry.fast_sums();
  return {std::move(solution), geometry.rows(), problem, cost, options.memory_budget};
}

#ifdef PLEACH_COMPILED
PLEACH_EXTERN template Plan<float> solve_transport(const Problem<float>&, const ErasedCost<float>&,
                                                   const SinkhornOptions&, const Hints&);
PLEACH_EXTERN template Plan<double> solve_transport(const Problem<double>&,
                                                    const ErasedCost<double>&,
                                                    const SinkhornOptions&, const Hints&);
#endif

}  // namespace detail
}  // namespace pleach
