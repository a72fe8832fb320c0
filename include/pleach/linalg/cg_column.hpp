// What conjugate gradients does with one column, and when it stops.
#pragma once

#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>
#include <pleach/linalg/quadrature.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

namespace pleach::detail {

/// Two sums that cross the shards in one message.
using TwoSums = std::array<double, 2>;

/// What a column is iterated for, and so when it stops.
struct CgGoal {
  /// If false, the true |b - A x| must fall to `tolerance` times |b|. If true, only the quadrature
  /// is wanted, and r' P^-1 r, which measures its error, must fall by `tolerance` squared.
  bool quadrature = false;
  double tolerance = 0;
  Index max_iterations = 0;
};

/// The iteration of one column. Every decision rests on sums over all shards, so all take the same.
///
/// CG's residual r does not fall steadily, and on a singular system it grows without end. So the
/// answer is a smoothed iterate y, moved at each step to the point of least residual s on the line
/// through y and x (Zhou and Walker, 1994).
///
/// Both residuals come from recurrences, and drift from the true ones by rounding. So when s meets
/// the tolerance, the next product is A y, which gives the true residual. If that is too large, the
/// column restarts from y, for as long as restarts help. A quadrature needs neither y nor s.
template <class S>
class CgColumn {
 public:
  enum class Phase : std::uint8_t { stepping, checking, done };

  Phase phase = Phase::stepping;
  Index iterations = 0;
  double residual = 1;  ///< The solution's relative residual, in the goal's norm.
  double estimate = 1;  ///< The residual by the recurrence, for progress reports.
  Quadrature quadrature;
  Vector<S> r;

  /// `solution` starts as zeros, and receives the best iterate that was checked, or a quadrature's
  /// last. The column works on b / scale, a power of two, so that no square leaves the range.
  CgColumn(const S* b, S* solution, Index size, double scale, const CgGoal& goal)
      : r(size), goal_(goal), scale_(scale), b_(b), solution_(solution), v_(Vector<S>::Zero(size)) {
    for (Index i = 0; i < size; ++i) r[i] = scaled_b(i);
    restart();
  }

  /// Takes |b|, and starts from column j of `start`, or from zero if that is null.
  void begin(double b_norm, const Matrix<S>* start, Index j) {
    b_norm_ = b_norm;
    if (b_norm == 0) residual = estimate = 0;
    if (b_norm > 0 && start != nullptr) {
      for (Index i = 0; i < r.size(); ++i) v_[i] = static_cast<S>((*start)(i, j) / scale_);
      phase = Phase::checking;
    } else if (residual <= goal_.tolerance || goal_.max_iterations == 0) {
      phase = Phase::done;
    }
  }

  /// Takes z = P^-1 r and r' z, and turns to the next direction.
  void turn(const S* z, double rz) {
    if (!is_finite(rz) || rz < 0) return pause();
    const double beta = rz_ > 0 ? rz / rz_ : 0;
    if (goal_.quadrature) {
      if (iterations == 0) {
        first_rz_ = rz;
        quadrature.mass = rz * scale_ * scale_;  // It underflows for a tiny b, where rz does not.
      } else {
        quadrature.beta.push_back(beta);
      }
      if (first_rz_ > 0) residual = estimate = std::sqrt(rz / first_rz_);
      if (residual <= goal_.tolerance || iterations >= goal_.max_iterations) return pause();
    }
    if (rz == 0) return pause();
    for (Index i = 0; i < r.size(); ++i) v_[i] = z[i] + (static_cast<S>(beta) * v_[i]);
    rz_ = rz;
  }

  /// What it needs multiplied by A: the direction, or the iterate to check.
  [[nodiscard]] const Vector<S>& operand() const { return v_; }

