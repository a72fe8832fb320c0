// The algebra of an exact process, which needs the kernel only as an operator A = K + noise.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>
#include <pleach/gp/posterior/kriging.hpp>
#include <pleach/kernel/evaluation/weights.hpp>
#include <pleach/linalg/log_determinant.hpp>
#include <pleach/linalg/operator.hpp>
#include <pleach/linalg/options.hpp>
#include <pleach/linalg/solver.hpp>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <memory>
#include <numbers>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

namespace pleach::detail {

/// The solves and the likelihood of targets whose columns are independent draws from N(0, A).
template <class S>
class ExactAlgebra {
 public:
  /// Gives `count` columns from `first` on, each with A's rows.
  using Columns = std::function<Matrix<S>(Index first, Index count)>;
  /// Takes the first index of a run of columns, and something computed from that run.
  using Visitor = std::function<void(Index first, const Matrix<S>&)>;
  /// The derivative of sum_ij W_ij K_ij by the ravelled kernel, for K's block at (first, first).
  using Derivative = std::function<Vector<double>(Index first, const Weights<S>& W)>;

  /// A process is rarely asked for its mean alone, so the method is chosen as for a likelihood.
  ExactAlgebra(SquareOperator<S> A, std::shared_ptr<const Targets> targets,
               const SolveOptions& options, const Cholesky<S>* leading)
      : targets_(std::move(targets)),
        solver_(std::move(A), options, targets_->columns.cols() + options.probes, leading) {
    const Matrix<S>& Z = targets_->columns.template cast<S>();
    CgResult<S> result = solve(solver_, Z);
    weights_ = std::move(result.solution);
    const double jitter = solver_.cholesky() ? solver_.cholesky()->jitter() : 0;
    if (jitter > 0) {
      // Jitter acts as noise, and so gives a smoother mean than the best solution without it.
      weights_ = solver_.cholesky()->solve(Z);
      const Matrix<S> left = Z - solver_.matrix().product(weights_);
      for (Index j = 0; j < Z.cols(); ++j) {
        const double size = column_dot(Z, Z, j);
        result.residuals[j] = size > 0 ? std::sqrt(column_dot(left, left, j) / size) : 0;
      }
    }
    summary_ = {solver_.method(), result.worst(), jitter,
                accurate(result, Z) && targets_->tolerates(jitter)};
    require(all_finite(weights_), "{}: the weights are too large for a {}-byte number: rescale y",
            solver_.matrix().operation, sizeof(S));
  }

  /// A^-1 Z
  [[nodiscard]] const Matrix<S>& weights() const { return weights_; }
  [[nodiscard]] const SolveSummary& summary() const { return summary_; }
  [[nodiscard]] const Solver<S>& solver() const { return solver_; }

  /// H' A^-1 Z
  [[nodiscard]] Matrix<double> basis_products() const {
    Matrix<double> products = Matrix<double>::Zero(targets_->basis, weights_.cols());
    for (Index j = 0; j < products.cols(); ++j) {
      for (Index k = 0; k < products.rows(); ++k) {
        for (Index i = 0; i < rows(); ++i) {
          products(k, j) += targets_->columns(i, targets_->count() + k) * weights_(i, j);
        }
      }
    }
    return products;
  }

  /// k' A^-1 k for each of `total` columns k. CG approaches it from below, so a variance errs
  /// upwards.
  [[nodiscard]] Vector<double> inverse_forms(std::string_view operation, Index total,
                                             const Columns& columns) const {
    // A form's error is about the prior times the residual squared, and the variance that is left
    // may be a small share of the noise.
    const double noise = targets_->least_noise();
    const double share = noise > 0 ? noise / largest_variance() : 1;
    const double aim =
        std::min(solver_.quadrature_tolerance(),
                 std::max(1e-3 * std::sqrt(share), std::is_same_v<S, float> ? 1e-3 : 1e-8));
    Vector<double> forms(total);
    in_runs(operation, total, 1, 0, [&](Solver<S>& solver, Index first, Index count) {
      Matrix<S> run = columns(first, count);
      if (!solver.cholesky()) {
        const CgResult<S> result = solver.integrate(run, aim);
        for (Index j = 0; j < count; ++j) {
          forms[first + j] = result.quadratures[to_size(j)].of_inverse();
        }
        require_converged(operation, solver, result, solver.quadrature_tolerance());
      }
      if (solver.cholesky()) {
        run = solver.cholesky()->whiten(run);
        for (Index j = 0; j < count; ++j) forms[first + j] = column_dot(run, run, j);
      }
    });
    return forms;
  }

