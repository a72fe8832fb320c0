// One walk over a kernel's sums, products, scales and choices of columns, for the evaluators that
// take a pair of points at a time: the GPU's, and that of lists of pairs.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/kernel/functions/algebra.hpp>
#include <pleach/kernel/functions/kernels.hpp>
#include <pleach/kernel/functions/lengthscale.hpp>
#include <pleach/tree.hpp>

#include <numeric>
#include <type_traits>
#include <vector>

namespace pleach::detail {

/// A kernel whose profile takes x . y, and not a squared distance.
template <class K>
concept OfDotProduct = List<Linear, Polynomial, Constant>::contains<K>;

/// 0, 1, ..., count - 1.
inline std::vector<Index> indices_below(Index count) {
  std::vector<Index> indices(to_size(count));
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

/// The columns of the points that `kernel.kernel` sees, if `kernel` itself sees `columns`.
template <class Inner>
std::vector<Index> chosen_columns(const OnColumns<Inner>& kernel,
                                  const std::vector<Index>& columns) {
  std::vector<Index> chosen;
  for (const Index k : *kernel.columns) chosen.push_back(columns[to_size(k)]);
  return chosen;
}

/// A column of the points, as one leaf of a kernel sees it.
struct LeafAxis {
  Index column;
  double weight = 1;        ///< 1 / lengthscale.
  double period = 0;        ///< 0 unless the leaf is periodic.
  Index length_index = -1;  ///< Among the ravelled hyperparameters, or -1 if there is none.
  Index period_index = -1;  ///< Likewise.
};

/// The axes of a leaf that sees these columns, and whose hyperparameters begin at `first`.
template <class K>
std::vector<LeafAxis> axes_of(const K& kernel, const std::vector<Index>& columns, Index first) {
  std::vector<LeafAxis> axes;
  for (Index k = 0; !std::is_same_v<K, Constant> && k < std::ssize(columns); ++k) {
    [[maybe_unused]] LeafAxis& axis = axes.emplace_back(LeafAxis{columns[to_size(k)]});
    if constexpr (RadialKernel<K> || std::is_same_v<K, Periodic>) {
      const Lengthscale lengths(kernel.lengthscale);
      axis.weight = 1 / lengths.of_column(k);
      axis.length_index = first + (k % lengths.size());
      if constexpr (std::is_same_v<K, Periodic>) {
        axis.period = kernel.period.of_column(k);
        axis.period_index = first + lengths.size() + (k % kernel.period.size());
      }
    }
  }
  return axes;
}

/// Builds an evaluator of a checked kernel from the leaves up, by `builder.leaf(kernel, axes,
/// first)`, `builder.scaled(scale, first, inner)` and `builder.joined<Multiplied>(left, right)`.
template <class K, class Builder>
auto fold_kernel(const K& kernel, const std::vector<Index>& columns, Index first,
                 Builder& builder) {
  if constexpr (is_instance<K, Sum> || is_instance<K, Product>) {
    const auto left = fold_kernel(kernel.left, columns, first, builder);
    const auto right = fold_kernel(kernel.right, columns, first + ravel_size(kernel.left), builder);
    return builder.template joined<is_instance<K, Product>>(left, right);
  } else if constexpr (is_instance<K, Scaled>) {
    return builder.scaled(kernel.scale, first,
                          fold_kernel(kernel.kernel, columns, first + 1, builder));
  } else if constexpr (is_instance<K, OnColumns>) {
    return fold_kernel(kernel.kernel, chosen_columns(kernel, columns), first, builder);
  } else {
    return builder.leaf(kernel, axes_of(kernel, columns, first), first);
  }
}

}  // namespace pleach::detail