  /// Takes A v and v' A v for v = operand(), and updates x and r. Returns this shard's part of
  /// s' (s - r) and of |s - r|^2.
  TwoSums advance(const S* Av, double curvature) {
    broke_down_ = !is_finite(curvature) || curvature <= 0;
    if (phase == Phase::checking) {
      for (Index i = 0; i < r.size(); ++i) r[i] = scaled_b(i) - Av[i];
      restart();
    }
    TwoSums sums{0, 0};
    if (phase == Phase::checking || broke_down_) return sums;
    const double alpha = rz_ / curvature;
    for (Index i = 0; i < r.size(); ++i) {
      x_[i] += alpha * v_[i];
      r[i] = static_cast<S>(r[i] - (alpha * Av[i]));
      const double s = goal_.quadrature ? 0 : s_[i];
      sums[0] += s * (s - r[i]);
      sums[1] += (s - r[i]) * (s - r[i]);
    }
    if (goal_.quadrature) quadrature.alpha.push_back(alpha);
    ++iterations;
    return sums;
  }

  /// Takes the totals from `advance`, and updates y and s. Returns this shard's part of |s|^2 and
  /// of |diag(A) x|^2.
  TwoSums smooth(const TwoSums& totals, const Vector<S>& diagonal) {
    const bool sound = is_finite(totals[0] + totals[1]);
    broke_down_ |= !sound;
    const double weight = sound && totals[1] > 0 ? totals[0] / totals[1] : 0;
    TwoSums sums{0, 0};
    for (Index i = 0; i < s_.size(); ++i) {
      if (weight != 0) {
        y_[i] += weight * (x_[i] - y_[i]);
        s_[i] += weight * (r[i] - s_[i]);
      }
      sums[0] += s_[i] * s_[i];
      sums[1] += (diagonal[i] * x_[i]) * (diagonal[i] * x_[i]);
    }
    return sums;
  }

  /// Takes the totals from `smooth`, and decides what comes next.
  void judge(const TwoSums& totals) {
    const double relative = std::sqrt(totals[0]) / b_norm_;
    if (phase == Phase::checking) return judge_true(relative);
    if (broke_down_) return pause();
    if (goal_.quadrature) return;
    estimate = relative;
    // Rounding x to S changes its residual by about this much, so a lower one cannot be reached.
    const double rounding = std::sqrt(totals[1]) / b_norm_ * std::numeric_limits<S>::epsilon() / 8;
    // After a failed check the column aims lower, to leave room for the drift.
    const double aim = checked_at_ > 0 ? goal_.tolerance / 2 : goal_.tolerance;
    if (relative <= std::max(aim, rounding) || iterations >= goal_.max_iterations) pause();
  }

 private:
  [[nodiscard]] S scaled_b(Index i) const { return static_cast<S>(b_[i] / scale_); }

  template <class Iterate>
  void write_solution(const Iterate& iterate) {
    for (Index i = 0; i < r.size(); ++i) solution_[i] = static_cast<S>(scale_ * iterate[i]);
  }

  /// Starts from v, whose residual is r.
  void restart() {
    x_ = v_.template cast<double>();
    rz_ = 0;
    if (goal_.quadrature) return;
    y_ = x_;
    s_ = r.template cast<double>();
  }

  /// Stops stepping. A quadrature is then done, and a solve has y checked.
  void pause() {
    phase = goal_.quadrature ? Phase::done : Phase::checking;
    if (goal_.quadrature) return write_solution(x_);
    for (Index i = 0; i < r.size(); ++i) v_[i] = static_cast<S>(y_[i]);
  }

  /// Takes the true residual of v. Keeps v if it is the best so far, and restarts if that may help.
  void judge_true(double relative) {
    phase = Phase::done;
    if (!is_finite(relative)) return;
    if (iterations > 0 && relative > 0.7 * residual) ++stalls_;
    if (relative < residual) {
      residual = estimate = relative;
      write_solution(v_);
    }
    if (residual <= goal_.tolerance || iterations >= goal_.max_iterations) return;
    if (iterations == checked_at_ || stalls_ == 3) return;
    phase = Phase::stepping;
    checked_at_ = iterations;
  }

  CgGoal goal_;
  double scale_;
  double b_norm_ = 0;
  double rz_ = 0;  // Zero at a fresh start.
  double first_rz_ = 0;
  const S* b_;
  S* solution_;
  Vector<S> v_;
  Vector<double> x_;
  Vector<double> y_;
  Vector<double> s_;
  Index checked_at_ = -1;
  int stalls_ = 0;
  bool broke_down_ = false;
};

}  // namespace pleach::detail
