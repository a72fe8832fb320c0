// From a kernel and points to lazy matrices.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>
#include <pleach/kernel/evaluation/inputs.hpp>
#include <pleach/kernel/functions/algebra.hpp>
#include <pleach/kernel/functions/lengthscale.hpp>
#include <pleach/kernel/matrix/matrix.hpp>
#include <pleach/pairwise/points.hpp>
#include <pleach/tree.hpp>

#include <Eigen/Core>

#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace pleach {
namespace detail {

template <class K, class... X>
auto kernel_matrix_of_vars(const K& kernel, const X&... x);  // Include <pleach/adjoint.hpp>.

/// Fails unless K is a kernel, and its hyperparameters are finite.
template <class K>
const K& checked_kernel(const K& kernel) {
  static_assert(Kernel<K>,
                "pleach: this is not a kernel: use a built-in one, pleach::radial(f) for a "
                "function of the squared distance, a struct with a lengthscale and a static "
                "template profile(r2, ...), or a function of two Eigen::VectorXd");
  if constexpr (Kernel<K>) {
    tree_for_each_with_path(
        [](const std::string& path, const auto& leaf) {
          for_each_coefficient(leaf, [&](Index /*k*/, const auto& value) {
            require(is_finite(value), "kernel_matrix: the kernel's {} is not finite: {}", path,
                    value);
          });
        },
        kernel);
  }
  return kernel;
}

struct MakeKernelMatrix {
  template <class K, Dense... X>
    requires(OfVars<X> || ...)
  auto operator()(const K& kernel, const X&... x) const {
    return kernel_matrix_of_vars(kernel, x...);
  }

  template <class K, OfValues X>
  auto operator()(K kernel, const X& x) const {
    using S = EngineScalar<typename X::Scalar>;
    const auto points = Points<S>::checked("kernel_matrix", "x", x);
    return make(kernel, Inputs<S>{points, points, true});
  }

  template <class K, OfValues X1, OfValues X2>
  auto operator()(K kernel, const X1& x1, const X2& x2) const {
    using S = EngineScalar<std::common_type_t<typename X1::Scalar, typename X2::Scalar>>;
    require(x1.cols() == x2.cols(), "kernel_matrix: x1 has {} columns, but x2 has {}", x1.cols(),
            x2.cols());
    return make(kernel, Inputs<S>{Points<S>::checked("kernel_matrix", "x1", x1),
                                  Points<S>::checked("kernel_matrix", "x2", x2)});
  }

 private:
  template <class K, class S>
  static auto make(const K& kernel, Inputs<S> inputs) {
    checked_kernel(kernel);
    if constexpr (Kernel<K>) return KernelMatrix<K, S>(kernel, std::move(inputs));
  }
};

}  // namespace detail

/// `kernel_matrix(kernel, x1, x2)` is the lazy matrix of `kernel(x1.row(i), x2.row(j))`, and
/// `kernel_matrix(kernel, x)` the symmetric one, which costs half as much. It copies the points,
/// and throws if one is not finite or a hyperparameter is out of range.
///
/// It is an object, so that `vmap(kernel_matrix)(kernels, broadcast(x))` makes a batch of them.
inline constexpr detail::MakeKernelMatrix kernel_matrix{};

/// A lazy matrix for each column of the points, as `kernel_matrix` would make from that column
/// alone, with that column's lengthscales.
template <class K, Dense X, Dense... X2>
  requires(sizeof...(X2) <= 1)
[[nodiscard]] auto kernel_matrices_by_column(const K& kernel, const X& x1, const X2&... x2) {
  (detail::require(x1.cols() == x2.cols(),
                   "kernel_matrices_by_column: x1 has {} columns, but x2 has {}", x1.cols(),
                   x2.cols()),
   ...);
  std::vector<decltype(kernel_matrix(kernel, x1.col(0), x2.col(0)...))> matrices;
  for (Index k = 0; k < x1.cols(); ++k) {
    const auto of_column = [&]<class Leaf>(const Leaf& leaf) -> Leaf {
      if constexpr (std::is_same_v<Leaf, Lengthscale>) {
        detail::check_lengths("lengthscale", leaf, x1.cols());
        return leaf.of_column(k);
      } else {
        return leaf;
      }
    };
    matrices.push_back(kernel_matrix(tree_map(of_column, kernel), x1.col(k), x2.col(k)...));
  }
  return matrices;
}

}  // namespace pleach
