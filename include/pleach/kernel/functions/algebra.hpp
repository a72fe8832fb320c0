// What counts as a kernel, and the kernels that are made of others.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/kernel/functions/kernels.hpp>
#include <pleach/kernel/functions/lengthscale.hpp>
#include <pleach/tree.hpp>

#include <Eigen/Core>

#include <concepts>
#include <cstddef>
#include <type_traits>
#include <utility>
#include <vector>

namespace pleach {

/// left + right.
template <class Left, class Right>
struct Sum {
  Left left{};    ///< The first kernel.
  Right right{};  ///< The second.
};

/// left * right, entry by entry.
template <class Left, class Right>
struct Product {
  Left left{};    ///< The first kernel.
  Right right{};  ///< The second.
};

/// scale * kernel.
template <class Inner>
struct Scaled {
  double scale = 1;  ///< A variance, not a standard deviation.
  Inner kernel{};    ///< What is scaled.
};

/// A kernel that sees only some columns of the points. Make one with `on_columns`.
template <class Inner>
struct OnColumns {
  Static<std::vector<Index>> columns{};  ///< From 0, in the order that the kernel sees them.
  Inner kernel{};                        ///< Of those columns.
};

/// The Kronecker product of a kernel's matrix and `tasks`. A row point has `tasks.rows()` outputs,
/// and a column point `tasks.cols()`. Make one with `multitask`.
template <class Inner>
struct Multitask {
  Inner kernel{};           ///< Between points. It has one output.
  Eigen::MatrixXd tasks{};  ///< Between outputs.
};

template <class Left, class Right>
Sum(Left, Right) -> Sum<Left, Right>;
template <class Left, class Right>
Product(Left, Right) -> Product<Left, Right>;
template <class Inner>
Scaled(double, Inner) -> Scaled<Inner>;

namespace detail {

template <std::size_t, class T>
using Repeat = T;

/// How many hyperparameters follow the first argument of `K::profile`, or -1 if there is none such.
template <class K, std::size_t... I>
constexpr int profile_arity(std::index_sequence<I...> /*tried*/ = {}) {
  if constexpr (requires { K::profile(0.0, Repeat<I, double>()...); }) {
    return sizeof...(I);
  } else if constexpr (sizeof...(I) < 8) {
    return profile_arity<K>(std::make_index_sequence<sizeof...(I) + 1>());
  } else {
    return -1;
  }
}

/// A profile that is one function, and no template, cannot be called on packs or duals.
template <class K>
concept GenericProfile =
    (profile_arity<K>() >= 0) && !requires { typename Type<decltype(&K::profile)>; };

template <class K>
concept Composite = is_instance<K, Sum> || is_instance<K, Product> || is_instance<K, Scaled> ||
                    is_instance<K, OnColumns> || is_instance<K, Multitask>;

}  // namespace detail

/// A function of the scaled squared distance: a struct whose first member is `lengthscale`, with a
/// static, generic `profile(r2, ...)` that takes each further member as an argument.
template <class K>
concept RadialKernel = requires(const K& kernel) { Lengthscale(kernel.lengthscale); } &&
                       (detail::is_instance<K, Radial> || detail::GenericProfile<K>);

namespace detail {

struct AnyKernel;  // In gp/posterior/any_kernel.hpp.

/// A kernel that is recognised by its type, and not by how it can be called.
template <class K>
concept StructuredKernel =
    Composite<K> ||
    List<Periodic, Linear, Polynomial, Constant, RbfWithGradient, AnyKernel>::contains<K> ||
    RadialKernel<K>;

}  // namespace detail

/// Any function of two points, each given as an Eigen::VectorXd. It is called once a pair, from
/// several threads, and differentiated by central differences.
template <class K>
concept FunctionKernel =
    !detail::StructuredKernel<K> && !Dense<K> &&
    std::is_invocable_r_v<double, const K&, const Eigen::VectorXd&, const Eigen::VectorXd&>;

/// What `kernel_matrix` takes.
template <class K>
concept Kernel = detail::StructuredKernel<K> || FunctionKernel<K>;

namespace detail {

template <class Left, class Right>
concept KernelOperands =
    (StructuredKernel<Left> || StructuredKernel<Right>) && Kernel<Left> && Kernel<Right>;

}  // namespace detail

/// The sum of two kernels.
template <class Left, class Right>
  requires detail::KernelOperands<Left, Right>
Sum<Left, Right> operator+(Left left, Right right) {
  return {std::move(left), std::move(right)};
}

/// The product of two kernels.
template <class Left, class Right>
  requires detail::KernelOperands<Left, Right>
Product<Left, Right> operator*(Left left, Right right) {
  return {std::move(left), std::move(right)};
}

/// A kernel times a number.
template <detail::StructuredKernel K>
Scaled<K> operator*(double scale, K kernel) {
  return {scale, std::move(kernel)};
}

/// A kernel times a number.
template <detail::StructuredKernel K>
Scaled<K> operator*(K kernel, double scale) {
  return {scale, std::move(kernel)};
}

/// `kernel` applied to these columns of the points, in this order. Its lengthscales, and any
/// restriction inside it, count the chosen columns.
template <Kernel K>
[[nodiscard]] OnColumns<K> on_columns(K kernel, std::vector<Index> columns) {
  return {{std::move(columns)}, std::move(kernel)};
}

/// The kernel with entries `kernel(x_i, y_j) tasks(a, b)` at row `i tasks.rows() + a` and column
/// `j tasks.cols() + b`.
template <Kernel K, Dense Tasks>
[[nodiscard]] Multitask<K> multitask(K kernel, const Tasks& tasks) {
  return {std::move(kernel), tasks.template cast<double>()};
}

}  // namespace pleach
