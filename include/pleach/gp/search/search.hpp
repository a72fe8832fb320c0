// The search for the likelihood's maximum: rank some starts, climb from the best, step off
// plateaus, and climb from another if the result is in doubt. A rehearsal is a cheap first climb,
// on a sample of the rows or on some of Vecchia's terms.
#pragma once

#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>
#include <pleach/gp/options.hpp>
#include <pleach/gp/posterior/kriging.hpp>
#include <pleach/gp/search/climb.hpp>
#include <pleach/gp/search/coordinates.hpp>
#include <pleach/gp/search/roles.hpp>
#include <pleach/gp/search/starts.hpp>
#include <pleach/gp/search/survey.hpp>
#include <pleach/grad/lbfgs.hpp>
#include <pleach/grad/minimum.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace pleach::detail {

template <class T>
class LikelihoodSearch {
 public:
  LikelihoodSearch(const Coordinates& coordinates, const Roles& roles, const DataSurvey<T>& survey,
                   Objective objective, Index targets, const GpFitOptions& options)
      : climber_(coordinates, survey, std::move(objective), targets, options),
        roles_(roles),
        survey_(survey),
        options_(options),
        given_(coordinates.start()),
        noise_(given_.size() - 1),
        has_freedom_(coordinates.size() > 0),
        noise_is_free_(coordinates.is_free(noise_) && given_[noise_] > 0),
        scalable_(roles.whole.scalable() && (noise_is_free_ || given_[noise_] == 0) &&
                  options.row_noise.size() == 0) {}

  Fitted run() {
    if (survey_.variance == 0) return {at_level(), {.reason = StopReason::constant_targets}};
    if (!has_freedom_) return {given_, {.reason = StopReason::tolerance}};
    if (options_.max_iterations == 0) return {given_};
    const Ladder<T> ladder(roles_, survey_);
    typical_ = with_typical_noise(ladder.at(0));
    for (const Length& period : roles_.periods) typical_[period.index] = 0;
    const std::vector<Start> starts = ranked_starts(ladder);

    // A sample is too sparse to fit the shortest of several competing lengthscales, so a kernel
    // with such rival parts gets no rehearsal.
    const bool rivals = ladder.has_rival_parts();
    std::vector<Start> untried(starts.begin() + 1, starts.end());
    Fitted best = settle(starts.front(), sampled() && !rivals);
    // Climbs from the best untried start of this origin, where `ladder` stands for any start but
    // the given one. Returns whether that climb reaches the same likelihood as the best so far.
    const auto try_next = [&](Origin origin) {
      const bool given = origin == Origin::given;
      const auto next = std::find_if(untried.begin(), untried.end(), [&](const Start& start) {
        return origin == Origin::ladder ? start.origin != Origin::given : start.origin == origin;
      });
      if (next == untried.end()) return false;
      Fitted found = settle(*next, sampled() && !rivals && !given);
      const bool agrees = std::abs(evidence(found) - evidence(best)) < 0.1;
      if (found.status.value < best.status.value) best = std::move(found);
      untried.erase(next);
      return agrees;
    };

    // The likelihood has many maxima if parts are rivals, or if the data say little. Then one climb
    // is enough only from a given start that beat all others.
    const bool beaten = starts.front().origin != Origin::given;
    const bool thorough = beaten && (rivals || evidence(best) < 50);
    const bool confirmed = thorough && in_scale(given_) && try_next(Origin::given) && !rivals;
    for (int k = 0; k < 2 && ((thorough && !confirmed) || in_doubt(best)); ++k)
      try_next(Origin::ladder);
    if (ladder.suggests_other_periods(best.values)) try_next(Origin::found_periods);
    if (passed_over(best)) {
      // If the given start came first, its rehearsal may have led away from it. Try it without.
      if (!beaten && sampled() && !rivals) untried.push_back(starts.front());
      try_next(Origin::given);
    }
    for (const Length& period : roles_.periods) {
      const std::optional<Start> longer = at_a_multiple(period, ladder, best.values);
      if (!longer) continue;
      Fitted found = settle(*longer, false);
      if (evidence(found) > evidence(best) + 1) best = std::move(found);
    }
    if (best.status.converged() && collapsed(best)) best.status.reason = StopReason::no_signal;
    best.status.evaluations = climber_.evaluations;
    return best;
  }

 private:
  enum class Origin : std::uint8_t { given, ladder, found_periods };

  struct Start {
    Vector<double> values;
    Origin origin;
    bool unsolved = true;
    double loss = 0;  ///< On the sample.

    bool operator<(const Start& other) const {
      return std::pair(unsolved, loss) < std::pair(other.unsolved, other.loss);
    }
  };

  [[nodiscard]] bool sampled() const { return climber_.sample_targets < climber_.targets; }

  // Choosing where to start.

  [[nodiscard]] Vector<double> above_floor(Vector<double> values) const {
    if (noise_is_free_ && values[noise_] <= climber_.floor) values[noise_] = 2 * climber_.floor;
    return values;
  }

