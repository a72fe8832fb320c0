// The exact process: a kernel's lazy matrices, joined to the algebra that needs only an operator.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>
#include <pleach/gp/posterior/algebra.hpp>
#include <pleach/gp/posterior/any_kernel.hpp>
#include <pleach/gp/posterior/kriging.hpp>
#include <pleach/gp/vecchia/local.hpp>
#include <pleach/kernel.hpp>
#include <pleach/kernel/evaluation/pair_kernel.hpp>
#include <pleach/linalg.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>

namespace pleach::detail {

/// The exact process's `PointKriging`. All its working memory is set aside beforehand.
template <class S>
class ExactPoint {
 public:
  using T = Deferred<double, S>;
  /// What gives the variance: the dense factor, or the query's neighbours.
  using Variance = std::variant<Cholesky<S>, PointKriging>;

  ExactPoint(PairKernel<T> kernel, const Targets& targets, const Matrix<S>& weights,
             Variance variance)
      : points_(std::move(kernel), targets.rows()),
        weights_(weights.template cast<T>()),
        variance_(std::move(variance)),
        whitened_(targets.rows()) {
    const Matrix<double>& x = targets.data->x;
    for (Index i = 0; i < x.rows(); ++i) points_.place(i, x.data() + i, x.rows());
  }

  double operator()(const double* point, double* means) {
    const auto k = points_.against(point, 1);
    double variance = points_.variance();
    if (const auto* factor = std::get_if<Cholesky<S>>(&variance_)) {
      whitened_ = k.template cast<S>();
      whiten_in_place(*factor, block_ref(whitened_));
      variance = std::max(0.0, variance - whitened_.template cast<T>().squaredNorm());
    } else {
      variance = std::get<PointKriging>(variance_)(point, means);
    }
    for (Index j = 0; j < weights_.cols(); ++j) means[j] = k.dot(weights_.col(j));
    return variance;
  }

 private:
  PointAgainstAll<T> points_;
  Matrix<T> weights_;  // A^-1 Z
  Variance variance_;
  Vector<S> whitened_;
};

/// The exact posterior, computed in the scalar S.
template <class S>
class ExactKriging final : public Kriging {
 public:
  ExactKriging(const AnyKernel& kernel, std::shared_ptr<const Targets> targets,
               const SolveOptions& options, const std::optional<Cholesky<S>>& leading = {})
      : targets_(std::move(targets)),
        covariance_(kernel_matrix(kernel, points())
                        .add_noise(noises())
                        .with_memory_budget(budget_of(options))),
        algebra_(square_operator("GaussianProcess", covariance_), targets_, options,
                 leading ? &*leading : nullptr) {}

  [[nodiscard]] SolveSummary summary() const override { return algebra_.summary(); }

  [[nodiscard]] Matrix<double> basis_products() const override { return algebra_.basis_products(); }

  [[nodiscard]] Likelihood likelihood(const Matrix<double>& beta,
                                      bool with_gradient) const override {
    typename ExactAlgebra<S>::Derivative of_block;
    if (with_gradient) {
      of_block = [this](Index first, const Weights<S>& W) { return derivative(first, W); };
    }
    return algebra_.likelihood(beta, kernel().values.size(), of_block);
  }

  [[nodiscard]] Kriged predict(std::string_view operation, const Matrix<double>& x,
                               PredictionParts wanted) const override {
    const Matrix<S> queries = narrowed(operation, x);
    const KernelMatrix<AnyKernel, S> cross = cross_of(queries);
    Kriged result;
    if (wanted.means) result.means = (cross.transpose() * weights()).template cast<double>();
    if (wanted.variances && wanted.neighbors > 0 && targets_->rows() > 0) {
      result.variances = nearby(operation)->predict(operation, x, wanted.neighbors).variances;
    } else if (wanted.variances) {
      const Vector<S> prior = kernel_matrix(kernel(), queries).diagonal();
      result.variances = algebra_.inverse_forms(operation, prior.size(), columns_of(cross));
      for (Index i = 0; i < prior.size(); ++i) {
        result.variances(i) = std::max(0.0, prior[i] - result.variances(i));
      }
    }
    return result;
  }

