// A Gaussian process conditioned on data.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>
#include <pleach/data/dataset.hpp>
#include <pleach/gp/posterior.hpp>
#include <pleach/kernel.hpp>
#include <pleach/linalg.hpp>
#include <pleach/tree.hpp>

#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>

namespace pleach {

/// The hyperparameters of a Gaussian process, or a gradient by them. It is a tree.
template <class K>
struct GpParameters {
  K kernel{};        ///< Of the latent function.
  double noise = 0;  ///< The variance of an observation about it.
};

namespace detail {

/// The type of a process's predictions for a Dataset<X, Y>: in X's scalar, and shaped like Y.
template <class X, class Y>
struct Prediction {
  static_assert(Dense<X> && Dense<Y>,
                "pleach: a Gaussian process needs a Dataset whose X and y are both Eigen matrices "
                "or vectors");
  using type = ShapedLike<EngineScalar<typename X::Scalar>, Y>;
};

}  // namespace detail

/// The posterior of f, where y = f(x) + e, f has mean zero and covariance `kernel`, and e is
/// independent noise. It owns its data and never changes; copies share what it has computed.
///
/// Predictions have type Y, with a row for each query and the columns of y. Those are independent
/// functions with one kernel, unless the kernel has several outputs: then they are its outputs.
template <class K, class Y = Vector<double>>
class GaussianProcess {
 public:
  /// float or double, as the inputs are.
  using Scalar = typename Y::Scalar;

  /// Conditions on `data`, which takes one solve. `noise` is a variance.
  template <class Inputs, class Outputs>
  GaussianProcess(const K& kernel, const Dataset<Inputs, Outputs>& data, double noise,
                  const SolveOptions& options = {})
      : state_(std::make_shared<const State>(kernel, data.X().template cast<Scalar>(),
                                             data.y().template cast<Scalar>(), noise, options)) {}

  /// The posterior mean at each row of `x`.
  template <Dense X>
  [[nodiscard]] Y mean(const X& x) const {
    const auto cross = state_->cross(checked("mean", x.template cast<Scalar>()));
    return detail::by_points<Scalar>(cross.transpose() * weights(), state_->outputs);
  }

  /// The posterior variance of f at each row of `x`. It is never negative. Throws if an iteration
  /// does not converge.
  template <Dense X>
  [[nodiscard]] Y latent_variance(const X& x) const {
    return variance("latent_variance", x.template cast<Scalar>(), 0);
  }

  /// The variance of a new observation: `latent_variance(x)` plus the noise.
  template <Dense X>
  [[nodiscard]] Y noisy_variance(const X& x) const {
    return variance("noisy_variance", x.template cast<Scalar>(), noise());
  }

  /// log p(y | X), summed over all rows and columns.
  [[nodiscard]] Estimate log_marginal_likelihood() const {
    return state_->posterior.likelihood().estimate;
  }

  /// Its derivative by each hyperparameter. Multiply by the value for that by its logarithm.
  [[nodiscard]] GpParameters<K> log_marginal_likelihood_gradient() const {
    return log_marginal_likelihood_and_gradient().second;
  }

  /// Both, for the cost of the gradient.
  [[nodiscard]] std::pair<Estimate, GpParameters<K>> log_marginal_likelihood_and_gradient() const {
    Vector<double> by_kernel = Vector<double>::Zero(ravel_size(kernel()));
    const detail::Likelihood likelihood =
        state_->posterior.likelihood([&](Index first, const detail::Weights<S>& W) {
          by_kernel += state_->derivative(first, W);
        });
    return {likelihood.estimate, {unravel(kernel(), by_kernel), likelihood.by_noise}};
  }

  /// The kernel that it was given.
  [[nodiscard]] const K& kernel() const { return state_->covariance.kernel(); }

  /// The noise that it was given.
  [[nodiscard]] double noise() const { return state_->noise; }

  /// Whether the solve for the mean reached its tolerance.
  [[nodiscard]] bool converged() const { return state_->posterior.converged(); }

  /// The true relative residual of that solve, with no jitter.
  [[nodiscard]] double residual() const { return state_->posterior.residual(); }

  /// What had to be added to the noise for a dense factorisation to exist; usually 0.
  [[nodiscard]] double jitter() const { return state_->posterior.jitter(); }

  /// How the system was solved: never `automatic`.
  [[nodiscard]] SolveMethod method() const { return state_->posterior.solver().method(); }

 private:
  using S = Scalar;

  /// It stays where it was made, because the posterior refers to the covariance.
  struct State {
    Matrix<S> x;
    double noise;
    KernelMatrix<K, S> covariance;
    Index outputs;  // Of the kernel, for one point.
    detail::Posterior<S> posterior;