  [[nodiscard]] Vector<double> with_typical_noise(Vector<double> values) const {
    const double least = 100 * eigenvalue_rounding<double>(survey_.sample_y.rows(), survey_.level);
    if (noise_is_free_) values[noise_] = std::max(survey_.neighbours.roughness / 2, least);
    return above_floor(std::move(values));
  }

  /// Multiplies the whole covariance by `factor`.
  [[nodiscard]] Vector<double> scaled(Vector<double> values, double factor) const {
    scale_term(roles_.whole, factor, values);
    values[noise_] *= factor;
    return above_floor(std::move(values));
  }

  /// For constant targets: the given start, scaled up or down to their level if they have one.
  [[nodiscard]] Vector<double> at_level() const {
    if (!scalable_ || survey_.level == 0 || options_.max_iterations == 0) return given_;
    const double factor =
        survey_.level / climber_.evaluate(given_, {Extent::sample}).largest_variance;
    return is_finite(factor) ? scaled(given_, factor) : given_;
  }

  /// Multiplying the covariance by c = y' A^-1 y / n gains n (c - 1 - log c) / 2, which is the most
  /// that any factor does. If that gain is at least 3, the start is scaled by c.
  void rate(Start& start, const Likelihood& likelihood) const {
    const double n = climber_.sample_targets;
    const double c = likelihood.misfit / n;
    start.loss = climber_.loss(likelihood.estimate.value(), n);
    start.unsolved = !likelihood.estimate.converged() || !is_finite(start.loss);
    if (!is_finite(start.loss)) start.loss = Climber<T>::bad_loss;
    if (!scalable_ || !is_finite(c) || c <= 0 || n * (c - 1 - std::log(c)) < 6) return;
    start.loss = climber_.loss(likelihood.normaliser, n) + ((1 + std::log(c)) / 2);
    start.values = scaled(std::move(start.values), c);
  }

  [[nodiscard]] std::optional<Start> rated(Vector<double> values, Origin origin) const {
    Start start{std::move(values), origin};
    const auto likelihood = climber_.attempt(start.values, {Extent::sample});
    if (!likelihood) return std::nullopt;
    rate(start, *likelihood);
    return start;
  }

  /// A fitted period may be a harmonic of the true one. Returns a start at the most likely of 2, 3
  /// and 4 times the period, if that beats the period itself. The periodic lengthscales are reset
  /// and the noise is lowered, since their fitted values would hide another harmonic.
  [[nodiscard]] std::optional<Start> at_a_multiple(const Length& period, const Ladder<T>& ladder,
                                                   const Vector<double>& fitted) const {
    Vector<double> values = ladder.at(0);
    if (noise_is_free_) values[noise_] = std::max(fitted[noise_] / 30, 2 * climber_.floor);
    for (const Length& length : roles_.lengths) values[length.index] = fitted[length.index];
    for (const Length& other : roles_.periods) values[other.index] = fitted[other.index];
    const std::optional<Start> same = rated(values, Origin::found_periods);
    std::optional<Start> best;
    for (int multiple = 2; same && multiple <= 4; ++multiple) {
      values[period.index] = multiple * fitted[period.index];
      const std::optional<Start> start = rated(values, Origin::found_periods);
      if (start && *start < best.value_or(*same)) best = start;
    }
    return best;
  }

  /// The given start and those that suit the data, from the most likely to the least.
  [[nodiscard]] std::vector<Start> ranked_starts(const Ladder<T>& ladder) const {
    // `evaluate` throws where `attempt` would not, so the user sees an error at the given start.
    Start given{given_, Origin::given};
    rate(given, climber_.evaluate(given_, {Extent::sample}));
    given.values = above_floor(std::move(given.values));
    std::vector<Start> starts{std::move(given)};
    const auto add = [&](const Vector<double>& values, Origin origin) {
      const std::optional<Start> start = rated(with_typical_noise(values), origin);
      if (start) starts.insert(std::upper_bound(starts.begin(), starts.end(), *start), *start);
    };
    if (!roles_.lengths.empty() && in_scale(given_))
      add(ladder.with_given_lengths(), Origin::ladder);
    for (int rung = 0; rung < ladder.rungs(); ++rung) {
      add(ladder.at(rung), Origin::ladder);
      if (!roles_.periods.empty())
        add(ladder.with_found_periods(ladder.at(rung)), Origin::found_periods);
    }
    return starts;
  }

  /// How many times longer a length is in `values` than in `other`.
  static double ratio(const Length& length, const Vector<double>& values,
                      const Vector<double>& other) {
    return std::pow(values[length.index] / other[length.index], 1 / length.power);
  }

  /// Whether each lengthscale is one that the data could tell from zero and from infinity.
  [[nodiscard]] bool in_scale(const Vector<double>& values) const {
    const double least =
        survey_.neighbours.spacing * climber_.sample_targets / climber_.targets / 10;
    return std::all_of(roles_.lengths.begin(), roles_.lengths.end(), [&](const Length& length) {
      return ratio(length, values, typical_) > least && ratio(length, values, typical_) < 100;
    });
  }

