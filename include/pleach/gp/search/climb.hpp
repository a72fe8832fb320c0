// From one start to a local maximum of the likelihood.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/progress.hpp>
#include <pleach/core/types.hpp>
#include <pleach/gp/options.hpp>
#include <pleach/gp/posterior/kriging.hpp>
#include <pleach/gp/search/coordinates.hpp>
#include <pleach/gp/search/survey.hpp>
#include <pleach/grad/lbfgs.hpp>
#include <pleach/grad/minimum.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numbers>
#include <optional>
#include <utility>

namespace pleach::detail {

/// The data that a likelihood is of.
enum class Extent : std::uint8_t {
  all,
  sample,   ///< A few rows, on their own.
  thinned,  ///< Some of Vecchia's terms, weighted to stand for all.
};

/// Which likelihood a search asks for.
struct Wanted {
  Extent extent = Extent::all;
  bool gradient = false;
};

/// Hyperparameters, and how the search for them ended.
struct Fitted {
  Vector<double> values;
  SearchStatus status{};
};

/// The likelihood as a function of the ravelled hyperparameters.
struct Objective {
  std::function<Likelihood(const Vector<double>&, Wanted)> evaluate;
  /// Chooses the neighbours afresh, if they no longer suit these values, and returns whether it
  /// did. In between they stay, so that the likelihood is smooth.
  std::function<bool(const Vector<double>&)> refresh;
};

/// Minimises a loss with no units: the log likelihood of white noise less the model's, per target.
/// Points are ravelled hyperparameters, with the noise last.
template <class T>
class Climber {
 public:
  /// The loss where there is no likelihood.
  static constexpr double bad_loss = 1e100;

  double targets;
  double sample_targets;
  double floor = 0;  ///< The least noise that a climb may reach.
  Index evaluations = 0;

  Climber(const Coordinates& coordinates, const DataSurvey<T>& survey, Objective objective,
          Index count, const GpFitOptions& options)
      : targets(static_cast<double>(count)),
        sample_targets(static_cast<double>(survey.sample_y.size())),
        objective_(std::move(objective)),
        coordinates_(coordinates),
        options_(options),
        noise_(coordinates.start().size() - 1),
        variance_(survey.variance),
        negligible_(survey.negligible_variance(
            options.neighbors == 0 && is_iterative(options.solve, count) ? 1e-2 : 1e-6)) {
    floor = options.min_noise.value_or(negligible_);
  }

  /// At the nearest values that are within the bounds.
  [[nodiscard]] Likelihood evaluate(const Vector<double>& values, Wanted wanted) const {
    return objective_.evaluate(coordinates_.clamped(values), wanted);
  }

  /// As `Objective::refresh`.
  bool refresh(const Vector<double>& values) const {  // NOLINT(*-use-nodiscard)
    return objective_.refresh(coordinates_.clamped(values));
  }

  [[nodiscard]] double loss(double log_likelihood, double count) const {
    const double white = -(std::log(2 * std::numbers::pi * variance_) + 1) / 2;
    return white - (log_likelihood / count);
  }

  /// As `evaluate`, but returns nothing where the covariance overflows or is singular.
  [[nodiscard]] std::optional<Likelihood> attempt(const Vector<double>& values,
                                                  Wanted wanted) const {
    try {
      Likelihood likelihood = evaluate(values, wanted);
      if (is_finite(likelihood.estimate.value())) return likelihood;
    } catch (const Cancelled&) {
      throw;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    }
    return std::nullopt;
  }

  [[nodiscard]] double loss_at(const Vector<double>& values) const {
    const auto likelihood = attempt(values, {});
    return likelihood && likelihood->estimate.converged()
               ? loss(likelihood->estimate.value(), targets)
               : bad_loss;
  }

