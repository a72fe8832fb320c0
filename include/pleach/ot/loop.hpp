// The one Sinkhorn loop: block coordinate ascent on the dual, over any geometry.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/progress.hpp>
#include <pleach/core/types.hpp>
#include <pleach/ot/geometry.hpp>
#include <pleach/ot/marginal.hpp>
#include <pleach/ot/options.hpp>
#include <pleach/ot/relaxation.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <string_view>
#include <utility>

namespace pleach::detail {

/// A process's share of a solved problem. Row i of the plan is the softmax over j of
/// (col_offsets[j] - C(i, j)) / epsilon, times row_mass[i]: a form that cannot overflow.
struct Solution {
  SinkhornStatus status;
  Potentials potentials;  ///< In the units of the scaled cost, like the status and the objective.
  double objective = 0;   ///< The dual's value.
  double cost_scale = 1;  ///< What the cost is divided by.
  double epsilon = 0;     ///< In the geometry's units, like the offsets.
  Eigen::VectorXd col_offsets;
  Eigen::VectorXd row_mass;
  Eigen::VectorXd col_mass;
};

/// The statistic, or the next best measure of the cost's size if it is zero but for rounding.
inline double size_of_cost(const CostMoments& moments, double statistic) {
  if (statistic > 1e-10 * std::abs(moments.mean) && statistic > 1e-10 * moments.deviation()) {
    return statistic;
  }
  return moments.largest > 0 ? std::max(std::abs(moments.mean), moments.deviation()) : 1;
}

/// Solves for the weights a and b, which `check_weights` has passed.
template <Geometry G>
class SinkhornLoop {
 public:
  SinkhornLoop(std::string_view operation, G& geometry, const Eigen::VectorXd& a,
               const Eigen::VectorXd& b, const SinkhornOptions& options)
      : operation_(operation), geometry_(geometry), options_(options), rows_(a), cols_(b) {
    geometry_.collectively([&] { check_options(operation, options); });
    choose_units();
    match_masses();
    choose_start();
  }

  /// Iterates until the marginals hold. If the problem is `symmetric` (the same points and weights
  /// on both sides), averaging f and g converges in a few steps at any epsilon.
  Solution run(bool symmetric = false) && {
    const bool relaxed = options_.accelerate && !symmetric;
    if (relaxed) relaxation_.start(std::max(epsilon_ / deviation_, usual_epsilon));
    bool plain = true;  // Only a plain step leaves the rows exact, so only one may be the last.
    for (Index iteration = 1;; ++iteration) {
      const bool last = iteration == options_.max_iterations;
      if (last) epsilon_ = final_epsilon_;
      plain = plain || last || relaxation_.omega() == 1;
      step(plain ? 1 : relaxation_.omega());
      if (lost_in_rounding(last) && refine()) step(plain ? 1 : relaxation_.omega());

      geometry_.collectively([&] {
        report(options_.progress, {operation_, iteration, options_.max_iterations, error()});
      });
      const bool scaling = epsilon_ > final_epsilon_;
      if (last || (!scaling && plain && holds())) return finish(iteration);

      const bool next_stage = scaling && holds();
      if (relaxed) relaxation_.observe(error());
      if (symmetric) {
        cols_.average_with(rows_);
      } else {
        cols_.update(next_stage ? 1 : relaxation_.omega(), epsilon_);
        translate();
      }
      // A plain step would cut the slow part of the error by 2 - omega. Try one if that is enough.
      plain =
          next_stage || (!scaling && !plain && (2 - relaxation_.omega()) * error() <= tolerance());
      if (next_stage) {
        const double before = epsilon_;
        set_stage(epsilon_ / 4);
        if (relaxed) relaxation_.rescale(epsilon_ / before);
      }
    }
  }

 private:
  /// The default epsilon, over the cost's deviation. A smaller one is approached from here.
  static constexpr double usual_epsilon = 0.05;

  void choose_units() {
    const CostMoments moments = geometry_.moments();
    if (options_.scale_cost) {
      const bool by_mean = options_.scale_cost == CostScale::mean;
      cost_scale_ = size_of_cost(moments, by_mean ? std::abs(moments.mean) : moments.largest);
    }
    double unit = cost_scale_;
    if (options_.relative_epsilon || !options_.epsilon) {
      const bool by_mean = options_.relative_epsilon == Relative::mean;
      unit = size_of_cost(moments, by_mean ? std::abs(moments.mean) : moments.deviation());
    }
    final_epsilon_ = std::clamp(options_.epsilon.value_or(usual_epsilon) * unit, 1e-300, 1e300);
    deviation_ = std::max(moments.deviation(), final_epsilon_);
    if (const auto rho = options_.source_rho ? options_.source_rho : options_.rho) {
      rows_.softness = 1 / (*rho * cost_scale_);
    }
    if (const auto rho = options_.target_rho ? options_.target_rho : options_.rho) {
      cols_.softness = 1 / (*rho * cost_scale_);
    }
    // Potentials keep rounding errors as large as the first epsilon's, so that has a limit.
    const bool scale_down = options_.accelerate && !options_.warm_start;
    set_stage(scale_down ? std::min(usual_epsilon * deviation_, 1e8 * final_epsilon_) : 0);
  }

  void set_stage(double epsilon) {
    epsilon_ = epsilon > 1.5 * final_epsilon_ ? epsilon : final_epsilon_;
  }

