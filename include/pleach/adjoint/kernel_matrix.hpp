// Kernel matrices in reverse mode. A product runs on plain numbers, as one block of the tape.
#pragma once

#include <pleach/adjoint/variables.hpp>
#include <pleach/core/types.hpp>
#include <pleach/grad/reverse.hpp>
#include <pleach/kernel.hpp>

#include <cstddef>
#include <type_traits>
#include <utility>

namespace pleach {

/// What `kernel_matrix` gives for points that are variables of type V. `Plain` is the
/// `KernelMatrix` of their values, whose members of the same names these follow.
template <class Plain, class V>
class TapedKernelMatrix {
 public:
  /// The scalar of its products.
  using Scalar = V;

  /// For `kernel_matrix`.
  explicit TapedKernelMatrix(Plain values, detail::KernelInputs<V> inputs = {})
      : values_(std::move(values)), inputs_(std::move(inputs)) {}

  /// The number of rows.
  [[nodiscard]] Index rows() const { return values_.rows(); }

  /// The number of columns.
  [[nodiscard]] Index cols() const { return values_.cols(); }

  /// The matrix without its derivatives.
  [[nodiscard]] const Plain& values() const { return values_; }

  /// For `solve`.
  [[nodiscard]] const auto& inputs(detail::Internal /*tag*/) const { return inputs_; }

  /// The transpose.
  [[nodiscard]] TapedKernelMatrix transpose() const {
    return TapedKernelMatrix(values_.transpose(), {inputs_.x2, inputs_.x1, inputs_.noise});
  }

  /// The matrix plus `jitter` times the identity. The jitter may be a variable.
  template <class Jitter = double>
  [[nodiscard]] TapedKernelMatrix add_jitter(const Jitter& jitter = 1e-3) const {
    return noisy(values_.add_jitter(value_of(jitter)), Vector<Jitter>::Constant(rows(), jitter));
  }

  /// The matrix plus diag(variances), which may be variables.
  template <Dense Variances>
  [[nodiscard]] TapedKernelMatrix add_noise(const Variances& variances) const {
    const auto& noise = variances.eval();
    return noisy(values_.add_noise(detail::values_in<double>(noise)), noise.matrix().reshaped());
  }

  /// The bytes that `dense()`, `stored()` and the solvers may spend on entries.
  [[nodiscard]] TapedKernelMatrix with_memory_budget(std::size_t bytes) const {
    return TapedKernelMatrix(values_.with_memory_budget(bytes), inputs_);
  }

  /// The same matrix with its entries computed now and kept.
  [[nodiscard]] TapedKernelMatrix stored() const {
    return TapedKernelMatrix(values_.stored(), inputs_);
  }

  /// Every entry.
  [[nodiscard]] Matrix<V> dense() const {
    return custom_vjp([&](const Inputs& at) {
      return std::pair(values_.dense(), [K = values_, at](const Matrix<S>& C) {
        Inputs by = at;
        const auto derivative = K.weighted_sum_derivative(C, {.kernel = false});
        if (by.x1.size() > 0) by.x1 = derivative.x1.template cast<T>();
        if (by.x2.size() > 0) by.x2 = derivative.x2.template cast<T>();
        if (by.noise.size() > 0) by.noise = C.diagonal().template cast<T>();
        return by;
      });
    })(inputs_);
  }

  /// The product with a vector or a matrix, of variables or of plain numbers.
  template <Dense Right>
  friend detail::ShapedLike<V, Right> operator*(const TapedKernelMatrix& K, const Right& right) {
    const auto& whole = right.eval();
    return K.product(detail::values_in<S>(whole), detail::variables_in<V>(whole));
  }

  /// The product on the left.
  template <Dense Left>
  friend auto operator*(const Left& left, const TapedKernelMatrix& K) {
    return (K.transpose() * left.transpose()).transpose().eval();
  }

 private:
  using S = typename Plain::Scalar;
  using T = decltype(V::value);
  using Inputs = detail::KernelInputs<T>;

  template <class Noise>
  [[nodiscard]] TapedKernelMatrix noisy(Plain values, [[maybe_unused]] const Noise& noise) const {
    TapedKernelMatrix view(std::move(values), inputs_);
    if constexpr (detail::OfVars<Noise>) {
      if (inputs_.noise.size() == 0) view.inputs_.noise.setZero(rows(), 1);
      view.inputs_.noise += noise;
    }
    return view;
  }

  /// The cotangent C of K R gives K' C to R, and the gradient of tr(C' K R) to the inputs of K.
  [[nodiscard]] Matrix<V> product(const Matrix<S>& R, Matrix<V> variables) const {
    return custom_vjp([&](const std::pair<Inputs, Matrix<T>>& at) {
      return std::pair(Matrix<S>(values_ * R), [K = values_, at, R](const Matrix<S>& C) {
        std::pair by(detail::form_gradient(K, at.first, C, R), at.second);
        if (by.second.size() > 0) by.second = (K.transpose() * C).template cast<T>();
        return by;
      });
    })(std::pair(inputs_, std::move(variables)));
  }

  Plain values_;
  detail::KernelInputs<V> inputs_;
};

/// The product of a plain kernel matrix with variables.
template <class K, class S, detail::OfVars Right>
[[nodiscard]] auto operator*(const KernelMatrix<K, S>& matrix, const Right& right) {
  return TapedKernelMatrix<KernelMatrix<K, S>, typename Right::Scalar>(matrix) * right;
}

/// The same on the left.
template <detail::OfVars Left, class K, class S>
[[nodiscard]] auto operator*(const Left& left, const KernelMatrix<K, S>& matrix) {
  return left * TapedKernelMatrix<KernelMatrix<K, S>, typename Left::Scalar>(matrix);
}

namespace detail {

template <class K, class... X>
auto kernel_matrix_of_vars(const K& kernel, const X&... x) {
  using V = std::common_type_t<typename X::Scalar...>;
  return [&](const auto&... points) {
    KernelInputs<V> inputs{variables_in<V>(points)...};
    if (sizeof...(X) == 1) inputs.x2 = inputs.x1;
    return TapedKernelMatrix(kernel_matrix(kernel, pleach::value_of(points)...), std::move(inputs));
  }(x.eval()...);
}

}  // namespace detail
}  // namespace pleach
