// A stationary kernel, as the engine's fast sum takes it.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/kernel/evaluation/fold_kernel.hpp>
#include <pleach/kernel/evaluation/gram.hpp>
#include <pleach/kernel/evaluation/inputs.hpp>
#include <pleach/kernel/functions/algebra.hpp>
#include <pleach/pairwise/fast/sum.hpp>

#include <algorithm>
#include <numbers>
#include <optional>
#include <span>
#include <type_traits>
#include <vector>

namespace pleach::detail {

/// Whether a kernel has one output, and is known to depend on x - y alone.
template <class K>
constexpr bool is_stationary() {
  if constexpr (is_instance<K, Sum> || is_instance<K, Product>) {
    return is_stationary<decltype(K::left)>() && is_stationary<decltype(K::right)>();
  } else if constexpr (is_instance<K, Scaled> || is_instance<K, OnColumns>) {
    return is_stationary<decltype(K::kernel)>();
  } else {
    return RadialKernel<K> || List<Periodic, Constant>::contains<K>;
  }
}

/// Turns a kernel of these columns into its envelope, in which each periodic part is 1 and no part
/// is negative. `ripples` receives the width of the narrowest periodic peak along each column.
template <class K>
void flatten_ripples(K& kernel, const std::vector<Index>& columns, Triple& ripples) {
  if constexpr (is_instance<K, Sum> || is_instance<K, Product>) {
    flatten_ripples(kernel.left, columns, ripples);
    flatten_ripples(kernel.right, columns, ripples);
  } else if constexpr (is_instance<K, Scaled>) {
    kernel.scale = std::abs(kernel.scale);
    flatten_ripples(kernel.kernel, columns, ripples);
  } else if constexpr (is_instance<K, OnColumns>) {
    flatten_ripples(kernel.kernel, chosen_columns(kernel, columns), ripples);
  } else if constexpr (std::is_same_v<K, Constant>) {
    kernel.value = std::abs(kernel.value);
  } else if constexpr (std::is_same_v<K, Periodic>) {
    for (Index k = 0; k < std::ssize(columns); ++k) {
      const double width = kernel.period.of_column(k) *
                           std::min(kernel.lengthscale.of_column(k), 1.0) / (2 * std::numbers::pi);
      double& least = ripples[to_size(columns[to_size(k)])];
      least = least > 0 ? std::min(least, width) : width;
    }
    kernel.lengthscale = 1e30;
  }
}

/// The kernel between each difference and the origin.
template <class K>
Stationary::Values at_differences(const K& kernel, Index dim) {
  using T = Deferred<double, K>;
  const Points<T> origin(1, dim, [](Index, Index) { return 0; });
  return [=](std::span<const Triple> differences) {
    const Points<T> x(std::ssize(differences), dim,
                      [&](Index i, Index k) { return differences[to_size(i)][to_size(k)]; });
    const Matrix<T> values = Gram<K, T>(kernel, {x, origin}).dense({});
    return std::vector<double>(values.data(), values.data() + values.size());
  };
}

/// The fast sum of a kernel on its points, if there is one and it pays.
template <class K, class S>
std::optional<FastSum<S>> approximate([[maybe_unused]] const K& kernel, const Inputs<S>& inputs,
                                      [[maybe_unused]] double tolerance) {
  if constexpr (is_stationary<K>()) {
    if (to_size(inputs.dim()) > axes) return std::nullopt;
    K envelope = kernel;
    Triple ripples{};
    flatten_ripples(envelope, indices_below(inputs.dim()), ripples);
    const auto fill_of = [&](const Points<S>& x, const Points<S>& y) -> typename FastSum<S>::Fill {
      return [tiles = Tiles<K, S>(kernel, {x, y})](Tile<S>& tile) { tiles.fill(tile); };
    };
    return FastSum<S>::plan(
        {at_differences(kernel, inputs.dim()), at_differences(envelope, inputs.dim()), ripples},
        fill_of, inputs.x, inputs.y, inputs.symmetric, tolerance);
  }
  return std::nullopt;
}

}  // namespace pleach::detail