  void match_masses() {
    masses_ = {rows_.total_weight(), cols_.total_weight()};
    geometry_.reduce(masses_, Reduction::sum);
    const auto [a, b] = masses_;
    require_positive(operation_, "the sum of the source weights", a);
    require_positive(operation_, "the sum of the target weights", b);
    if (!is_balanced(options_)) return;
    require(same_mass(a, b),
            "{}: balanced transport needs equal masses, but the source weights sum to {} and the "
            "target weights to {}; normalise them, or set rho",
            operation_, a, b);
    cols_.scale_weights(a / b);
    masses_[1] = a;
  }

  void choose_start() {
    geometry_.collectively([&] {
      if (!options_.warm_start) return;
      const Potentials& start = *options_.warm_start;
      require(start.g.size() == cols_.size(), "{}: warm_start.g has {} entries for {} targets",
              operation_, start.g.size(), cols_.size());
      require_finite(operation_, "warm_start.g", start.g);
      cols_.start_from(start.g, cost_scale_);
    });
    if constexpr (requires { geometry_.first_guess(); }) {
      if (!options_.warm_start) cols_.start_from(geometry_.first_guess(), 1);
    }
  }

  /// Updates f, and measures both marginals of the plan of the new f and the old g.
  void step(double omega) {
    cols_.softmin = sweep(geometry_, cols_.offsets(epsilon_), epsilon_,
                          [&](Index first, std::span<double> values) {
                            rows_.respond(first, values, omega, epsilon_);
                          });
    const MarginalSums rows = rows_.measure(epsilon_);
    const MarginalSums cols = cols_.measure(epsilon_);
    std::array sums{rows.error, cols.error, rows.mass, rows.exponents + cols.exponents};
    geometry_.reduce(sums, Reduction::sum);
    row_error_ = sums[0];
    col_error_ = sums[1];
    mass_ = sums[2];
    noise_ = geometry_.rounding() * (sums[2] + sums[3]);
  }

  [[nodiscard]] double error() const { return std::max(row_error_, col_error_); }

  /// A plan that moves little mass must be right relative to that mass.
  [[nodiscard]] double tolerance() const {
    return epsilon_ > final_epsilon_ ? 0.1 * mass_ : options_.threshold * std::min(mass_, 1.0);
  }

  /// Whether the marginals are within the tolerance even if rounding has flattered them.
  [[nodiscard]] bool holds() const { return error() + noise_ <= tolerance(); }

  /// Whether rounding hides further progress, or would blur the error that is about to be reported.
  [[nodiscard]] bool lost_in_rounding(bool last) const {
    if (holds()) return 5 * noise_ > tolerance();
    return error() <= ((last ? 1000 : 4) * noise_) + (100 * geometry_.rounding() * mass_);
  }

  bool refine() {
    if constexpr (requires { geometry_.refine(); }) {
      return geometry_.refine();
    } else {
      return false;
    }
  }

  /// Adding t to f and taking it from g leaves the plan alone, but not the penalties, and Sinkhorn
  /// steps find the best t very slowly when rho is large. It has a closed form (Sejourne, Vialard
  /// and Peyre, 2022): the one that makes both sides want the same mass.
  void translate() {
    const double softness = rows_.softness + cols_.softness;
    if (softness == 0) return;
    std::array wanted{rows_.wanted_mass(), cols_.wanted_mass()};
    geometry_.reduce(wanted, Reduction::sum);
    // Masses that agree but for rounding would, with a huge rho, ask for a huge step.
    if (wanted[0] <= 0 || wanted[1] <= 0) return;
    const double imbalance = std::log(wanted[0]) - std::log(wanted[1]);
    if (std::abs(imbalance) < 1e-13) return;
    rows_.shift(imbalance / softness);
    cols_.shift(-imbalance / softness);
  }

  Solution finish(Index iterations) {
    require(mass_ < 1e250, "{}: the plan's mass overflows; raise rho or epsilon", operation_);
    Solution solution;
    solution.status = {holds(), iterations, epsilon_ / cost_scale_, row_error_, col_error_};
    solution.cost_scale = cost_scale_;
    solution.epsilon = epsilon_;
    solution.col_offsets = cols_.offsets(epsilon_);

    std::array sums{rows_.dual_value() + cols_.dual_value(), cols_.has_weightless() ? 1.0 : 0.0};
    geometry_.reduce(sums, Reduction::sum);
    solution.objective = (sums[0] + (epsilon_ * ((masses_[0] * masses_[1]) - mass_))) / cost_scale_;
    // A target without weight gets no mass, so a sweep may have understated its soft-min.
    if (sums[1] > 0) cols_.softmin = geometry_.softmin_cols(rows_.offsets(epsilon_), epsilon_);
    solution.potentials = {rows_.final_potential(epsilon_, cost_scale_),
                           cols_.final_potential(epsilon_, cost_scale_)};
    solution.row_mass = std::move(rows_.mass);
    solution.col_mass = std::move(cols_.mass);
    return solution;
  }

  std::string_view operation_;
  G& geometry_;
  const SinkhornOptions& options_;
  Marginal<double> rows_;
  Marginal<double> cols_;
  Relaxation relaxation_;
  std::array<double, 2> masses_{};  // Of a and of b.
  double cost_scale_ = 1;
  double final_epsilon_ = 0;
  double deviation_ = 0;  // Of the cost, or epsilon if that is more.
  double epsilon_ = 0;    // Of the present stage.
  double row_error_ = 0;
  double col_error_ = 0;
  double mass_ = 0;   // Of the plan.
  double noise_ = 0;  // How far rounding may have moved the errors.
};

}  // namespace pleach::detail
