// A Gaussian process conditioned on data.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/key.hpp>
#include <pleach/core/types.hpp>
#include <pleach/data/dataset.hpp>
#include <pleach/gp/options.hpp>
#include <pleach/gp/posterior/condition.hpp>
#include <pleach/gp/predictor.hpp>
#include <pleach/kernel.hpp>
#include <pleach/linalg.hpp>
#include <pleach/tree.hpp>

#include <array>
#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

namespace pleach {

/// The hyperparameters of a Gaussian process, or a gradient by them. It is a tree.
template <class K>
struct GpParameters {
  K kernel{};        ///< Of the latent function.
  double noise = 0;  ///< The variance of an observation about it.
};

/// Each target as the others predict it, shaped like y.
template <class Y>
class LeaveOneOut {
 public:
  /// Made by `GaussianProcess::leave_one_out`.
  LeaveOneOut(detail::Internal /*tag*/, Y mean, Y latent, Y noisy)
      : mean_(std::move(mean)), latent_(std::move(latent)), noisy_(std::move(noisy)) {}

  /// The posterior mean.
  [[nodiscard]] Y mean() const { return mean_; }

  /// The variance of f.
  [[nodiscard]] Y latent_variance() const { return latent_; }

  /// The variance of the target: that of f, plus all the noise of its row.
  [[nodiscard]] Y noisy_variance() const { return noisy_; }

 private:
  Y mean_;
  Y latent_;
  Y noisy_;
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

/// The posterior of f, where y = f(x) + e, f has a trend for its mean and `kernel` for its
/// covariance, and e is independent noise. It owns its data and never changes; copies share what it
/// has computed. It is a tree of its hyperparameters and data, so `save` and `load` take it.
///
/// Predictions have type Y, with a row for each query and the columns of y. Those are independent
/// functions with one kernel, unless the kernel has several outputs: then they are its outputs.
template <class K, class Y = Vector<double>>
class GaussianProcess {
 public:
  /// Of predictions: float or double, as the inputs are.
  using Scalar = typename Y::Scalar;

  /// Conditions on `data`, which takes one solve. `noise` is a variance.
  template <class Inputs, class Outputs>
  GaussianProcess(const K& kernel, const Dataset<Inputs, Outputs>& data, double noise,
                  const SolveOptions& options = {})
      : GaussianProcess(kernel, data, noise, GpOptions{.solve = options}) {}

  /// The same, with a trend, neighbours or a noise for each row. `Options` is a parameter only so
  /// that `{}` is not ambiguous.
  template <class Inputs, class Outputs, std::same_as<GpOptions> Options = GpOptions>
  GaussianProcess(const K& kernel, const Dataset<Inputs, Outputs>& data, double noise,
                  const Options& options)
      : GaussianProcess(
            {kernel, noise},
            detail::observe<Scalar>("GaussianProcess", data.X(), data.y(), options.row_noise),
            options, detail::Groundwork{}) {}

  /// A blank for `load` to fill, with a kernel of the saved one's shape. It predicts nothing.
  explicit GaussianProcess(const K& kernel, const SolveOptions& options = {})
      : state_(std::make_shared<const State>(
            State{{kernel}, std::make_shared<const detail::Observations>(), {.solve = options}})) {}

  /// For the library: conditions on checked data.
  GaussianProcess(const GpParameters<K>& parameters,
                  const std::shared_ptr<const detail::Observations>& data, const GpOptions& options,
                  const detail::Groundwork& start)
      : state_(std::make_shared<const State>(
            State{parameters,
                  data,
                  {.trend = options.trend, .neighbors = options.neighbors, .solve = options.solve},
                  detail::condition<Scalar>(
                      detail::erase_kernel<Scalar>(detail::checked_kernel(parameters.kernel)), data,
                      parameters.noise, options, start)})) {}

  /// The posterior mean at each row of `x`.
  template <Dense X>
  [[nodiscard]] Y mean(const X& x) const {
    return posterior().mean("mean", wide(x)).template cast<Scalar>();
  }

  /// The posterior variance of f at each row of `x`. It is never negative. Throws if an iteration
  /// does not converge.
  template <Dense X>
  [[nodiscard]] Y latent_variance(const X& x, const VarianceOptions& options = {}) const {
    return posterior()
        .variance("latent_variance", wide(x), options.neighbors)
        .template cast<Scalar>();
  }

