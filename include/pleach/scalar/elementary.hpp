// The less common functions of <cmath>, for duals and, a lane at a time, for packs.
#pragma once

#include <pleach/scalar/dual.hpp>
#include <pleach/scalar/dual_math.hpp>
#include <pleach/scalar/math.hpp>
#include <pleach/scalar/pack.hpp>

#include <cmath>
#include <cstddef>
#include <numbers>
#include <type_traits>

namespace pleach {

using std::acos;
using std::asin;
using std::atan;
using std::atan2;
using std::cbrt;
using std::cosh;
using std::erf;
using std::expm1;
using std::hypot;
using std::log10;
using std::log2;
using std::sinh;
using std::tan;

namespace detail {

template <class T>
concept PackOrDual = is_pack_or_dual<T>;

/// y = f(x), whose derivative is `slope(x, y)`. A direction along which x stands still gets the
/// derivative 0, even where the slope is infinite.
template <class T, class F, class Slope>
T lift(const T& x, const F& f, [[maybe_unused]] const Slope& slope) {
  if constexpr (is_pack<T>) {
    return each_lane(f, x);
  } else {
    using Inner = decltype(x.value);
    const Inner y = f(x.value);
    const Inner rate = slope(x.value, y);
    return T::make(y, [&](std::size_t k) {
      // The tangent of a nested dual may be 0 and yet have derivatives of its own.
      if constexpr (is_dual<Inner>) {
        return rate * x.tangent[k];
      } else {
        return select(x.tangent[k] == 0, Inner(0), rate * x.tangent[k]);
      }
    });
  }
}

}  // namespace detail

/// The tangent.
template <detail::PackOrDual T>
T tan(const T& x) {
  return detail::lift(
      x, [](auto v) { return tan(v); }, [](auto /*v*/, auto y) { return 1 + (y * y); });
}

/// The inverse sine.
template <detail::PackOrDual T>
T asin(const T& x) {
  return detail::lift(
      x, [](auto v) { return asin(v); },
      [](auto v, auto /*y*/) { return 1 / sqrt((1 - v) * (1 + v)); });
}

/// The inverse cosine.
template <detail::PackOrDual T>
T acos(const T& x) {
  return detail::lift(
      x, [](auto v) { return acos(v); },
      [](auto v, auto /*y*/) { return -1 / sqrt((1 - v) * (1 + v)); });
}

/// The inverse tangent.
template <detail::PackOrDual T>
T atan(const T& x) {
  return detail::lift(
      x, [](auto v) { return atan(v); }, [](auto v, auto /*y*/) { return 1 / (1 + (v * v)); });
}

/// The hyperbolic sine.
template <detail::PackOrDual T>
T sinh(const T& x) {
  return detail::lift(
      x, [](auto v) { return sinh(v); }, [](auto v, auto /*y*/) { return cosh(v); });
}

/// The hyperbolic cosine.
template <detail::PackOrDual T>
T cosh(const T& x) {
  return detail::lift(
      x, [](auto v) { return cosh(v); }, [](auto v, auto /*y*/) { return sinh(v); });
}

/// e^x - 1, accurate near 0.
template <detail::PackOrDual T>
T expm1(const T& x) {
  return detail::lift(
      x, [](auto v) { return expm1(v); }, [](auto v, auto /*y*/) { return exp(v); });
}

/// The logarithm to base 2.
template <detail::PackOrDual T>
T log2(const T& x) {
  return detail::lift(
      x, [](auto v) { return log2(v); },
      []<class V>(V v, auto /*y*/) { return V(std::numbers::log2e) / v; });
}

/// The logarithm to base 10.
template <detail::PackOrDual T>
T log10(const T& x) {
  return detail::lift(
      x, [](auto v) { return log10(v); },
      []<class V>(V v, auto /*y*/) { return V(std::numbers::log10e) / v; });
}

/// The cube root.
template <detail::PackOrDual T>
T cbrt(const T& x) {
  return detail::lift(
      x, [](auto v) { return cbrt(v); }, [](auto /*v*/, auto y) { return 1 / (3 * y * y); });
}

/// The error function.
template <detail::PackOrDual T>
T erf(const T& x) {
  return detail::lift(
      x, [](auto v) { return erf(v); },
      []<class V>(V v, auto /*y*/) { return V(2 * std::numbers::inv_sqrtpi) * exp(-v * v); });
}

/// The length of (a, b), without overflow. At the origin its derivatives are taken to be 0.
template <detail::AnyScalar A, detail::AnyScalar B>
  requires detail::PackOrDual<A> || detail::PackOrDual<B>
std::common_type_t<A, B> hypot(const A& a, const B& b) {
  using T = std::common_type_t<A, B>;
  const T x = a;
  const T y = b;
  if constexpr (detail::is_pack<T>) {
    return detail::each_lane([](auto u, auto v) { return hypot(u, v); }, x, y);
  } else {
    const auto r = hypot(x.value, y.value);
    const auto divisor = select(r == 0, 1, r);
    return x.chain(r, x.value / divisor) + y.chain(0, y.value / divisor);
  }
}

/// The angle of the point (b, a). At the origin its derivatives are taken to be 0.
template <detail::AnyScalar A, detail::AnyScalar B>
  requires detail::PackOrDual<A> || detail::PackOrDual<B>
std::common_type_t<A, B> atan2(const A& a, const B& b) {
  using T = std::common_type_t<A, B>;
  const T y = a;
  const T x = b;
  if constexpr (detail::is_pack<T>) {
    return detail::each_lane([](auto u, auto v) { return atan2(u, v); }, y, x);
  } else {
    const auto r = hypot(x.value, y.value);
    const auto divisor = select(r == 0, 1, r);
    return y.chain(atan2(y.value, x.value), x.value / divisor / divisor) -
           x.chain(0, y.value / divisor / divisor);
  }
}

}  // namespace pleach
