// The derivative of each function that numbers and packs have.
#pragma once

#include <pleach/scalar/dual.hpp>
#include <pleach/scalar/lanes.hpp>
#include <pleach/scalar/math.hpp>
#include <pleach/scalar/pack.hpp>
#include <pleach/scalar/transcendental.hpp>

#include <cmath>
#include <cstddef>
#include <type_traits>

namespace pleach {

using std::fmax, std::fmin;

namespace detail {

/// a < b by their values, then by each derivative in turn, and `if_equal` if all are equal.
template <class T, class Truth>
PLEACH_INLINE Truth precedes(const T& a, const T& b, Truth if_equal) {
  if constexpr (is_dual<T>) {
    for (std::size_t k = a.tangent.size(); k > 0; --k) {
      if_equal = precedes(a.tangent[k - 1], b.tangent[k - 1], if_equal);
    }
    return precedes(a.value, b.value, if_equal);
  } else {
    return a < b || (a == b && if_equal);
  }
}

/// `a < b ? yes : no`, for two sides that meet where a equals b. `abs`, `min` and `max` all use
/// this rule, so that their kinks cancel in a function such as max(x, 0) + log1p(exp(-abs(x))).
///
/// A first derivative is the mean of the two sides. That cannot give a second derivative, which
/// needs abs'(0)^2 = 1, so nested duals take the side towards which their directions lead.
template <class T, std::size_t N>
PLEACH_INLINE Dual<T, N> if_less(const Dual<T, N>& a, const Dual<T, N>& b, const Dual<T, N>& yes,
                                 const Dual<T, N>& no) {
  const auto less = a < b;
  if constexpr (Sloped<T>) {
    return select(precedes(a, b, less), yes, no);
  } else {
    const auto tie = a == b;
    return Dual<T, N>::make(select(less, yes.value, no.value), [&](std::size_t k) {
      const T mean = (yes.tangent[k] + no.tangent[k]) / 2;
      return select(tie, mean, select(less, yes.tangent[k], no.tangent[k]));
    });
  }
}

/// slope times step, where a step of 0 gives 0 even if the slope is infinite.
template <class T>
PLEACH_INLINE T rise(const T& slope, const T& step) {
  if constexpr (is_dual<T>) {
    const T product = T::make(rise(slope.value, step.value), [&](std::size_t k) {
      const auto still = overflowed(step) && slope.tangent[k] == 0;
      return select(still, 0, rise(slope.tangent[k], step.value)) +
             rise(slope.value, step.tangent[k]);
    });
    return select(overflowed(slope) && step == 0, T(0), product);
  } else if constexpr (is_var<T>) {
    return is_constant_zero(step) || (overflowed(slope) && step == 0) ? T(0) : slope * step;
  } else {
    return select(step == 0, T(0), slope * step);
  }
}

/// The chain rule for a function whose slope may be infinite. Where the argument's derivative is 0,
/// the result's is 0, and not infinity times 0.
template <class T, std::size_t N>
PLEACH_INLINE Dual<T, N> steep_chain(const Dual<T, N>& x, const T& f, const T& slope) {
  return Dual<T, N>::make(f, [&](std::size_t k) { return rise(slope, x.tangent[k]); });
}

/// 1 / x, for slopes. At either zero it is +infinity, with the derivatives of `steep_chain`.
template <class T>
PLEACH_INLINE T reciprocal(const T& x) {
  if constexpr (is_dual<T>) {
    const auto r = reciprocal(x.value);
    return T::make(r, [&](std::size_t k) { return -rise(r, rise(r, x.tangent[k])); });
  } else {
    return 1 / (x + 0);
  }
}

/// 1 - tanh(x)^2, without cancellation: it is q (2 - q) for q = 1 - tanh |x| = 2 / (e^(2 |x|) + 1).
template <class T>
PLEACH_INLINE T tanh_slope(const T& x) {
  if constexpr (is_dual<T>) {
    const auto slope = tanh_slope(x.value);
    return x.chain(slope, -2 * tanh(x.value) * slope);
  } else if constexpr (is_pack<T>) {
    const T q = 2 / (expm1_of_twice_abs(x) + 2);
    return select(abs(x) > tanh_reach<typename T::Scalar>, 0, q * (2 - q));
  } else {
    const T q = 2 / (exp(2 * abs(x)) + 1);
    return q * (2 - q);
  }
}

}  // namespace detail

/// |x|. Its slope at 0 is 0.
template <class T, std::size_t N>
PLEACH_INLINE Dual<T, N> abs(const Dual<T, N>& x) {
  if constexpr (detail::Sloped<T>) {
    return detail::if_less(x, Dual<T, N>(0), -x, x) + 0;  // The sum turns -0 into 0.
  } else {
    return x.chain(abs(x.value), select(x.value < 0, T(-1), select(x.value > 0, T(1), T(0))));
  }
}

/// The smaller, with its derivatives. Eigen's arrays find this overload in place of `std::min`.
template <class T, std::size_t N>
PLEACH_INLINE Dual<T, N> min(const Dual<T, N>& a, const Dual<T, N>& b) {
  return detail::if_less(b, a, b, a);
}

/// The larger, likewise.
template <class T, std::size_t N>
PLEACH_INLINE Dual<T, N> max(const Dual<T, N>& a, const Dual<T, N>& b) {
  return detail::if_less(a, b, b, a);
}

/// The smaller of a dual and another scalar.
template <class A, class B>
  requires detail::WithSlopes<A, B>
PLEACH_INLINE auto min(const A& a, const B& b) {
  using D = std::common_type_t<A, B>;
  return min(D(a), D(b));
}

/// The larger of a dual and another scalar.
template <class A, class B>
  requires detail::WithSlopes<A, B>
PLEACH_INLINE auto max(const A& a, const B& b) {
  using D = std::common_type_t<A, B>;
  return max(D(a), D(b));
}

/// As `min`, but passes over a NaN.
template <detail::AnyScalar A, detail::AnyScalar B>
  requires(!detail::Number<A> || !detail::Number<B>)
PLEACH_INLINE auto fmin(const A& a, const B& b) {
  using T = std::common_type_t<A, B>;
  return select(T(a) == T(a), min(a, b), b);
}

/// As `max`, but passes over a NaN.
template <detail::AnyScalar A, detail::AnyScalar B>
  requires(!detail::Number<A> || !detail::Number<B>)
PLEACH_INLINE auto fmax(const A& a, const B& b) {
  using T = std::common_type_t<A, B>;
  return select(T(a) == T(a), max(a, b), b);
}

/// a b + c.
template <class A, class B, class C>
  requires detail::WithSlopes<A, B, C>
PLEACH_INLINE auto fma(const A& a, const B& b, const C& c) {
  return (a * b) + c;
}

/// Whether the value is finite, infinite or NaN.
template <detail::Sloped T>
bool isfinite(const T& x) {
  return std::isfinite(value_of(x));
}
template <detail::Sloped T>
bool isinf(const T& x) {
  return std::isinf(value_of(x));
}
template <detail::Sloped T>
bool isnan(const T& x) {
  return std::isnan(value_of(x));
}

/// The nearest integer, whose slope is 0.
template <class T, std::size_t N>
PLEACH_INLINE Dual<T, N> rint(const Dual<T, N>& x) {
  return rint(x.value);
}

/// The largest integer that is not above x, whose slope is 0.
template <class T, std::size_t N>
PLEACH_INLINE Dual<T, N> floor(const Dual<T, N>& x) {
  return floor(x.value);
}

/// The square root.
template <class T, std::size_t N>
PLEACH_INLINE Dual<T, N> sqrt(const Dual<T, N>& x) {
  const T root = sqrt(x.value);
  return detail::steep_chain(x, root, detail::reciprocal(2 * root));
}

/// e^x.
template <class T, std::size_t N>
PLEACH_INLINE Dual<T, N> exp(const Dual<T, N>& x) {
  const T power = exp(x.value);
  // Packs are spared the test for overflow: this is the inner loop of a kernel's derivatives.
  if constexpr (detail::is_pack<T>) return x.chain(power, power);
  return detail::steep_chain(x, power, power);
}

/// The natural logarithm.
template <class T, std::size_t N>
PLEACH_INLINE Dual<T, N> log(const Dual<T, N>& x) {
  return detail::steep_chain(x, log(x.value), detail::reciprocal(x.value));
}

/// log(1 + x).
template <class T, std::size_t N>
PLEACH_INLINE Dual<T, N> log1p(const Dual<T, N>& x) {
  return detail::steep_chain(x, log1p(x.value), detail::reciprocal(1 + x.value));
}

/// The hyperbolic tangent.
template <class T, std::size_t N>
PLEACH_INLINE Dual<T, N> tanh(const Dual<T, N>& x) {
  return x.chain(tanh(x.value), detail::tanh_slope(x.value));
}

/// The sine.
template <class T, std::size_t N>
PLEACH_INLINE Dual<T, N> sin(const Dual<T, N>& x) {
  return x.chain(sin(x.value), cos(x.value));
}

/// The cosine.
template <class T, std::size_t N>
PLEACH_INLINE Dual<T, N> cos(const Dual<T, N>& x) {
  return x.chain(cos(x.value), -sin(x.value));
}

/// d x^y = y x^(y - 1) dx + x^y log(x) dy. The second term is dropped where x <= 0: at 0 that is
/// its limit, and below 0 the exponent cannot vary.
template <class X, class Y>
  requires detail::WithDual<X, Y>
PLEACH_INLINE auto pow(const X& base, const Y& exponent) {
  using D = std::common_type_t<X, Y>;
  using T = decltype(D::value);
  const D x = base;
  const D y = exponent;
  const T power = pow(x.value, y.value);
  D result = detail::steep_chain(x, power, detail::rise(T(pow(x.value, y.value - 1)), y.value));
  if constexpr (!detail::ConstantOf<Y, T>) {
    const T by_exponent = select(x.value > 0, detail::rise(log(x.value), power), T(0));
    result += detail::steep_chain(y, T(0), by_exponent);
  }
  return result;
}

}  // namespace pleach
