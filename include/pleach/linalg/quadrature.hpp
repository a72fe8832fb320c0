// Gauss quadrature from the coefficients of conjugate gradients.
#pragma once

#include <cmath>
#include <cstddef>
#include <vector>

namespace pleach::detail {

/// CG on A x = b with preconditioner P is the Lanczos process on M = P^-1/2 A P^-1/2, started at
/// w = P^-1/2 b. Its step lengths give the Lanczos matrix as T = L D L', with D = diag(1 / alpha)
/// and sqrt(beta) below L's unit diagonal. Then w' f(M) w ~ |w|^2 f(T)[0, 0].
struct Quadrature {
  double mass = 0;  ///< |w|^2 = b' P^-1 b
  std::vector<double> alpha{};
  std::vector<double> beta{};

  /// b' A^-1 b, from below.
  [[nodiscard]] double of_inverse() const { return alpha.empty() ? 0 : mass * resolvent(0); }

  /// w' log(M) w, by log(x / c) = the integral over t > 0 of 1 / (c + t) - 1 / (x + t). In log t
  /// the integrand is analytic within pi of the axis, so a trapezoid rule of step 1/2 errs by
  /// exp(-4 pi^2), which is below rounding.
  [[nodiscard]] double of_logarithm() const {
    if (alpha.empty()) return 0;
    constexpr double step = 0.5;
    const double c = 1 / alpha.front();
    double sum = 0;
    for (int node = -160; node <= 100; ++node) {
      const double t = c * std::exp(step * node);
      sum += t * ((1 / (c + t)) - resolvent(t));
    }
    return mass * (std::log(c) + (step * sum));
  }

 private:
  /// (T + t I)^-1 [0, 0], as a continued fraction in which nothing is subtracted.
  [[nodiscard]] double resolvent(double t) const {
    double pivot = t + (1 / alpha.back());
    for (std::size_t j = alpha.size() - 1; j-- > 0;) {
      pivot = t + (pivot / ((alpha[j] * pivot) + beta[j]));
    }
    return 1 / pivot;
  }
};

}  // namespace pleach::detail
