// sin and cos, under one name for numbers and packs.
#pragma once

#include <pleach/scalar/lanes.hpp>
#include <pleach/scalar/math.hpp>
#include <pleach/scalar/pack.hpp>

#include <array>
#include <cmath>
#include <cstddef>
#include <numbers>

namespace pleach {

using std::cos;
using std::sin;

namespace detail {

template <class S>
struct SineConstants;

// pi / 2 is split so that, up to |x| = `reach`, a count of quarter turns times a part is exact.
template <>
struct SineConstants<float> {
  static constexpr std::array half_pi{0x1.92p+0, 0x1.fb4p-12, 0x1.444p-24, 0x1.68c234c4c6629p-39};
  static constexpr float reach = 8192;
  static constexpr std::size_t terms = 5;
};

template <>
struct SineConstants<double> {
  static constexpr std::array half_pi{0x1.921fb544p+0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69,
                                      0x1.b839a252049c1p-104};
  static constexpr double reach = 1e6;
  static constexpr std::size_t terms = 8;
};

/// -1 / First!, 1 / (First + 2)!, ...: the tail of the sine's series for 3, the cosine's for 2.
template <int First, std::size_t N>
inline constexpr auto alternating_series = [] {
  std::array<double, N> c{};
  double term = 1;
  double power = First;
  for (double& coefficient : c) {
    coefficient = term /= -power * (power - 1);
    power += 2;
  }
  return c;
}();

/// sin(x + turns pi / 2), for |x| within reach.
template <class S, class Isa>
PLEACH_INLINE Pack<S, Isa> shifted_sine(const Pack<S, Isa>& x, int turns) {
  using P = Pack<S, Isa>;
  using Constants = SineConstants<S>;
  const P n = rint(x * (2 / std::numbers::pi));
  P r = x;
  PLEACH_UNROLL
  for (const double part : Constants::half_pi) r = fma(n, -part, r);

  const P r2 = r * r;
  const P sine = fma(r * r2, polynomial(r2, alternating_series<3, Constants::terms>), r);
  const P cosine = fma(r2, polynomial(r2, alternating_series<2, Constants::terms>), 1);

  // Bit 0 of the quadrant swaps sine and cosine, and bit 1 flips the sign.
  constexpr int top = (8 * sizeof(S)) - 1;
  const P quadrant = n + turns;
  const auto odd = flip_sign(P(1), shifted_integer(quadrant, top)) < 0;
  return flip_sign(select(odd, cosine, sine), shifted_integer(quadrant, top - 1));
}

}  // namespace detail

/// The sine, within 3 ulps. Beyond 8192 in float and 1e6 in double it is computed lane by lane.
template <class S, class Isa>
PLEACH_INLINE Pack<S, Isa> sin(const Pack<S, Isa>& x) {
  if (all(abs(x) <= detail::SineConstants<S>::reach)) return detail::shifted_sine(x, 0);
  return detail::each_lane([](S lane) { return std::sin(lane); }, x);
}

/// The cosine, as accurate as the sine.
template <class S, class Isa>
PLEACH_INLINE Pack<S, Isa> cos(const Pack<S, Isa>& x) {
  if (all(abs(x) <= detail::SineConstants<S>::reach)) return detail::shifted_sine(x, 1);
  return detail::each_lane([](S lane) { return std::cos(lane); }, x);
}

}  // namespace pleach
