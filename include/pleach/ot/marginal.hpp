// One side of a transport problem, as the Sinkhorn loop holds it. Nothing here communicates.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>
#include <pleach/ot/geometry.hpp>
#include <pleach/ot/relaxation.hpp>
#include <pleach/ot/rows.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <string_view>

namespace pleach::detail {

/// Fails unless there is a finite weight, zero or more, for each of `count` points.
inline void check_weights(std::string_view operation, std::string_view side,
                          const Eigen::VectorXd& weights, Index count) {
  require(weights.size() == count, "{}: the {} has {} rows but {} weights", operation, side, count,
          weights.size());
  for (Index i = 0; i < count; ++i) {
    require(is_finite(weights[i]) && weights[i] >= 0,
            "{}: weights must be finite and not negative, but the {} has {} at row {}", operation,
            side, weights[i], i);
  }
}

/// Whether two masses are equal but for the rounding of weights that were normalised in float.
inline bool same_mass(double a, double b) { return std::abs(a - b) <= 1e-5 * std::max(a, b); }

/// Sums over the points of one side.
struct MarginalSums {
  double error = 0;      ///< |marginal - wanted marginal|.
  double mass = 0;       ///< The marginal.
  double exponents = 0;  ///< The marginal times |offset| / epsilon: what magnifies rounding.
};

/// The weights w and the potential f of some points. With the soft-min T over the other side, their
/// marginal is w exp((f - T) / epsilon), and the one that they want is w exp(-f / rho).
template <class T>
class Marginal {
 public:
  T softness = 0;  ///< 1 / rho, or 0 for a constraint.
  Vector<T> softmin;
  Vector<T> mass;  ///< The marginal when it was last measured.

  explicit Marginal(const Vector<T>& weights)
      : softmin(weights.size()),
        mass(weights.size()),
        weights_(weights),
        log_weights_(weights.size()),
        potential_(Vector<T>::Zero(weights.size())),
        scratch_(weights.size()) {
    scale_weights(1);
  }

  [[nodiscard]] Index size() const { return weights_.size(); }
  [[nodiscard]] T total_weight() const { return weights_.sum(); }

  [[nodiscard]] bool has_weightless() const {
    return std::find(weights_.begin(), weights_.end(), T{0}) != weights_.end();
  }

  void scale_weights(T factor) {
    for (Index i = 0; i < size(); ++i) {
      weights_[i] *= factor;
      log_weights_[i] = weights_[i] > 0 ? weights_[i] : 1;
    }
    log_in_place(log_weights_.data(), size());
  }

  /// The potential of a point without weight stays 0 until the end, as nothing depends on it.
  void start_from(const Vector<T>& potential, T unit) {
    for (Index i = 0; i < size(); ++i) potential_[i] = weights_[i] > 0 ? potential[i] * unit : 0;
  }

  void shift(T amount) {
    for (Index i = 0; i < size(); ++i) potential_[i] += weights_[i] > 0 ? amount : 0;
  }

  void average_with(const Marginal& other) {
    for (Index i = 0; i < size(); ++i) potential_[i] = (potential_[i] + other.potential_[i]) / 2;
  }

  /// Valid until the next call of a member.
  const Vector<T>& offsets(T epsilon) {
    for (Index i = 0; i < size(); ++i) scratch_[i] = offset(i, epsilon);
    return scratch_;
  }

  /// Takes the soft-mins of some points, updates them, and gives their offsets back.
  void respond(Index first, std::span<T> values, T omega, T epsilon) {
    const T tau = damping(epsilon);
    Index i = first;
    for (T& value : values) {
      softmin[i] = value;
      update(i, omega, epsilon, tau);
      value = offset(i++, epsilon);
    }
  }

  void update(T omega, T epsilon) {
    const T tau = damping(epsilon);
    for (Index i = 0; i < size(); ++i) update(i, omega, epsilon, tau);
  }

  MarginalSums measure(T epsilon) {
    const T sharpness = 1 / epsilon;
    weigh(mass, [&](Index i) { return (potential_[i] - softmin[i]) * sharpness; });
    const Vector<T>& wanted = wanted_marginal();
    MarginalSums sums;
    for (Index i = 0; i < size(); ++i) {
      sums.error += std::abs(mass[i] - wanted[i]);
      sums.mass += mass[i];
      sums.exponents += wanted[i] * std::abs((potential_[i] * sharpness) + log_weights_[i]);
    }
    return sums;
  }

  T wanted_mass() { return wanted_marginal().sum(); }

  /// This side's term of the dual objective: <w, f>, or rho <w, 1 - exp(-f / rho)>.
  [[nodiscard]] T dual_value() const {
    T sum = 0;
    for (Index i = 0; i < size(); ++i) {
      const T f = potential_[i];
      sum += weights_[i] * (softness > 0 ? -std::expm1(-softness * f) / softness : f);
    }
    return sum;
  }

  /// The potential in other units, extended to the points without weight that have a partner.
  [[nodiscard]] Vector<T> final_potential(T epsilon, T unit) const {
    Vector<T> result(size());
    for (Index i = 0; i < size(); ++i) {
      const bool extend = weights_[i] == 0 && softmin[i] < forbidden<T> / 2;
      result[i] = (extend ? damping(epsilon) * softmin[i] : potential_[i]) / unit;
    }
    return result;
  }

 private:
  /// tau = rho / (rho + epsilon). The best potential for a soft-min T is tau T.
  [[nodiscard]] T damping(T epsilon) const { return 1 / (1 + (softness * epsilon)); }

  [[nodiscard]] T offset(Index i, T epsilon) const {
    return weights_[i] > 0 ? potential_[i] + (epsilon * log_weights_[i]) : -forbidden<T>;
  }

  void update(Index i, T omega, T epsilon, T tau) {
    if (weights_[i] == 0) return;
    potential_[i] = overshoot(potential_[i], tau * softmin[i], omega, tau * epsilon);
  }

  /// out[i] = w[i] exp(exponent(i)), held short of overflow.
  template <class Exponent>
  void weigh(Vector<T>& out, const Exponent& exponent) const {
    for (Index i = 0; i < size(); ++i) {
      out[i] = weights_[i] > 0 ? std::min<T>(exponent(i) + log_weights_[i], 600) : -1000;
    }
    exp_in_place(out.data(), size());
  }

  const Vector<T>& wanted_marginal() {
    if (softness == 0) return weights_;
    weigh(scratch_, [&](Index i) { return -softness * potential_[i]; });
    return scratch_;
  }

  Vector<T> weights_;
  Vector<T> log_weights_;
  Vector<T> potential_;
  Vector<T> scratch_;
};

}  // namespace pleach::detail
