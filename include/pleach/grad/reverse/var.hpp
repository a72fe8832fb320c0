// The scalar of reverse mode.
#pragma once

#include <pleach/grad/reverse/tape.hpp>
#include <pleach/scalar.hpp>

#include <Eigen/Core>

#include <concepts>
#include <cstddef>
#include <limits>
#include <type_traits>

namespace pleach {
namespace detail {

/// Scalars that meet in a `Var`.
template <class... T>
concept WithVar = (AnyScalar<T> && ...) && is_var<std::common_type_t<T...>>;

template <class F, class A, class B>
auto join_by_duals(const F& f, const A& a, const B& b);

}  // namespace detail

/// What `grad(f, reverse)` calls f with: a dual number whose one direction is a variable on the
/// tape. A function of one argument, or of one and a constant, changes only the slope, by the rules
/// of `Dual`. The tape is written where two variables meet. Comparisons look at the value alone.
template <class T>
struct Var {
  T value{};             ///< Of the function.
  T slope{};             ///< Its derivative by the variable `id`. This and `id` may change.
  detail::VarId id = 0;  ///< 0 for a constant.

  /// Zero.
  Var() = default;

  /// A constant.
  template <detail::ConstantOf<T> U>
  Var(const U& constant) : value(static_cast<T>(constant)) {}  // NOLINT(*-explicit-*)

  /// For the library.
  Var(const T& at, const T& along, detail::VarId of) : value(at), slope(along), id(of) {}

  /// For the library: the result that moves by `da` times variable a and `db` times variable b.
  PLEACH_FORCE_INLINE static Var join(const T& at, detail::VarId a, const T& da, detail::VarId b,
                                      const T& db) {
    if (b == 0) return {at, da, a};
    if (a == 0) return {at, db, b};
    if (a == b) return {at, da + db, a};
    return {at, T(1), detail::Tape<T>::node(a, da, b, db)};
  }

  /// The chain rule: f of this variable, given f and its slope at `value`.
  [[nodiscard]] Var chain(const T& f, const T& by) const { return {f, by * slope, id}; }

  using V = const Var&;
  /// Arithmetic.
  friend Var operator+(V a) { return a; }
  friend Var operator-(V a) { return {-a.value, -a.slope, a.id}; }
  friend Var operator+(V a, V b) { return join(a.value + b.value, a.id, a.slope, b.id, b.slope); }
  friend Var operator-(V a, V b) { return join(a.value - b.value, a.id, a.slope, b.id, -b.slope); }
  friend Var operator*(V a, V b) {
    return join(a.value * b.value, a.id, a.slope * b.value, b.id, a.value * b.slope);
  }
  friend Var operator/(V a, V b) {
    return detail::join_by_duals([](const auto& x, const auto& y) { return x / y; }, a, b);
  }

  // clang-format off
  template <detail::ConstantOf<T> U>
  friend Var operator+(V a, const U& b) { return {a.value + T(b), a.slope, a.id}; }
  template <detail::ConstantOf<T> U>
  friend Var operator-(V a, const U& b) { return {a.value - T(b), a.slope, a.id}; }
  template <detail::ConstantOf<T> U>
  friend Var operator*(V a, const U& b) { return a.chain(a.value * T(b), T(b)); }
  template <detail::ConstantOf<T> U>
  friend Var operator/(V a, const U& b) { return a.chain(a.value / T(b), 1 / T(b)); }
  template <detail::ConstantOf<T> U>
  friend Var operator+(const U& a, V b) { return b + a; }
  template <detail::ConstantOf<T> U>
  friend Var operator-(const U& a, V b) { return -b + a; }
  template <detail::ConstantOf<T> U>
  friend Var operator*(const U& a, V b) { return b * a; }

  template <std::convertible_to<Var> U> Var& operator+=(const U& b) { return *this = *this + b; }
  template <std::convertible_to<Var> U> Var& operator-=(const U& b) { return *this = *this - b; }
  template <std::convertible_to<Var> U> Var& operator*=(const U& b) { return *this = *this * b; }
  template <std::convertible_to<Var> U> Var& operator/=(const U& b) { return *this = *this / b; }
  // clang-format on

