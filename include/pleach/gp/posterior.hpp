// The algebra of a Gaussian process, which needs the kernel only as an operator A = K + noise I.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>
#include <pleach/kernel/weights.hpp>
#include <pleach/linalg/log_determinant.hpp>
#include <pleach/linalg/operator.hpp>
#include <pleach/linalg/options.hpp>
#include <pleach/linalg/solver.hpp>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

namespace pleach::detail {

/// A log marginal likelihood, and its derivative by the noise.
struct Likelihood {
  Estimate estimate;
  double by_noise = 0;
};

/// Takes a block of weights whose corner is on the diagonal, at (first, first).
template <class S>
using AddWeights = std::function<void(Index first, const Weights<S>&)>;

/// Targets Y, whose columns are independent draws from N(0, A).
template <class S>
class Posterior {
 public:
  /// A process is rarely asked for its mean alone, so the method is chosen as for a likelihood.
  Posterior(SquareOperator<S> A, Matrix<S> Y, const SolveOptions& options)
      : solver_(std::move(A), options, Y.cols() + options.probes), Y_(std::move(Y)) {
    // The residual that counts as converged is too coarse in float for the mean not to move when
    // the method changes, so go on while steps still help.
    const double aim = options.tolerance.value_or(std::is_same_v<S, float> ? 1e-5 : 1e-8);
    CgResult<S> result = solver_.solve(Y_, nullptr, aim);
    weights_ = std::move(result.solution);
    residual_ = result.worst();
    if (jitter() > 0) {
      // Jitter acts as noise, and so gives a smoother mean than the best solution without it.
      weights_ = solver_.cholesky()->solve(Y_);
      const Matrix<S> left = Y_ - solver_.matrix().product(weights_);
      residual_ = 0;
      for (Index j = 0; j < Y_.cols(); ++j) {
        const double size = dot(Y_, Y_, j);
        if (size > 0) residual_ = std::max(residual_, std::sqrt(dot(left, left, j) / size));
      }
    }
    require(all_finite(weights_), "{}: the weights are too large for a {}-byte number: rescale y",
            solver_.matrix().operation, sizeof(S));
  }

  /// A^-1 Y
  [[nodiscard]] const Matrix<S>& weights() const { return weights_; }
  [[nodiscard]] const Solver<S>& solver() const { return solver_; }
  [[nodiscard]] double residual() const { return residual_; }
  [[nodiscard]] bool converged() const { return residual_ <= solver_.tolerance(); }
  [[nodiscard]] double jitter() const {
    return solver_.cholesky() ? solver_.cholesky()->jitter() : 0;
  }

  /// prior[j] - k_j' A^-1 k_j, where `cross(first, count)` gives a run of the columns k_j.
  [[nodiscard]] Vector<S> variances(std::string_view operation, Vector<S> prior,
                                    const std::function<Matrix<S>(Index, Index)>& cross) const {
    Solver<S> solver = solver_;
    solver.expect(prior.size());
    for (Index first = 0; first < prior.size();) {
      // CG keeps about 16 numbers for each entry of a run, and substitution two.
      const double column = bytes_of<S>(Y_.rows() + 1, solver.cholesky() ? 2 : 16);
      const double room = static_cast<double>(solver.matrix().memory_budget) / (4 * column);
      const auto most =
          static_cast<Index>(std::clamp(room, 1.0, solver.cholesky() ? 1024.0 : 128.0));
      const Index count = std::min(most, prior.size() - first);
      const Vector<double> explained = inverse_forms(operation, solver, cross(first, count));
      for (Index j = 0; j < count; ++j, ++first) {
        prior[first] = static_cast<S>(std::max(0.0, prior[first] - explained[j]));
      }
      report(solver.options().progress,
             {.operation = operation, .done = first, .total = prior.size()});
    }
    return prior;
  }