  /// A mean changes by (A^-1 z)' dk, and a variance by d kernel(q, q) - 2 (A^-1 k)' dk.
  [[nodiscard]] Kriged slopes(std::string_view operation, const Matrix<double>& x,
                              bool with_variances) const override {
    constexpr DerivativeParts by_columns{.kernel = false, .x1 = false};
    const Matrix<S> queries = narrowed(operation, x);
    const KernelMatrix<AnyKernel, S> cross = cross_of(queries);
    const Index p = targets_->outputs;
    const Index d = x.cols();
    // Ones at output a of `count` points. Each output's derivative takes a pass of its own.
    const auto output = [p](Index a, Index count) {
      Vector<S> ones = Vector<S>::Zero(count * p);
      for (Index i = 0; i < count; ++i) ones[(i * p) + a] = 1;
      return ones;
    };
    const auto put = [p](Matrix<double>& out, Index row, Index col, const Matrix<S>& by_points) {
      for (Index k = 0; k < by_points.cols(); ++k) {
        for (Index i = 0; i < by_points.rows(); ++i) out(row + (i * p), col + k) = by_points(i, k);
      }
    };
    Kriged result{Matrix<double>(cross.cols(), weights().cols() * d),
                  Matrix<double>(cross.cols(), d)};
    for (Index j = 0; j < weights().cols(); ++j) {
      for (Index a = 0; a < p; ++a) {
        put(result.means, a, j * d,
            cross.quad_form_derivative(weights().col(j), output(a, x.rows()), by_columns).x2);
      }
    }
    const auto of_run = [&](Index first, const Matrix<S>& solved) {
      const Matrix<S> run = queries.middleRows(first / p, solved.cols() / p);
      for (Index a = 0; a < p; ++a) {
        const Matrix<S> chosen = output(a, run.rows()).asDiagonal();
        const Matrix<S> W = solved * chosen.diagonal().asDiagonal();
        // The kernel is symmetric, so its second argument has half of the prior's derivative.
        put(result.variances, first + a, 0,
            2 * (kernel_matrix(kernel(), run).weighted_sum_derivative(chosen, by_columns).x2 -
                 cross_of(run).weighted_sum_derivative(W, by_columns).x2));
      }
    };
    if (with_variances)
      algebra_.solve_in_runs(operation, cross.cols(), p, 0, columns_of(cross), of_run);
    return result;
  }

  [[nodiscard]] Matrix<double> covariance(std::string_view operation,
                                          const Matrix<double>& x) const override {
    const Matrix<S> queries = narrowed(operation, x);
    const KernelMatrix<AnyKernel, S> cross = cross_of(queries);
    const KernelMatrix<AnyKernel, S> prior =
        kernel_matrix(kernel(), queries).with_memory_budget(unlimited);
    Matrix<double> result(prior.rows(), prior.cols());
    const auto of_run = [&](Index first, const Matrix<S>& solved) {
      const Matrix<S> run = columns_of(prior)(first, solved.cols()) - (cross.transpose() * solved);
      std::copy_n(run.data(), run.size(), &result(0, first));
    };
    algebra_.solve_in_runs(operation, cross.cols(), 1, result.rows(), columns_of(cross), of_run);
    return result;
  }

  /// Given the others, row i has the variance 1 / (A^-1)_ii, and misses by that times (A^-1 z)_i.
  [[nodiscard]] Kriged left_out() const override {
    const Index n = targets_->rows();
    const auto identity = [n](Index first, Index count) {
      Matrix<S> run = Matrix<S>::Zero(n, count);
      for (Index j = 0; j < count; ++j) run(first + j, j) = 1;
      return run;
    };
    Kriged result{targets_->columns, algebra_.inverse_forms("leave_one_out", n, identity)};
    for (Index i = 0; i < n; ++i) {
      const double noisy = 1 / result.variances(i);
      for (Index j = 0; j < weights().cols(); ++j) result.means(i, j) -= noisy * weights()(i, j);
      result.variances(i) = std::max(0.0, noisy - targets_->noise_at(i));
    }
    return result;
  }

