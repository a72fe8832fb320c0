// Limited-memory BFGS with a strong Wolfe line search, as in Nocedal and Wright's Numerical
// Optimization.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/progress.hpp>
#include <pleach/core/types.hpp>
#include <pleach/grad/minimum.hpp>
#include <pleach/tree/ravel.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <limits>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace pleach {

/// Options of `lbfgs`.
struct LbfgsOptions {
  double tolerance = 1e-5;      ///< Stops when no entry of the gradient is larger.
  Index max_iterations = 500;   ///< The most steps.
  Index history = 10;           ///< How many past steps describe the curvature.
  double value_tolerance = 0;   ///< Stops when a step gains less than this x max(1, |value|).
  ProgressCallback progress{};  ///< Told the gradient's norm after each step.
};

namespace detail {
template <class F, class T>
Minimum<T> minimise_by_lbfgs(F& value_and_gradient, const T& start, const LbfgsOptions& options);
}  // namespace detail

/// Minimises a smooth function by L-BFGS from `start`. `value_and_gradient(x)` returns a number and
/// a tree shaped as x, as `value_and_grad(f)` does. Throws if they are not finite at `start`.
/// Elsewhere a NaN or an infinity marks a point to step back from.
template <class F, class X>
[[nodiscard]] auto lbfgs(F&& value_and_gradient, const X& start, const LbfgsOptions& options = {}) {
  return detail::minimise_by_lbfgs<F, detail::Evaluated<X>>(value_and_gradient, start, options);
}

namespace detail {

/// The inverse Hessian that the latest steps s and changes of gradient y imply.
template <class S>
class Curvature {
 public:
  explicit Curvature(Index history) : history_(to_size(history)) {}

  [[nodiscard]] bool empty() const { return pairs_.empty(); }
  void clear() { pairs_.clear(); }

  /// Skips a step along which the function is not convex, so that H stays positive definite.
  void add(Vector<S> s, Vector<S> y) {
    const S sy = s.dot(y);
    if (!(sy > std::numeric_limits<S>::epsilon() * s.norm() * y.norm())) return;
    if (pairs_.size() == history_) pairs_.erase(pairs_.begin());
    pairs_.push_back({std::move(s), std::move(y), sy});
  }

  /// -H g, by the two-loop recursion from H0 = (s'y / y'y) I. With no history it has length 1.
  [[nodiscard]] Vector<S> direction(const Vector<S>& gradient) const {
    Vector<S> q = -gradient;
    if (pairs_.empty()) {
      q /= q.cwiseAbs().maxCoeff();
      return q / q.norm();
    }
    std::vector<S> alpha(pairs_.size());
    for (std::size_t i = pairs_.size(); i-- > 0;) {
      alpha[i] = pairs_[i].s.dot(q) / pairs_[i].sy;
      q -= alpha[i] * pairs_[i].y;
    }
    q *= pairs_.back().sy / pairs_.back().y.squaredNorm();
    for (std::size_t i = 0; i < pairs_.size(); ++i) {
      q += (alpha[i] - (pairs_[i].y.dot(q) / pairs_[i].sy)) * pairs_[i].s;
    }
    return q;
  }

 private:
  struct Pair {
    Vector<S> s;
    Vector<S> y;
    S sy;
  };

