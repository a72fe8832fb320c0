// Over-relaxation: stepping past each Sinkhorn update, by an amount learnt from the errors.
#pragma once

#include <pleach/core/types.hpp>

#include <algorithm>
#include <cmath>

namespace pleach::detail {

/// Where a potential goes when the plain update would take it from `from` to `to`.
///
/// In units of `width`, the dual objective along one potential is z - e^z about its maximum. A step
/// of s that overshoots by less than s / (1 + |s| / 3) always gains, and for omega < 2 this one
/// does. So the objective rises at every step, however badly omega was chosen.
inline double overshoot(double from, double to, double omega, double width) {
  const double step = to - from;
  return to + ((omega - 1) * step * (3 * width / ((3 * width) + std::abs(step))));
}

/// Chooses omega. Near the solution Sinkhorn is Gauss-Seidel on a system of two blocks, so Young's
/// theory of successive over-relaxation holds: if plain steps shrink the error by lambda, relaxed
/// ones shrink it by r, where (r + omega - 1)^2 = r omega^2 lambda. The best omega is
/// 2 / (1 + sqrt(1 - lambda)), and beyond it r = omega - 1. As 1 - lambda is about proportional
/// to epsilon, 2 - omega goes with its root.
class Relaxation {
 public:
  [[nodiscard]] double omega() const { return 2 - slack_; }

  /// Starts from the omega that suits most problems at this multiple of the cost's deviation.
  void start(double relative_epsilon) { set_slack(2 * std::sqrt(relative_epsilon)); }

  /// Goes on with the same problem at `factor` times the epsilon.
  void rescale(double factor) { set_slack(slack_ * std::sqrt(factor)); }

  /// Takes the error after one more step.
  void observe(double error) {
    if (steps_++ == 0) first_error_ = error * swell_;
    // A change of omega takes about 1 / (2 - omega) steps to show.
    if (static_cast<double>(steps_) < 2 + (1 / slack_) || first_error_ <= 0) return;
    const double rate = std::pow(error / first_error_, 1 / static_cast<double>(steps_ - 1));
    const double before = slack_;
    set_slack(std::max(better_slack(std::min(rate, 1.0)), slack_ / 2));
    // Near omega = 2 the error swells for a while as omega rises. Taking that for slow progress
    // would raise omega again, far past the best.
    if (slack_ < 0.2) swell_ = std::sqrt(before / slack_);
  }

 private:
  void set_slack(double slack) {
    slack_ = std::clamp(slack, 0.002, 1.0);
    swell_ = 1;
    steps_ = 0;
  }

  [[nodiscard]] double better_slack(double rate) const {
    const double w = omega();
    if (rate <= w - 1) return 1.25 * slack_;
    const double lambda = (rate + w - 1) * (rate + w - 1) / (rate * w * w);
    return 2 - (2 / (1 + std::sqrt(std::max(1 - lambda, 0.0))));
  }

  double slack_ = 1;  // 2 - omega
  double swell_ = 1;
  double first_error_ = 0;
  Index steps_ = 0;
};

}  // namespace pleach::detail