  /// Runs L-BFGS from `found`, and updates it. If the solve at the start is accurate, points with
  /// inaccurate solves are rejected, since their errors can look like gains. With no noise, most
  /// points need jitter, so none is rejected.
  SearchPoint<double> climb(Fitted& found, Curvature<double>& curvature, Extent extent) {
    coordinates_.restart(found.values, floor);
    const double n = extent == Extent::sample ? sample_targets : targets;
    const bool rehearsal = extent != Extent::all;
    std::optional<bool> strict;
    Likelihood latest;  // At or near the end of the climb.
    const auto objective = [&](const Vector<double>& u) -> SearchPoint<double> {
      evaluations += rehearsal ? 0 : 1;
      auto likelihood = attempt(coordinates_.values(u), {extent, true});
      const bool solved = likelihood && likelihood->estimate.converged();
      strict = strict.value_or(solved && found.values[noise_] > 0);
      if (!likelihood || (*strict && !solved)) return {u, Vector<double>::Zero(u.size()), bad_loss};
      latest = std::move(*likelihood);
      const Vector<T> slope = coordinates_.pull_back(u, latest.gradient);
      return {u, slope / -n, loss(latest.estimate.value(), n), 1e-10 + (error_of(latest) / n)};
    };
    SearchPoint<double> point = objective(Vector<double>::Zero(coordinates_.size()));
    if (!point.finite() || point.value == bad_loss) {
      found.status = {.value = bad_loss, .reason = StopReason::not_finite};
      return point;
    }
    const Index before = found.status.iterations;
    const auto progress = [&](Progress step) {
      step.done += before;
      step.total += before;
      return rehearsal || !options_.progress || options_.progress(step);
    };
    found.status = run_lbfgs<double>(
        objective, point, curvature,
        {.tolerance =
             extent == Extent::sample ? std::max(options_.tolerance, 1e-4) : options_.tolerance,
         .max_iterations = options_.max_iterations - before,
         .progress = progress},
        {.operation = "fit_gaussian_process", .reach = 5, .patience = 3});
    found.status.iterations += before;
    found.values = coordinates_.values(point.x);
    found.status.reason = judged(found, point, latest, n);
    return point;
  }

  /// Far from its typical value a hyperparameter hardly matters, so its slope vanishes even if a
  /// nearer value is more likely. Unless that slope points away, this moves it towards the typical
  /// value by powers of ten, until the likelihood falls. Returns whether any move was a gain.
  bool leave_plateaus(Fitted& found, const Vector<double>& typical,
                      const SearchPoint<double>& top) const {
    const double margin = (3 * top.error) + (0.01 / targets);
    bool moved = false;
    for (Index k = 0; k < typical.size() && found.status.value < bad_loss; ++k) {
      const Index coordinate = coordinates_.logarithm_of(k);
      if (coordinate < 0 || typical[k] <= 0 || found.values[k] < 0) continue;
      const double decades = std::log10(std::max(found.values[k] / typical[k], 1e-300));
      if (std::abs(decades) < 1.5 || decades * top.gradient[coordinate] < 0) continue;
      Vector<double> values = found.values;
      for (int step = static_cast<int>(std::min(std::abs(decades) - 0.5, 6.0)); step >= 0; --step) {
        values[k] = typical[k] * std::pow(10, decades > 0 ? step : -step);
        const double gain = found.status.value - loss_at(values);
        if (gain < -margin) break;
        if (gain <= margin) continue;
        found.values = values;
        found.status.value -= gain;
        moved = true;
      }
    }
    return moved;
  }

 private:
  /// Conjugate gradients slows down as the noise falls, so the noise gets a higher floor under it.
  static bool is_iterative(const SolveOptions& options, Index rows) {
    const auto budget = static_cast<double>(budget_of(options));
    return options.method == SolveMethod::conjugate_gradients || options.preconditioner_rank ||
           bytes_of<double>(rows, rows) > budget;
  }

  /// Following a gradient from k probes loses about 1 / k of log likelihood for each coordinate.
  [[nodiscard]] double error_of(const Likelihood& likelihood) const {
    const double chance = likelihood.estimate.standard_error();
    const double lost =
        static_cast<double>(coordinates_.size()) / static_cast<double>(options_.solve.probes);
    return likelihood.rounding + (chance > 0 ? chance + lost : 0);
  }

  /// Why a climb ended, given what the optimiser does not know.
  [[nodiscard]] StopReason judged(const Fitted& found, const SearchPoint<double>& top,
                                  const Likelihood& likelihood, double count) const {
    const StopReason reason = found.status.reason;
    if (reason == StopReason::max_iterations) return reason;
    if (!likelihood.estimate.converged()) return StopReason::unsolved;
    // On exact data the likelihood rises until rounding stops it, and nothing is left to gain.
    const bool exact = found.values[noise_] < 100 * negligible_;
    const double blur =
        eigenvalue_rounding<double>(static_cast<Index>(count), likelihood.largest_variance);
    if (!exact && found.values[noise_] < 30 * blur) return StopReason::unsolved;
    if (reason == StopReason::tolerance) return reason;
    if (exact) return StopReason::no_gain;
    if (likelihood.rounding > 0.005 * count) return StopReason::unsolved;
    const bool level = top.gradient_norm() * top.gradient_norm() < 100 * top.error;
    return level ? StopReason::no_gain : reason;
  }

  Objective objective_;
  Coordinates coordinates_;
  const GpFitOptions& options_;
  Index noise_;  // Its index.
  double variance_;
  double negligible_;
};

}  // namespace pleach::detail