  /// Visits A^-1 times each run of `total` columns. A run holds whole groups of `granule`.
  /// The visitor makes `height` numbers of each column, and keeps them.
  void solve_in_runs(std::string_view operation, Index total, Index granule, Index height,
                     const Columns& columns, const Visitor& visit) const {
    in_runs(operation, total, granule, height, [&](Solver<S>& solver, Index first, Index count) {
      const Matrix<S> run = columns(first, count);
      if (!solver.cholesky()) {
        const CgResult<S> result = solve(solver, run);
        require_converged(operation, solver, result,
                          std::max(solver.tolerance(), solver.quadrature_tolerance()));
        if (!solver.cholesky()) return visit(first, result.solution);
      }
      visit(first, solver.cholesky()->solve(run));
    });
  }

  /// For the c columns of R = Y - H beta, -(tr(R' A^-1 R) + c log det(2 pi A)) / 2. Its change is
  /// sum_ij W_ij dA_ij, with W = (A^-1 R R' A^-1 - c A^-1) / 2. If there is a `derivative`, it is
  /// given blocks whose sum has the symmetric part W.
  [[nodiscard]] Likelihood likelihood(const Matrix<double>& beta, Index parameters,
                                      const Derivative& derivative) const {
    Solver<S> solver = solver_;
    Vector<double> gradient = Vector<double>::Zero(parameters + 1);
    const auto add_probes = [&](const Matrix<S>& probes, const Matrix<S>& solved) {
      // A^-1 is the mean of (A^-1 z) (P^-1 z)' over the probes z, whose covariance is P.
      const S share = static_cast<S>(-beta.cols()) / static_cast<S>(2 * solver.options().probes);
      if (!derivative) return;
      add(derivative, 0, {solved * share, solver.preconditioner()->solve(probes)}, gradient);
    };
    const Estimate log_det = probe_determinant<S>(solver, add_probes);
    const Matrix<S> R = less_trend(targets_->columns, beta).template cast<S>();
    const Matrix<S> alpha = less_trend(weights_, beta);
    const auto c = static_cast<double>(R.cols());
    const auto n = static_cast<double>(R.rows());
    const double normaliser = -c / 2 * (log_det.value() + (n * std::log(2 * std::numbers::pi)));
    double misfit = 0;
    double squares = 0;
    for (Index j = 0; j < R.cols(); ++j) {
      misfit += column_dot(R, alpha, j);
      squares += column_dot(alpha, alpha, j);
    }
    Likelihood result{{Internal{}, normaliser - (misfit / 2), c / 2 * log_det.standard_error(),
                       log_det.converged() && summary_.converged, log_det.jitter()},
                      normaliser,
                      misfit,
                      largest_variance()};
    if (!derivative) return result;
    if (solver.cholesky()) {
      gradient.setZero();
      add_strips(solver, alpha, derivative, gradient);
    } else {
      add(derivative, 0, {alpha * S{0.5}, alpha}, gradient);
    }
    // Rounding acts as a change in the noise, on each of the two terms that make up tr(W).
    result.rounding =
        std::numeric_limits<S>::epsilon() * largest_variance() * (squares - gradient[parameters]);
    result.gradient = std::move(gradient);
    return result;
  }

 private:
  /// Adds a block of W's share to a gradient by the kernel and the noise.
  static void add(const Derivative& derivative, Index first, const Weights<S>& W,
                  Vector<double>& gradient) {
    const Vector<double> by_kernel = derivative(first, W);
    for (Index k = 0; k < by_kernel.size(); ++k) gradient[k] += by_kernel[k];
    for (Index j = 0; j < W.U.cols(); ++j) {
      gradient[by_kernel.size()] += W.V ? column_dot(W.U, *W.V, j) : W.U(j, j);
    }
  }

