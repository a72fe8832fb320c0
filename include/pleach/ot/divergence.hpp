// The Sinkhorn divergence: entropic transport without its bias, so that it is 0 for equal points.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/types.hpp>
#include <pleach/ot/bind.hpp>
#include <pleach/ot/costs.hpp>
#include <pleach/ot/options.hpp>
#include <pleach/ot/plan.hpp>
#include <pleach/ot/problem.hpp>
#include <pleach/ot/sinkhorn.hpp>
#include <pleach/scalar/dual.hpp>
#include <pleach/scalar/dual_math.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

namespace pleach {
namespace detail {

/// Adds multiples of the derivative of cost(x, y) in x: the cost's own, or else by dual numbers.
template <class Cost, class Jet = Dual<double, 4>>
class CostGradient {
 public:
  explicit CostGradient(const Cost& cost) : cost_(cost) {}

  void add(double weight, const Eigen::VectorXd& x, const Eigen::VectorXd& y,
           Eigen::VectorXd& sum) {
    if constexpr (requires { cost_.gradient(x, y); }) {
      sum += weight * cost_.gradient(x, y);
    } else if constexpr (GenericCost<Cost, Vector<Jet>>) {
      x_ = x.template cast<Jet>();
      y_ = y.template cast<Jet>();
      for (Index first = 0; first < x.size(); first += chunk) {
        const Index count = std::min(chunk, x.size() - first);
        for (Index k = 0; k < count; ++k) x_[first + k].tangent[to_size(k)] = 1;
        const Jet value = cost_(std::as_const(x_), std::as_const(y_));
        for (Index k = 0; k < count; ++k) {
          x_[first + k].tangent[to_size(k)] = 0;
          // A cost has no derivative at a cusp such as that of |x - y|, where 0 is a subgradient.
          if (is_finite(value.tangent[to_size(k)]))
            sum[first + k] += weight * value.tangent[to_size(k)];
        }
      }
    } else {
      static_assert(always_false<Cost>,
                    "pleach: the gradient of a divergence needs a cost that is generic in its "
                    "scalar, or one with a member gradient(x, y)");
    }
  }

 private:
  static constexpr Index chunk = std::tuple_size_v<decltype(Jet::tangent)>;

  const Cost& cost_;
  Vector<Jet> x_;
  Vector<Jet> y_;
};

/// Row i is the sum over j of P(i, j) times the derivative of cost(x_i, y_j) in x_i.
template <class S, class Cost>
Eigen::MatrixXd transport_gradient(const Plan<S>& plan, const Cost& cost, const Points<S>& x,
                                   const Points<S>& y) {
  const std::vector<Eigen::VectorXd> sources = as_vectors<double>(x);
  const std::vector<Eigen::VectorXd> targets = as_vectors<double>(y);
  Eigen::MatrixXd gradient(x.size(), x.dim());
  PlanAccess::visit(plan, [&](const auto& rows) {
    rows.for_each_row(16 * static_cast<double>(x.dim()), [&](const auto& row) {
      CostGradient<Cost> derivative(cost);
      Eigen::VectorXd sum = Eigen::VectorXd::Zero(x.dim());
      for (Index j = 0; j < y.size(); ++j) {
        if (row.entries[j] == 0) continue;
        derivative.add(row.entries[j], sources[to_size(row.index)], targets[to_size(j)], sum);
      }
      gradient.row(row.index) = rows.mass()[row.index] * row.to_share() * sum;
    });
  });
  return gradient;
}

}  // namespace detail

/// OT(x, y) - OT(x, x) / 2 - OT(y, y) / 2 + epsilon (|a| - |b|)^2 / 2, where OT is `reg_ot_cost`,
/// with the epsilon and the cost scale of (x, y) throughout. The cost must be symmetric.
template <class S, class Cost>
class Divergence {
 public:
  /// Divergences come from `sinkhorn_divergence`.
  Divergence(detail::Problem<S> problem, Cost cost, const SinkhornOptions& options)
      : problem_(std::move(problem)),
        cost_(std::move(cost)),
        across_(detail::solve_transport(problem_, cost_, options, problem_.is_symmetric())),
        fixed_(fix_units(options)),
        sides_(weighted_sides(options)),
        own_{solve(0, 0, fixed_), solve(1, 1, fixed_)} {
    fixed_.progress = {};  // It need not outlive this call.
  }