  std::size_t history_;
  std::vector<Pair> pairs_;
};

/// The function along a line, at one step length.
template <class S>
struct LinePoint {
  S step = 0;
  S value = 0;
  S slope = 0;
  bool finite = true;
};

/// The next step to try between two: the minimum of the cubic through them, kept off their ends.
template <class S>
S interpolate_step(const LinePoint<S>& low, const LinePoint<S>& high) {
  const S span = high.step - low.step;
  if (!high.finite) return low.step + (span / 4);
  const S d1 = low.slope + high.slope - (3 * (high.value - low.value) / span);
  const S discriminant = (d1 * d1) - (low.slope * high.slope);
  if (!is_finite(discriminant) || discriminant < 0) return low.step + (span / 2);
  const S d2 = std::copysign(std::sqrt(discriminant), span);
  const S share = 1 - ((high.slope + d2 - d1) / (high.slope - low.slope + (2 * d2)));
  return low.step + (span * (is_finite(share) ? std::clamp<S>(share, 0.1, 0.9) : S(0.5)));
}

template <class S>
using SearchObjective = std::function<SearchPoint<S>(const Vector<S>&)>;

/// A point along `direction` that lowers the value enough and flattens the slope; failing that, the
/// lowest one seen, if any is lower than `from`.
///
/// Near a minimum, rounding hides a fall in the value long before it hides the slope. So a flatter
/// point is also accepted if its value is higher by no more than `from.error`.
template <class S>
std::optional<SearchPoint<S>> line_search(const SearchObjective<S>& objective,
                                          const SearchPoint<S>& from, const Vector<S>& direction,
                                          S longest_step) {
  constexpr S sufficient = 1e-4;
  constexpr S flatter = 0.9;
  constexpr int max_trials = 30;
  const S slope = from.gradient.dot(direction);
  const S resolution = from.error / std::max<S>(std::abs(from.value), 1);
  LinePoint<S> low{0, from.value, slope};
  LinePoint<S> high;
  bool bracketed = false;
  std::optional<SearchPoint<S>> best;
  S step = std::min<S>(1, longest_step);
  for (int trial = 0; trial < max_trials && slope < 0; ++trial) {
    SearchPoint<S> point = objective(from.x + (step * direction));
    const LinePoint<S> here{step, point.value, point.gradient.dot(direction), point.finite()};
    const bool lower = here.finite &&
                       here.value <= from.value + (sufficient * step * slope) + from.error &&
                       here.value <= low.value + from.error;
    if (lower && std::abs(here.slope) <= -flatter * slope) return point;
    if (!lower) {
      high = here;
      bracketed = true;
    } else {
      if (here.slope * (bracketed ? high.step - low.step : 1) >= 0) {
        high = low;
        bracketed = true;
      }
      low = here;
      if (here.value < (best ? best->value : from.value)) best = std::move(point);
    }
    if (bracketed && std::abs(high.step - low.step) <= resolution * low.step) break;
    if (!bracketed && step >= longest_step) break;
    step = bracketed ? interpolate_step(low, high) : std::min(4 * step, longest_step);
  }
  return best;
}

/// What a search within the library may ask for besides the public options.
struct LbfgsRules {
  std::string_view operation = "lbfgs";
  /// The most that a step may change any coordinate.
  double reach = std::numeric_limits<double>::max();
  /// If positive, this many steps in a row that gain less than the value's error end the search.
  int patience = 0;
};

/// Moves `point` downhill until it converges or can go no lower. `curvature` may come from a search
/// of a similar function.
template <class S>
SearchStatus run_lbfgs(const SearchObjective<S>& objective, SearchPoint<S>& point,
                       Curvature<S>& curvature, const LbfgsOptions& options,
                       const LbfgsRules& rules = {}) {
  SearchStatus status;
  int idle = 0;
  while (point.gradient_norm() > options.tolerance && status.iterations < options.max_iterations) {
    const Vector<S> direction = curvature.direction(point.gradient);
    const S longest_step = rules.reach / std::max<S>(direction.cwiseAbs().maxCoeff(), 1);
    auto next = line_search(objective, point, direction, longest_step);
    if (!next && curvature.empty()) {
      status.reason = StopReason::no_descent;
      break;
    }
    if (!next) {
      curvature.clear();  // The history may mislead: try once more, straight downhill.
      continue;
    }
    const S gain = (point.value - next->value) / std::max<S>(1, std::abs(next->value));
    Vector<S> step = next->x - point.x;
    // The slopes measure a gain below the value's error far better than the values do.
    const S gain_by_slopes = -(step.dot(point.gradient) + step.dot(next->gradient)) / 2;
    idle = gain_by_slopes < point.error ? idle + 1 : 0;
    curvature.add(std::move(step), next->gradient - point.gradient);
    point = std::move(*next);
    report(options.progress,
           {rules.operation, ++status.iterations, options.max_iterations, point.gradient_norm()});
    if ((options.value_tolerance > 0 && gain < options.value_tolerance) ||
        (rules.patience > 0 && idle == rules.patience)) {
      status.reason = StopReason::no_gain;
      break;
    }
  }
  if (point.gradient_norm() <= options.tolerance) status.reason = StopReason::tolerance;
  status.value = static_cast<double>(point.value);
  status.gradient_norm = point.gradient_norm();
  return status;
}

template <class F, class T>
Minimum<T> minimise_by_lbfgs(F& value_and_gradient, const T& start, const LbfgsOptions& options) {
  using S = SearchScalar<T>;
  require_search_options("lbfgs", options.tolerance, options.max_iterations);
  require_nonnegative("lbfgs", "value_tolerance", options.value_tolerance);
  require(options.history > 0, "lbfgs: history must be positive, not {}", options.history);
  constexpr S rounding = 16 * std::numeric_limits<RealOf<T>>::epsilon();
  Index evaluations = 0;
  const auto evaluate = [&](const T& x) {
    ++evaluations;
    auto at = evaluate_at("lbfgs", value_and_gradient, x, start);
    at.error = rounding * std::abs(at.value);
    return at;
  };
  auto point = evaluate(start);
  require(point.finite(), "lbfgs: the value or the gradient is not finite at the start");
  const double first_gradient = point.gradient_norm();
  Curvature<S> curvature(options.history);
  SearchStatus status =
      run_lbfgs<S>([&](const Vector<S>& x) { return evaluate(pleach::unravel(start, x)); }, point,
                   curvature, options);
  // Values with a relative error e show a descent only until the gradient has fallen by sqrt(e).
  if (status.reason == StopReason::no_descent &&
      status.gradient_norm <= std::sqrt(rounding) * first_gradient) {
    status.reason = StopReason::no_gain;
  }
  status.evaluations = evaluations;
  return Minimum<T>(pleach::unravel(start, point.x), status);
}

}  // namespace detail
}  // namespace pleach
