// Small generated data sets. Each is drawn row by row, so more rows leave the earlier ones alone.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/key.hpp>
#include <pleach/core/random.hpp>
#include <pleach/core/types.hpp>
#include <pleach/data/dataset.hpp>

#include <array>
#include <cmath>
#include <numbers>
#include <string_view>
#include <type_traits>
#include <utility>

namespace pleach {

/// Options of `moons`.
struct MoonsOptions {
  /// The standard deviation of the noise, before the moons are centred and doubled in size.
  double noise = 0.05;
};

/// Options of `gaussians`.
struct GaussiansOptions {
  /// A row for each component; by default eight, evenly spaced on a circle of radius 2.
  Matrix<double> centers{};
  /// The standard deviation of each coordinate about its centre.
  double noise = 0.1;
};

/// Options of `sine_waves`. Each pair is the range of a uniform draw.
struct SineWavesOptions {
  Index length = 100;                                    ///< Samples in a wave.
  std::array<double, 2> amplitude{0.5, 1.5};             ///< The height of a crest.
  std::array<double, 2> frequency{1, 5};                 ///< Cycles in a wave.
  std::array<double, 2> phase{0, 2 * std::numbers::pi};  ///< In radians.
  double noise = 0;                                      ///< The standard deviation of a sample.
};

namespace detail {

template <class S>
void require_source(std::string_view operation, Index n, const double& noise) {
  static_assert(std::is_floating_point_v<S>, "pleach: generated data is float or double");
  require(n >= 0, "{}: the number of rows, {}, is negative", operation, n);
  require_nonnegative(operation, "noise", noise);
}

}  // namespace detail

/// n points on two interlocking half circles of radius 2, centred on the origin; y says which.
/// With theta uniform on (0, pi), a fair coin picks p = (cos, sin) or (1 - cos, 0.5 - sin), and the
/// point is 2 (p + noise - (0.5, 0.25)).
template <class S = double>
[[nodiscard]] Dataset<Matrix<S>, Vector<int>> moons(Key key, Index n,
                                                    const MoonsOptions& options = {}) {
  detail::require_source<S>("moons", n, options.noise);
  Random random(key);
  Matrix<S> points(n, 2);
  Vector<int> labels(n);
  for (Index i = 0; i < n; ++i) {
    const double theta = std::numbers::pi * random.uniform();
    labels(i) = static_cast<int>(random.below(2));
    const double x = labels(i) == 0 ? std::cos(theta) : 1 - std::cos(theta);
    const double y = labels(i) == 0 ? std::sin(theta) : 0.5 - std::sin(theta);
    points(i, 0) = static_cast<S>(2 * (x + (options.noise * random.normal()) - 0.5));
    points(i, 1) = static_cast<S>(2 * (y + (options.noise * random.normal()) - 0.25));
  }
  return {std::move(points), std::move(labels)};
}

/// n points from an even mixture of round Gaussians, in any dimension; y is the component.
template <class S = double>
[[nodiscard]] Dataset<Matrix<S>, Vector<int>> gaussians(Key key, Index n,
                                                        const GaussiansOptions& options = {}) {
  detail::require_source<S>("gaussians", n, options.noise);
  detail::require_finite("gaussians", "centers", options.centers);
  Matrix<double> centers = options.centers;
  if (centers.rows() == 0) {
    centers.resize(8, 2);
    for (Index k = 0; k < 8; ++k) {
      const double angle = static_cast<double>(k) * std::numbers::pi / 4;
      centers(k, 0) = 2 * std::cos(angle);
      centers(k, 1) = 2 * std::sin(angle);
    }
  }
  Random random(key);
  Matrix<S> points(n, centers.cols());
  Vector<int> labels(n);
  for (Index i = 0; i < n; ++i) {
    labels(i) = static_cast<int>(random.below(centers.rows()));
    for (Index j = 0; j < points.cols(); ++j) {
      points(i, j) = static_cast<S>(centers(labels(i), j) + (options.noise * random.normal()));
    }
  }
  return {std::move(points), std::move(labels)};
}

/// n waves as rows: X(i, j) = a sin(2 pi f j / length + p) + noise. A row of y is (a, f, p).
template <class S = double>
[[nodiscard]] Dataset<Matrix<S>, Matrix<S>> sine_waves(Key key, Index n,
                                                       const SineWavesOptions& options = {}) {
  detail::require_source<S>("sine_waves", n, options.noise);
  detail::require(options.length > 0, "sine_waves: length must be positive, not {}",
                  options.length);
  Random random(key);
  const auto draw = [&](std::string_view name, const std::array<double, 2>& range) {
    const auto& [low, high] = range;
    detail::require(detail::is_finite(low) && detail::is_finite(high) && low <= high,
                    "sine_waves: {} must be a finite range, not {} to {}", name, low, high);
    return low + ((high - low) * random.uniform());
  };
  Matrix<S> waves(n, options.length);
  Matrix<S> parameters(n, 3);
  for (Index i = 0; i < n; ++i) {
    const double amplitude = draw("amplitude", options.amplitude);
    const double frequency = draw("frequency", options.frequency);
    const double phase = draw("phase", options.phase);
    parameters.row(i) << static_cast<S>(amplitude), static_cast<S>(frequency),
        static_cast<S>(phase);
    const double step = 2 * std::numbers::pi * frequency / static_cast<double>(options.length);
    for (Index j = 0; j < options.length; ++j) {
      const double clean = amplitude * std::sin((step * static_cast<double>(j)) + phase);
      waves(i, j) = static_cast<S>(clean + (options.noise * random.normal()));
    }
  }
  return {std::move(waves), std::move(parameters)};
}

}  // namespace pleach
