// The derivative of each function that numbers and packs have.
#pragma once

#include <pleach/scalar/dual.hpp>
#include <pleach/scalar/exponential.hpp>
#include <pleach/scalar/lanes.hpp>
#include <pleach/scalar/math.hpp>
#include <pleach/scalar/pack.hpp>
#include <pleach/scalar/trigonometric.hpp>

#include <cstddef>
#include <type_traits>

namespace pleach {
namespace detail {

/// Scalars of which at least one is a dual.
template <class... T>
concept WithDual = (AnyScalar<T> && ...) && (is_dual<T> || ...);

}  // namespace detail

/// The value and the derivatives of the side taken. The other leaves no trace, even if it is NaN.
template <class Condition, class A, class B>
  requires detail::WithDual<A, B>
PLEACH_INLINE auto select(const Condition& condition, const A& a, const B& b) {
  using D = std::common_type_t<A, B>;
  const D yes = a;
  const D no = b;
  const auto value = select(condition, yes.value, no.value);
  using Result =
      Dual<std::remove_const_t<decltype(value)>, std::tuple_size_v<decltype(D::tangent)>>;
  return Result::make(
      value, [&](std::size_t k) { return select(condition, yes.tangent[k], no.tangent[k]); });
}

namespace detail {

/// The chain rule for a function whose slope may be infinite at 0. There a direction along which
/// the argument stands still gets the derivative 0, not infinity times 0.
template <class T, std::size_t N>
PLEACH_INLINE Dual<T, N> chain_through_zero(const Dual<T, N>& x, const T& f, const T& slope) {
  return Dual<T, N>::make(f, [&](std::size_t k) {
    return select(x.value == 0 && x.tangent[k] == 0, T(0), slope * x.tangent[k]);
  });
}

}  // namespace detail

/// The smaller, with its derivatives; `a` at a tie.
template <class A, class B>
  requires detail::WithDual<A, B>
PLEACH_INLINE auto min(const A& a, const B& b) {
  return select(b < a, b, a);
}

/// The larger, with its derivatives; `a` at a tie.
template <class A, class B>
  requires detail::WithDual<A, B>
PLEACH_INLINE auto max(const A& a, const B& b) {
  return select(a < b, b, a);
}

/// a b + c.
template <class A, class B, class C>
  requires detail::WithDual<A, B, C>
PLEACH_INLINE auto fma(const A& a, const B& b, const C& c) {
  return (a * b) + c;
}

/// The slope at 0 is taken to be 0.
template <class T, std::size_t N>
PLEACH_INLINE Dual<T, N> abs(const Dual<T, N>& x) {
  return x.chain(abs(x.value), select(x.value < 0, T(-1), select(x.value > 0, T(1), T(0))));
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
  return detail::chain_through_zero(x, root, 1 / (root + root));
}

/// e^x.
template <class T, std::size_t N>
PLEACH_INLINE Dual<T, N> exp(const Dual<T, N>& x) {
  const T power = exp(x.value);
  return x.chain(power, power);
}

/// The natural logarithm.
template <class T, std::size_t N>
PLEACH_INLINE Dual<T, N> log(const Dual<T, N>& x) {
  return detail::chain_through_zero(x, log(x.value), 1 / x.value);
}

/// log(1 + x).
template <class T, std::size_t N>
PLEACH_INLINE Dual<T, N> log1p(const Dual<T, N>& x) {
  return x.chain(log1p(x.value), 1 / (1 + x.value));
}

/// The hyperbolic tangent.
template <class T, std::size_t N>
PLEACH_INLINE Dual<T, N> tanh(const Dual<T, N>& x) {
  const T value = tanh(x.value);
  return x.chain(value, 1 - (value * value));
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
  const T slope = select(y.value == 0 && x.value == 0, T(0), y.value * pow(x.value, y.value - 1));
  D result = detail::chain_through_zero(x, power, slope);
  if constexpr (!detail::ConstantOf<Y, T>) {
    result += y.chain(T(0), power * log(select(x.value > 0, x.value, T(1))));
  }
  return result;
}

}  // namespace pleach