  /// The divergence.
  [[nodiscard]] double value() const {
    const double own = (own_[0].reg_ot_cost() + own_[1].reg_ot_cost()) / 2 / across_.cost_scale();
    const double gap = sides_[0].weights->sum() - sides_[1].weights->sum();
    return across_.reg_ot_cost() - own + (epsilon() * gap * gap / 2);
  }

  /// Whether all three solves converged.
  [[nodiscard]] bool converged() const {
    return across_.converged() && own_[0].converged() && own_[1].converged();
  }

  /// The absolute epsilon.
  [[nodiscard]] double epsilon() const { return across_.epsilon(); }

  /// The plan from x to y. A temporary gives a value.
  [[nodiscard]] const Plan<S>& plan() const& { return across_; }
  [[nodiscard]] Plan<S> plan() && { return std::move(across_); }

  /// The derivative of the value in x, a row for each point, with epsilon and the cost scale fixed.
  [[nodiscard]] Matrix<S> source_gradient() const { return gradient(0, across_); }

  /// The same in y.
  [[nodiscard]] Matrix<S> target_gradient() const {
    // The transposed plan is a step or so away from the potentials of this one.
    SinkhornOptions options = fixed_;
    const Potentials known = across_.potentials();
    options.warm_start = {known.g * across_.cost_scale(), known.f * across_.cost_scale()};
    return gradient(1, solve(1, 0, options));
  }

 private:
  /// The same settings in the cost's own units, with nothing left to depend on the points.
  [[nodiscard]] SinkhornOptions fix_units(const SinkhornOptions& given) const {
    SinkhornOptions options = given;
    options.epsilon = across_.epsilon() * across_.cost_scale();
    for (std::optional<double>* rho : {&options.rho, &options.source_rho, &options.target_rho}) {
      if (*rho) **rho *= across_.cost_scale();
    }
    options.relative_epsilon.reset();
    options.scale_cost.reset();
    options.warm_start.reset();
    return options;
  }

  [[nodiscard]] std::array<detail::Cloud<S>, 2> weighted_sides(
      const SinkhornOptions& options) const {
    std::array sides{problem_.source(), problem_.target()};
    std::tie(sides[0].weights, sides[1].weights) = problem_.weights(detail::is_balanced(options));
    return sides;
  }

  [[nodiscard]] Plan<S> solve(std::size_t from, std::size_t to,
                              const SinkhornOptions& options) const {
    const detail::Problem<S> problem(problem_.operation(), sides_[from], sides_[to]);
    return detail::solve_transport(problem, cost_, options, problem.is_symmetric());
  }

  /// A plan is optimal, so only its cost's dependence on the points counts (the envelope theorem).
  [[nodiscard]] Matrix<S> gradient(std::size_t side, const Plan<S>& outward) const {
    const detail::Points<S>& points = sides_[side].points;
    const Eigen::MatrixXd pull =
        detail::transport_gradient(outward, cost_, points, sides_[1 - side].points) -
        detail::transport_gradient(own_[side], cost_, points, points);
    return (pull / across_.cost_scale()).template cast<S>();
  }

  detail::Problem<S> problem_;
  Cost cost_;
  Plan<S> across_;
  SinkhornOptions fixed_;
  std::array<detail::Cloud<S>, 2> sides_;
  std::array<Plan<S>, 2> own_;
};

/// The Sinkhorn divergence between two batches. The arguments are as for `sinkhorn`, but the cost
/// cannot be a matrix, and a penalty must be the same on both sides.
template <class X, class Y, detail::NotOptions<SinkhornOptions> Cost>
[[nodiscard]] auto sinkhorn_divergence(const X& x, const Y& y, Cost cost,
                                       const SinkhornOptions& options = {}) {
  static_assert(!detail::is_cost_matrix<Cost>,
                "pleach: a divergence also needs the costs within each side, so pass a function of "
                "two points, not a cost_matrix");
  detail::require(!options.source_rho && !options.target_rho,
                  "sinkhorn_divergence: both sides need the same penalty; set rho alone");
  return Divergence(detail::to_problem("sinkhorn_divergence", x, y), std::move(cost), options);
}

/// The same with the squared distance for the cost.
template <class X, class Y>
[[nodiscard]] auto sinkhorn_divergence(const X& x, const Y& y,
                                       const SinkhornOptions& options = {}) {
  return sinkhorn_divergence(x, y, SqEuclidean{}, options);
}

}  // namespace pleach