    State(const K& kernel, Matrix<S> inputs, const Matrix<S>& y, double variance,
          const SolveOptions& options)
        : x(std::move(inputs)),
          noise(variance),
          covariance(checked_covariance(kernel, y, options)),
          outputs(kernel_matrix(kernel, Matrix<S>(Matrix<S>::Zero(1, x.cols()))).rows()),
          posterior(detail::square_operator("GaussianProcess", covariance), stacked(y), options) {}

    [[nodiscard]] KernelMatrix<K, S> checked_covariance(const K& kernel, const Matrix<S>& y,
                                                        const SolveOptions& options) const {
      detail::require_nonnegative("GaussianProcess", "the noise", noise);
      detail::require_finite("GaussianProcess", "X", x);
      detail::require_finite("GaussianProcess", "y", y);
      detail::require(y.cols() > 0, "GaussianProcess: y has no columns");
      const KernelMatrix<K, S> matrix = kernel_matrix(kernel, x);
      detail::require(matrix.rows() == matrix.cols(),
                      "GaussianProcess: the kernel's matrix must be square, not {} x {}",
                      matrix.rows(), matrix.cols());
      return matrix.add_jitter(noise).with_memory_budget(
          options.memory_budget.value_or(default_memory_budget));
    }

    /// The targets, with a row for each row of the covariance.
    [[nodiscard]] Matrix<S> stacked(const Matrix<S>& y) const {
      detail::require(y.rows() == x.rows(), "GaussianProcess: X has {} rows, but y has {}",
                      x.rows(), y.rows());
      detail::require(outputs == 1 || outputs == y.cols(),
                      "GaussianProcess: the kernel has {} outputs, but y has {} columns", outputs,
                      y.cols());
      return detail::by_outputs(y, outputs);
    }

    [[nodiscard]] KernelMatrix<K, S> cross(const Matrix<S>& queries) const {
      return kernel_matrix(covariance.kernel(), x, queries);
    }

    /// Of sum_ij W_ij K_ij by the ravelled kernel, for the block of K from (first, first) on.
    [[nodiscard]] Vector<double> derivative(Index first, const detail::Weights<S>& W) const {
      constexpr DerivativeParts parts{.kernel = true, .x1 = false, .x2 = false};
      if (W.V) return ravel<double>(covariance.quad_form_derivative(W.U, *W.V, parts).kernel);
      const auto of = [&](const Matrix<S>& weights) {
        const auto block = covariance.block(first, first, weights.rows(), weights.cols());
        return ravel<double>(block.weighted_sum_derivative(weights, parts).kernel);
      };
      // A matrix of tasks is the one hyperparameter that can tell W from W'.
      return outputs == 1 ? of(W.U) : Vector<double>((of(W.U) + of(W.U.transpose())) / 2);
    }
  };

  [[nodiscard]] const Matrix<S>& weights() const { return state_->posterior.weights(); }

  [[nodiscard]] Matrix<S> checked(std::string_view operation, Matrix<S> queries) const {
    detail::require(queries.cols() == state_->x.cols(),
                    "{}: the training inputs have {} columns, but the queries are {} x {}: each "
                    "query is a row",
                    operation, state_->x.cols(), queries.rows(), queries.cols());
    detail::require_finite(operation, "a query", queries);
    return queries;
  }

  [[nodiscard]] Matrix<S> variance(std::string_view operation, Matrix<S> x, double added) const {
    const Matrix<S> queries = checked(operation, std::move(x));
    // The posterior sizes each run by the budget, but never takes less than one column.
    const auto cross = state_->cross(queries).with_memory_budget(~std::size_t{0});
    const Vector<S> latent = state_->posterior.variances(
        operation, kernel_matrix(kernel(), queries).diagonal(), [&](Index first, Index count) {
          return cross.block(0, first, cross.rows(), count).dense();
        });
    const Index p = state_->outputs;
    Matrix<S> result(queries.rows(), p * weights().cols());
    for (Index j = 0; j < result.cols(); ++j) {
      for (Index i = 0; i < result.rows(); ++i) {
        result(i, j) = static_cast<S>(latent[(i * p) + (j % p)] + added);
      }
    }
    return result;
  }

  std::shared_ptr<const State> state_;
};

template <class K, class X, class Y>
GaussianProcess(K, Dataset<X, Y>, double, SolveOptions = {})
    -> GaussianProcess<K, typename detail::Prediction<X, Y>::type>;

}  // namespace pleach
