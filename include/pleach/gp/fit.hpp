// Fits the hyperparameters of a Gaussian process to its data.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>
#include <pleach/data/dataset.hpp>
#include <pleach/gp/options.hpp>
#include <pleach/gp/posterior/condition.hpp>
#include <pleach/gp/process.hpp>
#include <pleach/gp/search/coordinates.hpp>
#include <pleach/gp/search/objective.hpp>
#include <pleach/gp/search/roles.hpp>
#include <pleach/gp/search/search.hpp>
#include <pleach/gp/search/survey.hpp>
#include <pleach/grad/minimum.hpp>
#include <pleach/tree.hpp>

#include <limits>
#include <utility>

namespace pleach {

/// What `fit_gaussian_process` found.
template <class K, class Y>
class GpFit {
 public:
  /// Made by `fit_gaussian_process`.
  GpFit(GaussianProcess<K, Y> process, const detail::SearchStatus& status)
      : process_(std::move(process)), status_(status) {
    if (converged() && !process_.converged()) status_.reason = StopReason::unsolved;
  }

  /// The process with the fitted kernel and noise, conditioned on the data. Copies are cheap.
  [[nodiscard]] GaussianProcess<K, Y> process() const { return process_; }

  /// The fitted kernel.
  [[nodiscard]] K kernel() const { return process_.kernel(); }

  /// The fitted noise.
  [[nodiscard]] double noise() const { return process_.noise(); }

  /// Whether it found a maximum: the gradient met the tolerance, or steps came to gain less than
  /// the likelihood's error.
  [[nodiscard]] bool converged() const { return status_.converged(); }

  /// Why it stopped.
  [[nodiscard]] StopReason stop_reason() const { return status_.reason; }

  /// The steps taken from the start that did best.
  [[nodiscard]] Index iterations() const { return status_.iterations; }

  /// The gradients computed on the whole data, from all starts.
  [[nodiscard]] Index evaluations() const { return status_.evaluations; }

 private:
  GaussianProcess<K, Y> process_;
  detail::SearchStatus status_;
};

/// Maximises the log marginal likelihood over the kernel's hyperparameters and the noise, from the
/// values given or from ones that suit the data's units, whichever are more likely. Each keeps its
/// sign, one that is zero stays so, and a multitask kernel's matrix stays positive semidefinite.
/// Not converging is no error: ask the result.
template <class K, class X, class Y>
[[nodiscard]] auto fit_gaussian_process(const K& kernel, const Dataset<X, Y>& data, double noise,
                                        const GpFitOptions& options = {}) {
  using Process = GaussianProcess<K, typename detail::Prediction<X, Y>::type>;
  using S = typename Process::Scalar;
  detail::require_search_options("fit_gaussian_process", options.tolerance, options.max_iterations);
  const auto all =
      detail::observe<S>("fit_gaussian_process", data.X(), data.y(), options.row_noise);
  detail::outputs_of<S>(detail::erase_kernel<S>(detail::checked_kernel(kernel)), *all);
  detail::require_nonnegative("GaussianProcess", "the noise", noise);
  const double min_noise = options.min_noise.value_or(0);
  detail::require_nonnegative("fit_gaussian_process", "min_noise", min_noise);
  detail::require(min_noise <= noise,
                  "fit_gaussian_process: the starting noise {} is below min_noise, {}", noise,
                  min_noise);

  const GpParameters<K> start{kernel, noise};
  const detail::Coordinates coordinates(start, options);
  const auto survey = detail::survey_beyond_trend<detail::Deferred<double, S>>(
      *all, options, std::numeric_limits<S>::epsilon(),
      std::numeric_limits<typename Y::Scalar>::epsilon());
  const detail::Roles roles(unravel(start, coordinates.start()).kernel, coordinates, survey.inputs,
                            survey.outputs);
  detail::FitObjective<GpParameters<K>, S> likelihood(start, all, survey.sample_rows, options);
  const auto [values, status] = detail::maximise_likelihood(
      coordinates, roles, survey, likelihood.objective(), all->y.size(), options);
  const GpParameters<K> best = unravel(start, coordinates.clamped(values));
  return GpFit(Process(best, all, likelihood.options(), likelihood.groundwork_for(best)), status);
}

}  // namespace pleach