  [[nodiscard]] Index rows() const { return targets_->rows(); }

  [[nodiscard]] double largest_variance() const {
    return rows() > 0 ? solver_.matrix().diagonal.maxCoeff() : 1;
  }

  /// In float, the solver's default tolerance would leave a mean that visibly depends on the
  /// method. So this aims at a lower residual, and stops earlier only if steps no longer help.
  static CgResult<S> solve(Solver<S>& solver, const Matrix<S>& B) {
    return solver.solve(
        B, nullptr, solver.options().tolerance.value_or(std::is_same_v<S, float> ? 1e-5 : 1e-8));
  }

  /// The weights are exact for targets that differ from Z by the residual. So where rounding keeps
  /// that above the default tolerance, it is enough that the residual is far below the noise.
  [[nodiscard]] bool accurate(const CgResult<S>& result, const Matrix<S>& Z) const {
    const SolveOptions& options = solver_.options();
    const bool lenient = !options.tolerance && result.iterations < options.max_iterations;
    const double noise = targets_->least_noise();
    for (Index j = 0; j < Z.cols(); ++j) {
      const double residual = result.residuals[j];
      const double square =
          residual * residual * column_dot(Z, Z, j) / static_cast<double>(Z.rows());
      if (residual > solver_.tolerance() && !(lenient && square <= 1e-4 * noise)) return false;
    }
    return true;
  }

  static void require_converged(std::string_view operation, const Solver<S>& solver,
                                const CgResult<S>& result, double tolerance) {
    require(solver.cholesky() || result.worst() <= tolerance,
            "{}: did not converge: the residual is {:.3g} after {} iterations. Raise "
            "max_iterations, the memory budget or the noise",
            operation, result.worst(), result.iterations);
  }

  /// Calls `task(solver, first, count)` for runs of columns that fit the budget, and reports.
  void in_runs(std::string_view operation, Index total, Index granule, Index height,
               const std::function<void(Solver<S>&, Index, Index)>& task) const {
    Solver<S> solver = solver_;
    solver.reserve(bytes_of<double>(height, total));
    solver.expect(total);
    for (Index first = 0; first < total;) {
      const double bytes = (4 * sizeof(S)) +
                           (bytes_of<double>(height, 5) / static_cast<double>(rows() + 1)) +
                           (solver.cholesky() ? 0 : Solver<S>::bytes_for_cg);
      const Index most =
          std::min<Index>(solver.columns_that_fit(bytes), solver.cholesky() ? 512 : 128);
      const Index count = std::min(std::max(most - (most % granule), granule), total - first);
      task(solver, first, count);
      first += count;
      report(solver.options().progress, {.operation = operation, .done = first, .total = total});
    }
  }

  /// Adds the gradient for twice W's lower triangle, in strips, so A^-1 is never held whole.
  void add_strips(const Solver<S>& solver, const Matrix<S>& alpha, const Derivative& derivative,
                  Vector<double>& gradient) const {
    const Index n = rows();
    const Index width = std::min(std::max<Index>(256, round_up(n / 16, 64)),
                                 solver.columns_that_fit(4 * sizeof(S)));
    const Matrix<S> negated = -alpha.transpose();
    for (Index first = 0; first < n; first += width) {
      Weights<S> strip{Matrix<S>::Zero(n - first, std::min(width, n - first)), std::nullopt};
      Matrix<S>& W = strip.U;
      lower_inverse(*solver.cholesky(), block_ref(W));
      W *= static_cast<S>(-alpha.cols());
      DenseAlgebra<S>::subtract(block_ref(W), block_ref(alpha).row_run(first, W.rows()),
                                block_ref(negated).col_run(first, W.cols()));
      for (Index j = 0; j < W.cols(); ++j) {
        std::fill_n(&W(0, j), j, S{0});
        W(j, j) /= 2;
      }
      add(derivative, first, strip, gradient);
    }
  }

  std::shared_ptr<const Targets> targets_;
  Solver<S> solver_;
  Matrix<S> weights_;
  SolveSummary summary_;
};

}  // namespace pleach::detail
