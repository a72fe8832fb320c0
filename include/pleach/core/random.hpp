// Draws from a Key. <random>'s distributions differ between standard libraries, so none is used.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/key.hpp>
#include <pleach/core/types.hpp>

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string_view>
#include <type_traits>
#include <utility>

namespace pleach {
namespace detail {

template <class S>
PLEACH_HOST_DEVICE constexpr void require_real_draws() {
  static_assert(!std::is_integral_v<S>,
                "pleach: uniform and normal draw real numbers: for integers use Random::below or "
                "permutation");
}

}  // namespace detail

/// A key's draws, one after another.
class Random {
 public:
  /// Ready for the first draw.
  PLEACH_HOST_DEVICE constexpr explicit Random(Key key) : counter_(detail::mix(key.seed())) {}

  /// 64 random bits.
  PLEACH_HOST_DEVICE constexpr std::uint64_t bits() {
    counter_ += detail::golden_gamma;
    return detail::mix(counter_);
  }

  /// Uniform on [0, 1), with every bit of the significand random: 53 for a double.
  template <class S = double>
  PLEACH_HOST_DEVICE constexpr S uniform() {
    detail::require_real_draws<S>();
    constexpr unsigned digits = std::numeric_limits<S>::digits;
    return static_cast<S>(bits() >> (64 - digits)) / static_cast<S>(std::uint64_t{1} << digits);
  }

  /// Uniform on 0, ..., bound - 1, without modulo bias.
  Index below(Index bound) {
    detail::require(bound > 0, "Random::below: the bound must be positive, not {}", bound);
    const auto last = static_cast<std::uint64_t>(bound - 1);
    const std::uint64_t mask = std::bit_ceil(last + 1) - 1;
    for (;;) {
      if (const std::uint64_t draw = bits() & mask; draw <= last) return static_cast<Index>(draw);
    }
  }

  /// Standard normal, by Marsaglia's polar method, which yields two draws at a time.
  double normal() {
    if (std::exchange(has_spare_, false)) return spare_;
    for (;;) {
      const double u = (2 * uniform()) - 1;
      const double v = (2 * uniform()) - 1;
      const double radius2 = (u * u) + (v * v);
      if (radius2 >= 1 || radius2 == 0) continue;
      const double scale = std::sqrt(-2 * std::log(radius2) / radius2);
      spare_ = v * scale;
      has_spare_ = true;
      return u * scale;
    }
  }

 private:
  std::uint64_t counter_;
  double spare_ = 0;
  bool has_spare_ = false;
};

namespace detail {

/// Fills row by row, so that asking for more rows leaves the earlier ones as they were.
template <class S, class Draw>
Matrix<S> draw_matrix(std::string_view operation, Key key, Index rows, Index cols, Draw draw) {
  require_real_draws<S>();
  require(rows >= 0 && cols >= 0, "{}: the shape {} x {} is negative", operation, rows, cols);
  Random random(key);
  Matrix<S> result(rows, cols);
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < cols; ++j) result(i, j) = static_cast<S>(draw(random));
  }
  return result;
}

}  // namespace detail

/// A matrix of independent draws, uniform on [0, 1).
template <class S = double>
[[nodiscard]] Matrix<S> uniform(Key key, Index rows, Index cols = 1) {
  return detail::draw_matrix<S>("uniform", key, rows, cols,
                                [](Random& random) { return random.uniform<S>(); });
}

/// A matrix of independent standard normal draws.
template <class S = double>
[[nodiscard]] Matrix<S> normal(Key key, Index rows, Index cols = 1) {
  return detail::draw_matrix<S>("normal", key, rows, cols,
                                [](Random& random) { return random.normal(); });
}

/// 0, ..., n - 1 in a uniformly random order.
[[nodiscard]] inline Indices permutation(Key key, Index n) {
  detail::require(n >= 0, "permutation: the size {} is negative", n);
  Random random(key);
  Indices order(n);
  for (Index i = 0; i < n; ++i) {
    order[i] = i;
    std::swap(order[i], order[random.below(i + 1)]);
  }
  return order;
}

}  // namespace pleach