  /// The variance of a new observation: `latent_variance(x)` plus `noise()`.
  template <Dense X>
  [[nodiscard]] Y noisy_variance(const X& x, const VarianceOptions& options = {}) const {
    const Matrix<Wide> latent = posterior().variance("noisy_variance", wide(x), options.neighbors);
    return (latent.array() + noise()).template cast<Scalar>();
  }

  /// The posterior covariance of f between the rows of `x`. Independent columns of y share it.
  /// Under a kernel of p outputs, output a of query i has the row i p + a.
  template <Dense X>
  [[nodiscard]] Matrix<Scalar> covariance(const X& x) const {
    if constexpr (std::same_as<Scalar, Wide>) {
      return posterior().covariance("covariance", wide(x), 0);
    } else {
      return posterior().covariance("covariance", wide(x), sizeof(Scalar)).template cast<Scalar>();
    }
  }

  /// `count` draws of f, one to a column, with a row for each row of `x`. If y has c columns,
  /// column a of query i has the row i c + a.
  template <Dense X>
  [[nodiscard]] Matrix<Scalar> sample(Key key, const X& x, Index count = 1) const {
    return posterior().sample(key, wide(x), count).template cast<Scalar>();
  }

  /// The derivative of the mean at each row of `x` by that row, shaped like `x`. Further columns of
  /// y have theirs side by side.
  template <Dense X>
  [[nodiscard]] Matrix<Scalar> mean_gradient(const X& x) const {
    return posterior().gradient("mean_gradient", wide(x), false).template cast<Scalar>();
  }

  /// Likewise of the variance, latent or noisy.
  template <Dense X>
  [[nodiscard]] Matrix<Scalar> variance_gradient(const X& x) const {
    return posterior().gradient("variance_gradient", wide(x), true).template cast<Scalar>();
  }

  /// Each target as the others predict it, under the same kernel and noise.
  [[nodiscard]] LeaveOneOut<Y> leave_one_out() const {
    detail::Kriged left = posterior().left_out();
    for (const Index i : posterior().decisive_points()) {
      std::vector<Index> others = detail::indices_below(data().x.rows());
      others.erase(others.begin() + i);
      const GaussianProcess without(state_->parameters, detail::rows_of<Wide>(data(), others),
                                    state_->options, {});
      const Matrix<Wide> point = data().x.row(i);
      left.means.row(i) = without.posterior().mean("leave_one_out", point);
      left.variances.row(i) = without.posterior().variance("leave_one_out", point, 0);
    }
    Matrix<Wide> noisy = left.variances.array() + noise();
    if (data().row_noise.size() > 0) noisy.colwise() += data().row_noise;
    return {detail::Internal{}, left.means.cast<Scalar>(), left.variances.cast<Scalar>(),
            noisy.template cast<Scalar>()};
  }

  /// The process on its data and `more`, with the same kernel and noise. Under the dense method
  /// each new row takes O(n^2) operations. `row_noise` is for the new rows.
  template <class Inputs, class Outputs>
  [[nodiscard]] GaussianProcess condition(const Dataset<Inputs, Outputs>& more,
                                          const Vector<double>& row_noise = {}) const {
    const detail::Groundwork start = posterior().kriging().groundwork();
    const auto added = detail::observe<Scalar>("condition", more.X(), more.y(), row_noise);
    return {state_->parameters, detail::appended<Wide>(data(), *added), state_->options, start};
  }

  /// A function from one point to the mean and the latent variance there, which allocates nothing.
  /// The mean is that of this `column` of y.
  [[nodiscard]] GpPredictor<Scalar> predictor(const VarianceOptions& options = {},
                                              Index column = 0) const {
    return {detail::Internal{}, data().x.cols(), posterior().at_points(column, options.neighbors)};
  }

  /// log p(y | X), summed over all rows and columns, at the trend's best coefficients.
  [[nodiscard]] Estimate log_marginal_likelihood() const {
    return posterior().likelihood(false).estimate;
  }

  /// Its derivative by each hyperparameter. Multiply by the value for that by its logarithm.
  [[nodiscard]] GpParameters<K> log_marginal_likelihood_gradient() const {
    return log_marginal_likelihood_and_gradient().second;
  }

