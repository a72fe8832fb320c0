// Tests for NaN and infinity that read the bits, so that -ffast-math cannot fold them away.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/types.hpp>

#include <bit>
#include <cstdint>
#include <limits>
#include <string_view>
#include <type_traits>

namespace pleach::detail {

/// The unsigned integer as wide as S.
template <class S>
using Bits = std::conditional_t<sizeof(S) == 4, std::uint32_t, std::uint64_t>;

/// The exponent field of a float or a double; all ones means infinite or NaN.
template <class S>
inline constexpr Bits<S> exponent_mask =
    (~Bits<S>{0} >> 1U) & (~Bits<S>{0} << (std::numeric_limits<S>::digits - 1U));

/// The bits of |x|. The argument is a reference because -ffast-math lets clang assume that a
/// floating-point value passed by value is finite.
template <class S>
constexpr Bits<S> magnitude_bits(const S& x) {
  return std::bit_cast<Bits<S>>(x) & (~Bits<S>{0} >> 1U);
}

template <class S>
constexpr bool is_finite(const S& x) {
  if constexpr (std::is_integral_v<S>) {
    return true;
  } else if constexpr (std::is_same_v<S, float> || std::is_same_v<S, double>) {
    return magnitude_bits(x) < exponent_mask<S>;
  } else {
    return is_finite(static_cast<double>(x));
  }
}

template <class S>
constexpr bool is_nan(const S& x) {
  return magnitude_bits(x) > exponent_mask<S>;
}

template <class Derived>
bool all_finite(const Eigen::DenseBase<Derived>& matrix) {
  const auto& values = matrix.derived().eval();
  bool finite = true;
  for (Index k = 0; k < values.size(); ++k) finite &= is_finite(values.data()[k]);
  return finite;
}

/// Fails at the first row of `matrix` that holds a NaN or an infinity.
template <class Derived>
void require_finite(std::string_view operation, std::string_view name,
                    const Eigen::DenseBase<Derived>& matrix) {
  const auto& values = matrix.derived().eval();
  if (all_finite(values)) return;
  for (Index i = 0; i < values.rows(); ++i) {
    for (Index j = 0; j < values.cols(); ++j) {
      require(is_finite(values(i, j)), "{}: {} is not finite at row {}, column {}: {}", operation,
              name, i, j, values(i, j));
    }
  }
}

/// Fails unless `value` is finite and above zero.
inline void require_positive(std::string_view operation, std::string_view name,
                             const double& value) {
  require(is_finite(value) && value > 0, "{}: {} must be positive and finite, not {}", operation,
          name, value);
}

/// Fails unless `value` is finite and zero or more.
inline void require_nonnegative(std::string_view operation, std::string_view name,
                                const double& value) {
  require(is_finite(value) && value >= 0, "{}: {} must be finite and not negative, not {}",
          operation, name, value);
}

}  // namespace pleach::detail