  /// For c columns, -(tr(Y' A^-1 Y) + c log det(2 pi A)) / 2. Its change is sum_ij W_ij dA_ij, with
  /// W = (A^-1 Y Y' A^-1 - c A^-1) / 2. If there is an `add`, it is given blocks whose sum has the
  /// symmetric part W.
  [[nodiscard]] Likelihood likelihood(const AddWeights<S>& add = {}) const {
    Solver<S> solver = solver_;
    const ProbedDeterminant<S> probed = probe_determinant(solver);
    const Estimate& log_det = probed.estimate;
    const auto c = static_cast<double>(Y_.cols());
    const auto n = static_cast<double>(Y_.rows());
    double value = -c / 2 * (log_det.value() + (n * std::log(2 * std::numbers::pi)));
    for (Index j = 0; j < Y_.cols(); ++j) value -= dot(Y_, weights_, j) / 2;

    Likelihood result{{Internal{}, value, c / 2 * log_det.standard_error(),
                       log_det.converged() && (converged() || jitter() > 0), log_det.jitter()}};
    if (add) {
      result.by_noise =
          solver.cholesky() ? add_exact(solver, add) : add_probed(solver, probed, add);
    }
    return result;
  }

 private:
  /// W's lower triangle, doubled, in strips: the inverse is never held whole. Returns the trace.
  double add_exact(const Solver<S>& solver, const AddWeights<S>& add) const {
    const Index n = Y_.rows();
    const Index width = std::max<Index>(256, round_up(n / 16, 64));
    const Matrix<S> negated = -weights_.transpose();
    double trace = 0;
    for (Index first = 0; first < n; first += width) {
      Weights<S> strip{Matrix<S>::Zero(n - first, std::min(width, n - first)), std::nullopt};
      Matrix<S>& W = strip.U;
      lower_inverse(*solver.cholesky(), panel(W));
      W *= static_cast<S>(-Y_.cols());
      solver.matrix().algebra.subtract(panel(W), panel(weights_).row_run(first, W.rows()),
                                       panel(negated).col_run(first, W.cols()));
      for (Index j = 0; j < W.cols(); ++j) {
        std::fill_n(&W(0, j), j, S{0});
        trace += W(j, j) /= 2;
      }
      add(first, strip);
    }
    return trace;
  }

  /// Estimates A^-1 by the mean of (A^-1 z) (P^-1 z)' over the probes z, whose covariance is P.
  double add_probed(const Solver<S>& solver, const ProbedDeterminant<S>& probed,
                    const AddWeights<S>& add) const {
    const S share = static_cast<S>(-Y_.cols()) / static_cast<S>(2 * probed.probes.cols());
    const Weights<S> W{side_by_side(weights_ * S{0.5}, probed.solved * share),
                       side_by_side(weights_, solver.preconditioner()->solve(probed.probes))};
    add(0, W);
    double trace = 0;
    for (Index j = 0; j < W.U.cols(); ++j) trace += dot(W.U, *W.V, j);
    return trace;
  }

  static double dot(const Matrix<S>& U, const Matrix<S>& V, Index j) {
    double sum = 0;
    for (Index i = 0; i < U.rows(); ++i) sum += double{U(i, j)} * V(i, j);
    return sum;
  }

  static Matrix<S> side_by_side(Matrix<S> left, const Matrix<S>& right) {
    left.conservativeResize(left.rows(), left.cols() + right.cols());
    std::copy_n(right.data(), right.size(), left.data() + (left.size() - right.size()));
    return left;
  }

  /// k' A^-1 k for each column k. CG approaches it from below, so a variance errs on the safe side.
  static Vector<double> inverse_forms(std::string_view operation, Solver<S>& solver,
                                      const Matrix<S>& columns) {
    Vector<double> forms(columns.cols());
    if (!solver.cholesky()) {
      const CgResult<S> result = solver.integrate(columns);
      for (Index j = 0; j < forms.size(); ++j)
        forms[j] = result.quadratures[to_size(j)].of_inverse();
      require(solver.cholesky() || result.worst() <= solver.quadrature_tolerance(),
              "{}: did not converge: the residual is {:.3g} after {} iterations. Raise "
              "max_iterations, the memory budget or the noise",
              operation, result.worst(), result.iterations);
    }
    if (solver.cholesky()) {
      const Matrix<S> whitened = solver.cholesky()->whiten(columns);
      for (Index j = 0; j < forms.size(); ++j) forms[j] = dot(whitened, whitened, j);
    }
    return forms;
  }

  Solver<S> solver_;
  Matrix<S> Y_;
  Matrix<S> weights_;
  double residual_ = 0;
};

}  // namespace pleach::detail