  // Climbing.

  /// Climbs from a start, and again after each step off a plateau or change of neighbours. The
  /// rehearsals come near the maximum and learn its curvature, which saves steps on all the data.
  Fitted settle(const Start& start, bool rehearse) {
    Fitted found{start.values};
    Curvature<double> curvature(20);
    if (rehearse) {
      Fitted rough = found;
      climber_.climb(rough, curvature, Extent::sample);
      if (in_doubt(rough)) {
        curvature.clear();
      } else if (start.origin != Origin::given ||
                 climber_.loss_at(rough.values) < climber_.loss_at(found.values)) {
        found.values = rough.values;
      }
    }
    climber_.refresh(found.values);
    for (int round = 0; round < 2 && options_.neighbors > 0 && survey_.rows() > 12'000; ++round) {
      Fitted rough = found;
      climber_.climb(rough, curvature, Extent::thinned);
      if (!rough.status.converged()) break;
      found.values = rough.values;
      if (!climber_.refresh(found.values)) break;
    }
    for (int round = 0;; ++round) {
      const SearchPoint<double> top = climber_.climb(found, curvature, Extent::all);
      if (round == 3 || found.status.iterations == options_.max_iterations) return found;
      const bool moved = climber_.leave_plateaus(found, typical_, top);
      if (moved) curvature.clear();
      if (!climber_.refresh(found.values) && !moved) return found;
    }
  }

  // Judging a result.

  /// The log likelihood gained over white noise about a level. Like any model of mean zero, the
  /// white noise is charged log(1 + n level / variance) / 2 for each column's level.
  [[nodiscard]] double evidence(const Fitted& found) const {
    const auto columns = static_cast<double>(survey_.outputs.size());
    const double price =
        std::log1p(climber_.targets / columns * survey_.level / survey_.variance) / 2;
    return (columns * price) - (found.status.value * climber_.targets);
  }

  [[nodiscard]] bool explains_nothing(const Fitted& found) const {
    return noise_is_free_ && evidence(found) < 2 + (0.005 * climber_.targets);
  }

  /// Whether another start may do better: this climb failed, or explains nothing, or ended with a
  /// noise far above the roughness between neighbouring targets.
  [[nodiscard]] bool in_doubt(const Fitted& found) const {
    if (found.status.reason == StopReason::max_iterations) return false;
    return !found.status.converged() || explains_nothing(found) ||
           (noise_is_free_ &&
            found.values[noise_] > 2 * std::max(survey_.neighbours.roughness, climber_.floor));
  }

  /// Whether the given start deserves a climb: it has a much shorter lengthscale than the result,
  /// or it was less likely on the sample but beats the result on the whole data.
  [[nodiscard]] bool passed_over(const Fitted& found) const {
    const auto finer = [&](const Length& length) {
      return ratio(length, given_, typical_) < 0.1 && ratio(length, given_, found.values) < 0.2;
    };
    if (in_scale(given_) && std::any_of(roles_.lengths.begin(), roles_.lengths.end(), finer))
      return true;
    return sampled() &&
           climber_.loss_at(above_floor(given_)) < found.status.value - (1 / climber_.targets);
  }

  /// Whether the noise, or a lengthscale too short to join neighbours, has taken the place of a
  /// signal. Targets that are noise alone are rightly fitted as such.
  [[nodiscard]] bool collapsed(const Fitted& found) const {
    const double noise = found.values[noise_];
    if (!explains_nothing(found) || !survey_.neighbours.alike ||
        noise < 2 * options_.min_noise.value_or(0))
      return false;
    const auto too_short = [&](const Length& length) {
      return ratio(length, found.values, typical_) < survey_.neighbours.spacing / 2;
    };
    return noise > survey_.variance / 2 || roles_.lengths.empty() ||
           std::any_of(roles_.lengths.begin(), roles_.lengths.end(), too_short);
  }

  Climber<T> climber_;
  const Roles& roles_;
  const DataSurvey<T>& survey_;
  const GpFitOptions& options_;
  Vector<double> given_;
  Index noise_;  // Its index.
  bool has_freedom_;
  bool noise_is_free_;
  bool scalable_;           // Whether free hyperparameters can scale the whole covariance.
  Vector<double> typical_;  // A value for each hyperparameter that suits the data, or 0.
};

/// All of a fit that does not depend on the kernel's type. There are `targets` numbers in y.
template <class T>
Fitted maximise_likelihood(const Coordinates& coordinates, const Roles& roles,
                           const DataSurvey<T>& survey, Objective objective, Index targets,
                           const GpFitOptions& options) {
  return LikelihoodSearch(coordinates, roles, survey, std::move(objective), targets, options).run();
}

#ifdef PLEACH_COMPILED
PLEACH_EXTERN template Fitted maximise_likelihood(const Coordinates&, const Roles&,
                                                  const DataSurvey<double>&, Objective, Index,
                                                  const GpFitOptions&);
#endif

}  // namespace pleach::detail
