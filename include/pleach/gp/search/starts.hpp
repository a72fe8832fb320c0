// Starting points for a fit, scaled to the units of the data.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/gp/search/roles.hpp>
#include <pleach/gp/search/survey.hpp>

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

namespace pleach::detail {

/// Multiplies a scalable term's variance by `factor`.
inline void scale_term(const Term& term, double factor, Vector<double>& values) {
  for (const Index k : term.amplitudes) values[k] *= std::pow(factor, term.power);
  if (!term.amplitudes.empty()) return;
  for (const Term& part : term.parts) {
    if (!part.scalable()) continue;
    scale_term(part, factor, values);
    if (!term.sum) return;
  }
}

/// The variance that a term should have: for how y varies, and for its level.
struct Share {
  double variation = 1;
  double level = 0;
  bool relative = false;  ///< An amplitude outside will rescale it, so only proportions count.
};

/// Sets a term's amplitudes, which are at their base values, to meet its share as far as they can.
/// Returns the variance that it then has.
inline double allot(const Term& term, Share share, Vector<double>& values) {
  const double total = share.variation + share.level;
  share.relative |= !term.amplitudes.empty();
  double variance = term.sum ? 0 : term.factor;
  if (term.sum) {
    // The parts share the variation. The level goes to a constant, or else to the smoothest part.
    const auto steadier = [](const Term& a, const Term& b) {
      return std::pair(a.constant, a.length) < std::pair(b.constant, b.length);
    };
    const Term* carrier = &*std::max_element(term.parts.begin(), term.parts.end(), steadier);
    const double each = share.variation / static_cast<double>(term.parts.size());
    const auto level_of = [&](const Term& part) { return &part == carrier ? share.level : 0; };
    double unit = 1;
    for (const Term& part : term.parts) {
      if (part.scalable()) continue;
      const double rigid = allot(part, {each, level_of(part), share.relative}, values);
      if (share.relative && rigid > 0) unit = rigid / (each + level_of(part));
      variance += rigid;
    }
    for (const Term& part : term.parts) {
      if (part.scalable()) variance += allot(part, {unit * each, unit * level_of(part)}, values);
    }
  } else if (!term.parts.empty()) {
    // One factor of a product is scaled to meet the share. The others keep a variance near 1.
    const auto found = std::find_if(term.parts.begin(), term.parts.end(),
                                    [](const Term& part) { return part.scalable(); });
    const Term& carrier = found == term.parts.end() ? term.parts.front() : *found;
    for (const Term& part : term.parts) {
      if (&part != &carrier) variance *= allot(part, {.relative = true}, values);
    }
    const double others = variance > 0 && term.amplitudes.empty() ? variance : total;
    variance *=
        allot(carrier, {share.variation / others, share.level / others, share.relative}, values);
  }
  if (term.amplitudes.empty() || variance <= 0) return variance;
  scale_term(term, total / variance, values);
  return total;
}

/// A ladder of starts. On its top rung each lengthscale spans the data, and each further rung
/// divides them by three, down to the distance between neighbours. Where several kernels share a
/// column they keep the order of their given lengthscales, a factor of five apart.
template <class T>
class Ladder {
 public:
  Ladder(const Roles& roles, const DataSurvey<T>& survey)
      : roles_(&roles), survey_(&survey), base_(roles.base) {
    allot(roles.whole, {survey.variance, survey.level}, base_);
    for (const Length& length : roles.lengths) {
      std::vector<Index> longer;
      for (const Length& other : roles.lengths) {
        const bool ahead =
            std::pair(other.distance, length.owner) > std::pair(length.distance, other.owner);
        if (other.owner != length.owner && ahead && overlap(length.columns, other.columns) &&
            std::find(longer.begin(), longer.end(), other.owner) == longer.end()) {
          longer.push_back(other.owner);
        }
      }
      staggers_.push_back(std::pow(5, -static_cast<double>(longer.size())));
      least_stagger_ = std::min(least_stagger_, staggers_.back());
    }
    for (const Length& period : roles.periods) {
      const Index smoothest = survey.neighbours.column;
      const Index column =
          overlap(period.columns, {smoothest}) ? smoothest : period.columns.front();
      std::vector<double> known;
      for (std::size_t k = 0; k < periods_.size(); ++k) {
        if (periods_[k] > 0 && overlap(roles.periods[k].columns, {column}))
          known.push_back(periods_[k]);
      }
      periods_.push_back(survey.strongest_period(column, known));
    }
  }

  /// Whether the kernel has parts that compete for a column, and so a likelihood of many maxima.
  [[nodiscard]] bool has_rival_parts() const {
    return least_stagger_ < 1 || (!periods_.empty() && periods_.size() + staggers_.size() > 1);
  }

  [[nodiscard]] int rungs() const {
    if (staggers_.empty()) return 1;
    const double depth = top() * std::sqrt(least_stagger_) / survey_->neighbours.spacing;
    return static_cast<int>(std::clamp(1.5 + (std::log(depth) / std::log(3)), 2.0, 12.0));
  }

  /// The kernel's hyperparameters on a rung, with the given periods and noise.
  [[nodiscard]] Vector<double> at(int rung) const {
    Vector<double> values = base_;
    const Index smoothest = survey_->neighbours.column;
    for (std::size_t k = 0; k < staggers_.size(); ++k) {
      const Length& length = roles_->lengths[k];
      double spread = 0;
      for (const Index column : length.columns) spread = std::hypot(spread, spread_of(column));
      spread *=
          std::sqrt(static_cast<double>(length.width) / static_cast<double>(length.columns.size()));
      // Where one column explains y best, the lengths along the others stay long.
      if (rung > 0 && (smoothest < 0 || overlap(length.columns, {smoothest}))) {
        spread = (smoothest < 0 ? spread : spread_of(smoothest)) * std::pow(3, -rung);
      }
      if (spread == 0) continue;
      values[length.index] *=
          std::pow(top() * staggers_[k] * spread / length.distance, length.power);
    }
    return values;
  }

  /// As `at`, but with the given lengthscales.
  [[nodiscard]] const Vector<double>& with_given_lengths() const { return base_; }

  /// `values` with the strongest periods of y in place of the given ones.
  [[nodiscard]] Vector<double> with_found_periods(Vector<double> values) const {
    for (std::size_t k = 0; k < periods_.size(); ++k) {
      if (periods_[k] > 0) values[roles_->periods[k].index] = periods_[k];
    }
    return values;
  }

  /// Whether any of y's strongest periods is well away from its counterpart in `values`.
  [[nodiscard]] bool suggests_other_periods(const Vector<double>& values) const {
    const Vector<double> found = with_found_periods(values);
    return std::any_of(roles_->periods.begin(), roles_->periods.end(), [&](const Length& period) {
      return std::abs(std::log(found[period.index] / values[period.index])) > 0.1;
    });
  }

 private:
  static bool overlap(const std::vector<Index>& a, const std::vector<Index>& b) {
    return std::find_first_of(a.begin(), a.end(), b.begin(), b.end()) != a.end();
  }

  [[nodiscard]] double top() const { return least_stagger_ < 1 ? 4.5 : 1.5; }
  [[nodiscard]] double spread_of(Index k) const { return survey_->inputs[to_size(k)].spread; }

  const Roles* roles_;
  const DataSurvey<T>* survey_;
  Vector<double> base_;
  std::vector<double> staggers_;  // For each length.
  double least_stagger_ = 1;
  std::vector<double> periods_;
};

}  // namespace pleach::detail
