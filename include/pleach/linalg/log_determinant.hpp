// The log-determinant: exact from a dense factor, or by stochastic Lanczos quadrature.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/linalg/conjugate_gradients.hpp>
#include <pleach/linalg/operator.hpp>
#include <pleach/linalg/options.hpp>
#include <pleach/linalg/solver.hpp>

#include <algorithm>
#include <cmath>
#include <functional>

namespace pleach {

/// A number that may have been estimated from random probes.
class Estimate {
 public:
  /// Exactly 0.
  Estimate() = default;

  /// Made by `log_determinant` and by a Gaussian process's likelihood.
  Estimate(detail::Internal /*tag*/, double value, double standard_error, bool converged,
           double jitter)
      : value_(value), standard_error_(standard_error), jitter_(jitter), converged_(converged) {}

  /// The number itself.
  [[nodiscard]] double value() const { return value_; }

  /// The standard deviation of `value()` over keys, with the preconditioner's rounding; 0 under the
  /// dense method, which draws nothing.
  [[nodiscard]] double standard_error() const { return standard_error_; }

  /// False if an iteration was cut short or jitter was added, so that `value()` has a bias besides
  /// its standard error.
  [[nodiscard]] bool converged() const { return converged_; }

  /// What the dense method had to add to the diagonal. `value()` is of the matrix with it added.
  [[nodiscard]] double jitter() const { return jitter_; }

 private:
  double value_ = 0;
  double standard_error_ = 0;
  double jitter_ = 0;
  bool converged_ = true;
};

namespace detail {

/// Takes a run of probes Z, whose covariance is the preconditioner P, and A^-1 Z.
template <class S>
using ProbeVisitor = std::function<void(const Matrix<S>& probes, const Matrix<S>& solved)>;

/// log det A = log det P + trace log(P^-1/2 A P^-1/2). Only the second term is estimated, so the
/// better the preconditioner, the smaller the standard error. If the solver turns to the dense
/// method on the way, the caller must discard what `visit` gathered.
template <class S>
Estimate probe_determinant(Solver<S>& solver, const ProbeVisitor<S>& visit = {}) {
  const Index count = solver.options().probes;
  const Index width = solver.columns_that_fit(Solver<S>::bytes_for_cg + (2 * sizeof(S)));
  Deferred<Vector<double>, S> terms(count);
  bool converged = true;
  for (Index first = 0; first < count && solver.preconditioner(); first += width) {
    const Matrix<S> probes = solver.preconditioner()->sample(solver.options().key.fold_in(1), first,
                                                             std::min(width, count - first));
    const CgResult<S> result = solver.integrate(probes, solver.quadrature_tolerance());
    if (solver.cholesky()) break;
    for (Index j = 0; j < probes.cols(); ++j) {
      terms[first + j] = result.quadratures[to_size(j)].of_logarithm();
    }
    converged &= result.worst() <= solver.quadrature_tolerance();
    if (visit) visit(probes, result.solution);
  }
  if (solver.cholesky()) {
    const double jitter = solver.cholesky()->jitter();
    return {Internal{}, solver.cholesky()->log_determinant(), 0, jitter == 0, jitter};
  }
  const double mean = terms.mean();
  const double variance = (terms.array() - mean).square().mean();
  const double by_chance = std::sqrt(variance / static_cast<double>(count - 1));
  return {Internal{}, solver.preconditioner()->log_determinant() + mean,
          std::hypot(by_chance, solver.preconditioner()->rounding()), converged, 0};
}

}  // namespace detail

/// log det A for a symmetric positive definite LinearOperator. The same key gives the same bits.
template <class A>
[[nodiscard]] Estimate log_determinant(const A& a, const SolveOptions& options = {}) {
  detail::Solver solver(detail::square_operator("log_determinant", a), options, options.probes);
  return detail::probe_determinant(solver);
}

}  // namespace pleach