  /// Comparisons of the values.
  friend bool operator<(V a, V b) { return a.value < b.value; }
  friend bool operator>(V a, V b) { return a.value > b.value; }
  friend bool operator<=(V a, V b) { return a.value <= b.value; }
  friend bool operator>=(V a, V b) { return a.value >= b.value; }
  friend bool operator==(V a, V b) { return a.value == b.value; }
};

namespace detail {

/// f(a, b), by the rule for duals with one direction for each argument.
template <class F, class A, class B>
auto join_by_duals(const F& f, const A& a, const B& b) {
  using V = std::common_type_t<A, B>;
  using T = decltype(V::value);
  const auto along = []<class X>(const X& x, [[maybe_unused]] std::size_t direction) {
    if constexpr (std::is_same_v<X, V>) {
      return Dual<T, 2>::make(x.value, [&](std::size_t k) { return k == direction ? x.slope : 0; });
    } else {
      return T(x);
    }
  };
  const Dual<T, 2> y = f(along(a, 0), along(b, 1));
  return V::join(y.value, V(a).id, y.tangent[0], V(b).id, y.tangent[1]);
}

/// f(x), without multiplying the two slopes: f's goes in the result, and x's in a node of the tape.
template <class F, class T>
PLEACH_COLD Var<T> chain_apart(F f, Var<T> x) {
  const Dual<T> y = f(Dual<T>(x.value, {T(1)}));
  return {y.value, y.tangent[0], Tape<T>::node(x.id, x.slope, x.id, T(0))};
}

/// f(x), by the rule for duals. The product of f's slope and x's may overflow where the gradient
/// does not, as in log(1 + exp(100 x)). Then the two factors stay apart.
template <class F, class T>
PLEACH_FORCE_INLINE inline Var<T> chain_by_duals(F f, const Var<T>& x) {
  const Dual<T> y = f(Dual<T>(x.value, {x.slope}));
  if (overflowed(y.tangent[0]) && x.id != 0) [[unlikely]] {
    return chain_apart(f, x);
  }
  return {y.value, y.tangent[0], x.id};
}

/// `a < b ? yes : no`, for two sides that meet where a equals b. As for duals, an enclosing forward
/// derivative breaks a tie, and otherwise the slope is the mean of the two sides.
template <class T>
Var<T> if_less(const Var<T>& a, const Var<T>& b, const Var<T>& yes, const Var<T>& no) {
  if (precedes(a.value, b.value, false)) return yes;
  if (!precedes(a.value, b.value, true)) return no;
  return Var<T>::join(no.value, yes.id, yes.slope / 2, no.id, no.slope / 2);
}

}  // namespace detail

// clang-format off
#define PLEACH_UNARY(name)                                                        \
  template <class T>                                                              \
  Var<T> name(const Var<T>& x) {                                                  \
    return detail::chain_by_duals([](const Dual<T>& y) { return name(y); }, x);   \
  }
PLEACH_UNARY(floor) PLEACH_UNARY(rint)  PLEACH_UNARY(sqrt)  PLEACH_UNARY(cbrt)  PLEACH_UNARY(erf)
PLEACH_UNARY(exp)   PLEACH_UNARY(expm1) PLEACH_UNARY(log)   PLEACH_UNARY(log1p) PLEACH_UNARY(log2)
PLEACH_UNARY(log10) PLEACH_UNARY(sin)   PLEACH_UNARY(cos)   PLEACH_UNARY(tan)   PLEACH_UNARY(asin)
PLEACH_UNARY(acos)  PLEACH_UNARY(atan)  PLEACH_UNARY(sinh)  PLEACH_UNARY(cosh)  PLEACH_UNARY(tanh)
PLEACH_UNARY(asinh) PLEACH_UNARY(acosh) PLEACH_UNARY(atanh)
#undef PLEACH_UNARY

#define PLEACH_BINARY(name)                                                                  \
  template <class A, class B>                                                                \
    requires detail::WithVar<A, B>                                                           \
  auto name(const A& a, const B& b) {                                                        \
    return detail::join_by_duals([](const auto& x, const auto& y) { return name(x, y); }, a, b); \
  }
PLEACH_BINARY(pow) PLEACH_BINARY(hypot) PLEACH_BINARY(atan2)
#undef PLEACH_BINARY

/// |x|. The sum turns -0 into 0.
template <class T> Var<T> abs(const Var<T>& x) { return detail::if_less(x, {}, -x, x) + 0; }

/// The smaller and the larger. Eigen's arrays find these overloads in place of those in `std`.
template <class T> Var<T> min(const Var<T>& a, const Var<T>& b) { return detail::if_less(b, a, b, a); }
template <class T> Var<T> max(const Var<T>& a, const Var<T>& b) { return detail::if_less(a, b, b, a); }
// clang-format on

/// `condition ? a : b`, with the derivative of the side that is chosen.
template <class A, class B>
  requires detail::WithVar<A, B>
auto select(bool condition, const A& a, const B& b) {
  using V = std::common_type_t<A, B>;
  return condition ? V(a) : V(b);
}

}  // namespace pleach

/// A variable has the range and the precision of its value.
template <class T>
class std::numeric_limits<pleach::Var<T>> : public std::numeric_limits<T> {};

namespace Eigen {

/// Variables as the scalar of Eigen's matrices, alone or mixed with plain numbers. Like those, the
/// entries of a new matrix are not set.
template <class T>
struct NumTraits<pleach::Var<T>> : NumTraits<T> {
  using Real = pleach::Var<T>;
  using NonInteger = Real;
  using Nested = Real;
  using Literal = Real;
  static constexpr int RequireInitialization = 0;
};

template <class T, pleach::detail::ConstantOf<T> U, class Op>
struct ScalarBinaryOpTraits<pleach::Var<T>, U, Op> {
  using ReturnType = pleach::Var<T>;
};

template <class T, pleach::detail::ConstantOf<T> U, class Op>
struct ScalarBinaryOpTraits<U, pleach::Var<T>, Op> {
  using ReturnType = pleach::Var<T>;
};

}  // namespace Eigen
