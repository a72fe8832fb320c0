// A tree as a vector of its floating-point coefficients, and the algebra on them.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>
#include <pleach/tree/reals.hpp>

#include <algorithm>
#include <cmath>
#include <type_traits>

namespace pleach {

/// How far apart `approx_equal` lets two numbers be: |a - b| <= absolute + relative max(|a|, |b|).
struct Tolerance {
  double relative = 1e-5;  ///< As a share of the larger magnitude.
  double absolute = 1e-8;  ///< What counts near zero.
};

/// The number of floating-point coefficients in a tree: the length of `ravel(tree)`.
template <class T>
[[nodiscard]] Index ravel_size(const T& tree) {
  detail::CountReals counter;
  detail::walk(detail::Path("ravel"), counter, tree);
  return counter.count;
}

/// The floating-point leaves, end to end, each in column-major order. The vector's scalar is S if
/// given, and otherwise the widest in the tree.
template <class S = void, class T>
[[nodiscard]] auto ravel(const T& tree) {
  using Scalar = std::conditional_t<std::is_void_v<S>, detail::RealOf<T>, S>;
  Vector<Scalar> flat(pleach::ravel_size(tree));
  detail::WriteReals<Scalar> writer{flat.data()};
  detail::walk(detail::Path("ravel"), writer, tree);
  return flat;
}

/// The inverse of `ravel`: `like`, with its floating-point leaves taken from `flat`.
template <class T, class Derived>
[[nodiscard]] T unravel(const T& like, const Eigen::DenseBase<Derived>& flat) {
  const Index size = pleach::ravel_size(like);
  detail::require(flat.size() == size && (flat.rows() == 1 || flat.cols() == 1 || size == 0),
                  "unravel: the tree has {} floating-point numbers, but the vector is {} x {}",
                  size, flat.rows(), flat.cols());
  const auto& values = flat.derived().eval();
  detail::ReadReals<typename Derived::Scalar> reader{values.data()};
  return detail::build<T, StopAt<>>(detail::Path("unravel"), reader, like);
}

/// A tree of the same structure and shapes, with every leaf zero.
template <class T>
[[nodiscard]] T zeros_like(const T& tree) {
  const auto zero = []<class L>(detail::Type<L> /*type*/, const detail::Path& /*path*/,
                                const L& leaf) {
    return detail::zero_leaf<L>(detail::shape_of(leaf));
  };
  return detail::build<T, StopAt<>>(detail::Path("zeros_like"), zero, tree);
}

/// `ravel(a).dot(ravel(b))`, summed in at least double precision. Throws if the trees differ.
template <class T, class U>
[[nodiscard]] auto tree_dot(const T& a, const U& b) {
  using Real = std::common_type_t<detail::RealOf<T>, detail::RealOf<U>>;
  using Sum = std::conditional_t<std::is_same_v<Real, float>, double, Real>;
  Sum sum(0);
  const auto add = [&](const auto& x, const auto& y) {
    sum += static_cast<Sum>(x) * static_cast<Sum>(y);
  };
  detail::for_each_real("tree_dot", add, a, b);
  return static_cast<Real>(sum);
}

/// `ravel(tree).norm()`, without overflow or underflow on the way.
template <class T>
[[nodiscard]] auto tree_norm(const T& tree) {
  using Real = detail::RealOf<T>;
  if constexpr (std::is_floating_point_v<Real>) {
    using Sum = std::common_type_t<Real, double>;
    Sum largest = 0;
    detail::for_each_real(
        "tree_norm", [&](Sum x) { largest = std::max(largest, std::abs(x)); }, tree);
    const Sum unit = largest > 0 && detail::is_finite(largest) ? largest : 1;
    Sum sum = 0;
    detail::for_each_real("tree_norm", [&](Sum x) { sum += (x / unit) * (x / unit); }, tree);
    return static_cast<Real>(unit * std::sqrt(sum));
  } else {
    return sqrt(tree_dot(tree, tree));
  }
}

/// Whether all floating-point coefficients are close and all others equal. A NaN is close to
/// nothing. Either side may be an Eigen expression. Throws if they differ in structure or shape.
template <class T, class U>
[[nodiscard]] bool approx_equal(const T& a, const U& b, const Tolerance& tolerance = {}) {
  detail::require_nonnegative("approx_equal", "the relative tolerance", tolerance.relative);
  detail::require_nonnegative("approx_equal", "the absolute tolerance", tolerance.absolute);
  const detail::Evaluated<T>& first = a;
  const detail::Evaluated<U>& second = b;
  detail::AllClose compare{tolerance.relative, tolerance.absolute};
  detail::walk(detail::Path("approx_equal"), compare, first, second);
  return compare.equal;
}

/// The tree with S for its floating-point type: `tree_cast<float>(Layer<double>{...})` is a
/// `Layer<float>`. Its structs must be templates on the scalar.
template <class S, class T>
[[nodiscard]] auto tree_cast(const T& tree) {
  using Result = std::conditional_t<detail::can_rebind<T, S>(), detail::Rebound<T, S>, T>;
  return detail::generate_reals<Result>("tree_cast", tree,
                                        [](Index /*k*/, const auto& value) { return value; });
}

}  // namespace pleach