  /// Both, for the cost of the gradient.
  [[nodiscard]] std::pair<Estimate, GpParameters<K>> log_marginal_likelihood_and_gradient() const {
    const detail::Likelihood likelihood = posterior().likelihood(true);
    return {likelihood.estimate, unravel(state_->parameters, likelihood.gradient)};
  }

  /// The kernel that it was given.
  [[nodiscard]] const K& kernel() const { return state_->parameters.kernel; }

  /// The noise that it was given, which all rows have.
  [[nodiscard]] double noise() const { return state_->parameters.noise; }

  /// The estimated trend: its value at the origin, and then its slope along each column of X.
  [[nodiscard]] Y trend_coefficients() const {
    return posterior().trend_coefficients().template cast<Scalar>();
  }

  /// Whether the solve for the mean was accurate, and no jitter took the place of the noise.
  [[nodiscard]] bool converged() const { return posterior().kriging().summary().converged; }

  /// The true relative residual of that solve, with no jitter; 0 under `neighbors`.
  [[nodiscard]] double residual() const { return posterior().kriging().summary().residual; }

  /// What had to be added to the noise for a dense factorisation to exist; usually 0.
  [[nodiscard]] double jitter() const { return posterior().kriging().summary().jitter; }

  /// How the system, or each neighbourhood's, was solved: never `automatic`.
  [[nodiscard]] SolveMethod method() const { return posterior().kriging().summary().method; }

 private:
  friend struct TreeTraits<GaussianProcess>;
  using Wide = detail::Deferred<double, K>;

  struct State {
    GpParameters<K> parameters;
    std::shared_ptr<const detail::Observations> data;
    GpOptions options;  // Its row noise is in the data.
    std::optional<detail::Conditioned<Wide>> posterior{};
  };

  [[nodiscard]] const detail::Observations& data() const { return *state_->data; }

  [[nodiscard]] const detail::Conditioned<Wide>& posterior() const {
    detail::require(state_->posterior.has_value(),
                    "GaussianProcess: this one is a blank for `load`, and has no data");
    return *state_->posterior;
  }

  template <class X>
  static Matrix<Wide> wide(const X& x) {
    return x.template cast<double>();
  }

  std::shared_ptr<const State> state_;  // A pointer, since a kernel of a lambda cannot be assigned.
};

template <class K, class X, class Y>
GaussianProcess(K, Dataset<X, Y>, double, SolveOptions = {})
    -> GaussianProcess<K, typename detail::Prediction<X, Y>::type>;

template <class K, class X, class Y, std::same_as<GpOptions> Options = GpOptions>
GaussianProcess(K, Dataset<X, Y>, double, Options)
    -> GaussianProcess<K, typename detail::Prediction<X, Y>::type>;

/// A process is what defines it. Rebuilding one conditions again, with the solver's options of
/// `like`.
template <class K, class Y>
struct TreeTraits<GaussianProcess<K, Y>> {
  using Process = GaussianProcess<K, Y>;

  static std::string_view name(std::size_t i) {
    return std::array{"kernel", "noise", "X", "y", "row_noise", "trend", "neighbors"}[i];
  }

  static auto children(const Process& process) {
    const auto& [parameters, data, options, posterior] = *process.state_;
    return std::tie(parameters.kernel, parameters.noise, data->x, data->y, data->row_noise,
                    options.trend, options.neighbors);
  }

  static Process rebuild(const Process& like, const K& kernel, double noise,
                         const Matrix<double>& x, const Matrix<double>& y,
                         const Vector<double>& row_noise, Trend trend, Index neighbors) {
    const GpOptions options{
        .trend = trend, .neighbors = neighbors, .solve = like.state_->options.solve};
    if (x.cols() == 0 && y.cols() == 0) return Process(kernel, options.solve);
    detail::require(Y::ColsAtCompileTime != 1 || y.cols() == 1,
                    "GaussianProcess: y has {} columns, but this process predicts a vector",
                    y.cols());
    return {{kernel, noise},
            detail::observe<typename Y::Scalar>("GaussianProcess", x, y, row_noise),
            options,
            detail::Groundwork{}};
  }
};

}  // namespace pleach
