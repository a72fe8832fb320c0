// The number types that files hold, their names in each format, and conversions between them.
#pragma once

#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <type_traits>
#include <utility>

namespace pleach::detail {

/// A type of number that a file can hold.
struct Dtype {
  char kind = 0;  ///< NumPy's letter (b, i, u or f), or B for bfloat16.
  std::size_t size = 0;
  std::string_view name;  ///< As safetensors spells it.
  char idx_code = 0;      ///< Zero where IDX has no such type.

  friend constexpr bool operator==(const Dtype&, const Dtype&) = default;
};

inline constexpr auto dtypes = std::to_array<Dtype>({
    {'b', 1, "BOOL", 0},
    {'u', 1, "U8", 0x08},
    {'i', 1, "I8", 0x09},
    {'u', 2, "U16", 0},
    {'i', 2, "I16", 0x0B},
    {'u', 4, "U32", 0},
    {'i', 4, "I32", 0x0C},
    {'u', 8, "U64", 0},
    {'i', 8, "I64", 0},
    {'f', 2, "F16", 0},
    {'B', 2, "BF16", 0},
    {'f', 4, "F32", 0x0D},
    {'f', 8, "F64", 0x0E},
});

/// The first dtype that `matches`, or one of size 0.
template <class Predicate>
constexpr Dtype find_dtype(Predicate matches) {
  const auto found = std::find_if(dtypes.begin(), dtypes.end(), matches);
  return found != dtypes.end() ? *found : Dtype{};
}

template <class S>
constexpr char dtype_kind() {
  if (std::is_same_v<S, bool>) return 'b';
  if (std::is_integral_v<S>) return std::is_signed_v<S> ? 'i' : 'u';
  if (std::is_floating_point_v<S> || std::is_same_v<S, Eigen::half>) return 'f';
  return std::is_same_v<S, Eigen::bfloat16> ? 'B' : '\0';
}

/// The dtype that stores S.
template <class S>
constexpr Dtype dtype_of() {
  constexpr Dtype dtype = find_dtype(
      [](const Dtype& type) { return type.kind == dtype_kind<S>() && type.size == sizeof(S); });
  static_assert(dtype.size != 0,
                "pleach: files hold bool, integers of up to 64 bits and floats of 16, 32 or 64 "
                "bits; cast the values to one of those");
  return dtype;
}

/// Calls `f(T{})` with the C++ type T of a dtype. Bytes stand in for bool, of which a file may
/// hold any bit pattern.
template <class F>
void with_dtype(const Dtype& dtype, F f) {
  const auto visit = [&]<class... T>(T... zero) {
    return ((dtype == dtype_of<T>() && (f(zero), true)) || ...);
  };
  if (!visit(std::int8_t{}, std::uint16_t{}, std::int16_t{}, std::uint32_t{}, std::int32_t{},
             std::uint64_t{}, std::int64_t{}, Eigen::half{0.0F}, Eigen::bfloat16{0.0F}, float{},
             double{})) {
    f(std::uint8_t{});
  }
}

/// A value of any dtype as a built-in number, without loss.
template <class T>
auto widen(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return +value;
  } else {
    return static_cast<float>(value);
  }
}

/// The bits from the highest one to the lowest: what a significand needs to hold this integer.
template <std::integral T>
int significant_bits(T value) {
  const auto bits = static_cast<std::uint64_t>(value);
  const std::uint64_t magnitude = std::cmp_less(value, 0) ? 0 - bits : bits;
  return value == 0 ? 0 : 64 - std::countl_zero(magnitude) - std::countr_zero(magnitude);
}

/// Whether S can stand for `value`: exactly if either is an integer, and without overflow if not.
template <class S, class T>
bool represents(const T& value) {
  using Bounds = std::numeric_limits<S>;
  if constexpr (std::is_integral_v<S> && std::is_integral_v<T>) {
    return std::cmp_less_equal(+Bounds::min(), value) && std::cmp_less_equal(value, +Bounds::max());
  } else if constexpr (std::is_integral_v<S>) {
    return is_finite(value) && value == std::trunc(value) &&
           value >= static_cast<T>(Bounds::min()) && value < std::ldexp(T{1}, Bounds::digits);
  } else if constexpr (std::is_integral_v<T>) {
    constexpr auto always_exact = std::int64_t{1} << std::min(Bounds::digits, 62);
    if (std::cmp_less_equal(-always_exact, value) && std::cmp_less_equal(value, always_exact)) {
      return true;
    }
    return significant_bits(value) <= Bounds::digits && represents<S>(static_cast<double>(value));
  } else if constexpr (sizeof(S) >= sizeof(T)) {
    return true;
  } else {
    return !is_finite(value) ||
           std::abs(static_cast<double>(value)) <= static_cast<double>(widen(Bounds::max()));
  }
}

/// Reverses the bytes of each of `count` elements unless `order` is the machine's.
inline void match_byte_order(char* bytes, std::size_t count, std::size_t size, std::endian order) {
  if (order == std::endian::native || size == 1) return;
  for (std::size_t k = 0; k < count; ++k)
    std::reverse(bytes + (k * size), bytes + ((k + 1) * size));
}

}  // namespace pleach::detail