  [[nodiscard]] PointKriging at_points(Index neighbors) const override {
    const PairKernel<Deferred<double, S>> pairs =
        (*kernel().evaluators)->pairs("predictor", targets_->data->x.cols());
    if (neighbors > 0 && targets_->rows() > 0) {
      return ExactPoint<S>(pairs, *targets_, weights(), at_point(nearby("predictor"), neighbors));
    }
    return ExactPoint<S>(pairs, *targets_, weights(), dense_factor());
  }

  [[nodiscard]] Groundwork groundwork() const override {
    Groundwork groundwork;
    if (const Cholesky<S>* factor = algebra_.solver().cholesky()) {
      std::get<std::optional<Cholesky<S>>>(groundwork.factor) = *factor;
    }
    return groundwork;
  }

 private:
  /// The budget of the cross matrices. The algebra has already sized each run of their columns.
  static constexpr std::size_t unlimited = ~std::size_t{0};

  [[nodiscard]] const AnyKernel& kernel() const { return covariance_.kernel(); }
  [[nodiscard]] const Matrix<S>& weights() const { return algebra_.weights(); }
  [[nodiscard]] decltype(auto) points() const { return targets_->data->x.template cast<S>(); }

  [[nodiscard]] Vector<double> noises() const {
    Vector<double> variances(targets_->rows());
    for (Index i = 0; i < variances.size(); ++i) variances[i] = targets_->noise_at(i);
    return variances;
  }

  static Matrix<S> narrowed(std::string_view operation, const Matrix<double>& x) {
    Matrix<S> queries = x.cast<S>();
    require_finite(operation, "a query", queries);
    return queries;
  }

  /// The kernel between the data and the queries: a column k for each output of each query.
  [[nodiscard]] KernelMatrix<AnyKernel, S> cross_of(const Matrix<S>& queries) const {
    return kernel_matrix(kernel(), points(), queries).with_memory_budget(unlimited);
  }

  static typename ExactAlgebra<S>::Columns columns_of(const KernelMatrix<AnyKernel, S>& matrix) {
    return [&matrix](Index first, Index count) {
      return matrix.block(0, first, matrix.rows(), count).dense();
    };
  }

  [[nodiscard]] auto nearby(std::string_view operation) const {
    using T = Deferred<double, S>;
    return LocalKriging<T>::by_place(
        LocalModel<T>(operation, kernel(), targets_, algebra_.solver().options()));
  }

  [[nodiscard]] Cholesky<S> dense_factor() const {
    if (const Cholesky<S>* factor = algebra_.solver().cholesky()) return *factor;
    const double bytes = bytes_of<S>(targets_->rows(), targets_->rows());
    require(bytes <= static_cast<double>(covariance_.memory_budget()),
            "predictor: exact variances need a dense factor of {:.0f} bytes, but memory_budget is "
            "{}: raise it, or give `neighbors` for an upper bound",
            bytes, covariance_.memory_budget());
    return cholesky(covariance_);
  }

  [[nodiscard]] Vector<double> derivative(Index first, const Weights<S>& W) const {
    constexpr DerivativeParts parts{.kernel = true, .x1 = false, .x2 = false};
    if (W.V) return covariance_.quad_form_derivative(W.U, *W.V, parts).kernel.values;
    const auto of = [&](const Matrix<S>& block_weights) {
      const auto block =
          covariance_.block(first, first, block_weights.rows(), block_weights.cols());
      return block.weighted_sum_derivative(block_weights, parts).kernel.values;
    };
    // Only the derivative by a matrix of tasks differs between W and W', so only it needs both.
    return targets_->outputs == 1 ? of(W.U) : Vector<double>((of(W.U) + of(W.U.transpose())) / 2);
  }

  std::shared_ptr<const Targets> targets_;
  KernelMatrix<AnyKernel, S> covariance_;
  ExactAlgebra<S> algebra_;  // It refers to covariance_.
};

}  // namespace pleach::detail
