// The inputs of an operation that runs on plain numbers, as one block of the tape.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/grad/reverse.hpp>

#include <type_traits>

namespace pleach::detail {

/// x if it holds variables, which are of type V. Constants need no gradient, so they give 0 x 0.
template <class V, class X>
Matrix<V> variables_in([[maybe_unused]] const X& x) {
  static_assert(std::is_floating_point_v<decltype(V::value)>,
                "pleach: kernel matrices, solves and divergences have first derivatives only");
  if constexpr (OfVars<X>) {
    return x;
  } else {
    return {};
  }
}

/// The values of x, as a matrix of S.
template <class S, class X>
Matrix<S> values_in(const X& x) {
  return x.unaryExpr([](const auto& entry) { return static_cast<S>(value_of(entry)); });
}

/// What a kernel matrix depends on, or the gradient by that. A part that is constant is empty.
template <class S>
struct KernelInputs {
  Matrix<S> x1{};
  Matrix<S> x2{};
  Matrix<S> noise{};
};

/// The gradient of tr(U' K V) by the parts that `like` has.
template <class Plain, class T, class S>
KernelInputs<T> form_gradient(const Plain& K, const KernelInputs<T>& like, const Matrix<S>& U,
                              const Matrix<S>& V) {
  KernelInputs<T> by = like;
  const bool x1 = by.x1.size() > 0;
  const bool x2 = by.x2.size() > 0;
  if (x1 || x2) {
    const auto derivative = K.quad_form_derivative(U, V, {.kernel = false, .x1 = x1, .x2 = x2});
    if (x1) by.x1 = derivative.x1.template cast<T>();
    if (x2) by.x2 = derivative.x2.template cast<T>();
  }
  if (by.noise.size() > 0) by.noise = U.cwiseProduct(V).rowwise().sum().template cast<T>();
  return by;
}

}  // namespace pleach::detail
