// The whole matrix of a kernel on its points. Slices, noise and transposition are views of it.
//
// Gram<K, S> has outputs(), entry_cost(), at(i, j), dense(sweep), product(V, transposed, sweep) and
// derivative(weights, parts, out, sweep). This file has it for kernels of one output.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/kernel/evaluation/function_tiles.hpp>
#include <pleach/kernel/evaluation/inputs.hpp>
#include <pleach/kernel/evaluation/tiles.hpp>
#include <pleach/kernel/evaluation/weights.hpp>
#include <pleach/kernel/functions/algebra.hpp>
#include <pleach/pairwise.hpp>

#include <Eigen/Core>

#include <functional>
#include <type_traits>

namespace pleach::detail {

/// The rows that a point of x makes, and the columns that a point of y makes.
struct Outputs {
  Index rows = 1;
  Index cols = 1;
};

/// Whether a point may make several rows or columns.
template <class K>
constexpr bool has_several_outputs() {
  if constexpr (is_instance<K, Sum> || is_instance<K, Product>) {
    return has_several_outputs<decltype(K::left)>() || has_several_outputs<decltype(K::right)>();
  } else if constexpr (is_instance<K, Scaled> || is_instance<K, OnColumns>) {
    return has_several_outputs<decltype(K::kernel)>();
  } else {
    return is_instance<K, Multitask> || std::is_same_v<K, RbfWithGradient>;
  }
}

/// A kernel's tiles as a source for the engine. It hides the kernel's type, at one indirect call
/// for each tile, so that the engine's sweeps are compiled once for all kernels.
template <class S>
struct KernelSource {
  using Scalar = S;
  Index height;
  Index width;
  double cost;
  std::function<void(Tile<S>&)> fill;

  /// It refers to `tiles`.
  template <class K>
  KernelSource(const Tiles<K, S>& tiles, Index x_points, Index y_points)
      : height(x_points),
        width(y_points),
        cost(tiles.entry_cost()),
        fill([&tiles](Tile<S>& tile) { tiles.fill(tile); }) {}

  [[nodiscard]] Index rows() const { return height; }
  [[nodiscard]] Index cols() const { return width; }
  [[nodiscard]] double entry_cost() const { return cost; }
};

template <class K, class S, bool Several = has_several_outputs<K>()>
class Gram {
  static_assert(!Several,
                "pleach: kernels of several outputs can be summed and scaled, but not multiplied: "
                "put the product inside the multitask kernel");

 public:
  Gram(const K& kernel, const Inputs<S>& inputs)
      : upright_(inputs.x.size() >= tile_size || inputs.x.size() >= inputs.y.size()),
        cover_(inputs.symmetric ? Cover::upper : Cover::whole),
        rows_((upright_ ? inputs.x : inputs.y).size()),
        cols_((upright_ ? inputs.y : inputs.x).size()),
        tiles_(kernel, upright_ ? inputs : inputs.transpose()) {}

  [[nodiscard]] Outputs outputs() const { return {}; }
  [[nodiscard]] double entry_cost() const { return tiles_.entry_cost(); }
  [[nodiscard]] S at(Index i, Index j) const {
    return upright_ ? tiles_.at(i, j) : tiles_.at(j, i);
  }

  [[nodiscard]] Matrix<S> dense(const Sweep& sweep) const {
    Matrix<S> entries = to_dense(source(), cover_, sweep);
    if (upright_) return entries;
    return entries.transpose();
  }

  [[nodiscard]] Matrix<S> product(const Matrix<S>& V, bool transposed, const Sweep& sweep) const {
    const Points<S> v(V, Padding::zero);
    if (cover_ == Cover::upper) return symmetric_product(source(), v, sweep);
    return detail::product(source(), v, upright_ != transposed ? Side::rows : Side::cols, sweep);
  }

  K derivative(const Weights<S>& W, DerivativeParts parts, PointDerivatives& out,
               const Sweep& sweep) const {
    if (upright_) return differentiate(W, parts, out, sweep);
    out.x.swap(out.y);
    K result = differentiate(W.transpose(), {parts.kernel, parts.x2, parts.x1}, out, sweep);
    out.x.swap(out.y);
    return result;
  }

 private:
  [[nodiscard]] KernelSource<S> source() const { return {tiles_, rows_, cols_}; }

  K differentiate(const Weights<S>& W, DerivativeParts parts, PointDerivatives& out,
                  const Sweep& sweep) const {
    typename Tiles<K, S>::Adjoint adjoint(tiles_, parts);
    // On a symmetric matrix, W and W' give the same derivative by the hyperparameters. If that is
    // all that is wanted, the upper triangle of W + W' is enough.
    const bool half = cover_ == Cover::upper && !parts.x1 && !parts.x2;
    const std::function<void(Tile<S>&)> add = [&](Tile<S>& tile) {
      if (half && tile.row == tile.col) scale_tile(tile, S{0.5});
      adjoint.add(tile);
    };
    for_each_tile_two_sided(WeightTiles<S>(W, half, 3 * entry_cost()),
                            half ? Cover::upper : Cover::whole, add, sweep);
    return adjoint.finish(1, out);
  }

  // Lanes run down a tile, so a matrix of few rows is computed as its transpose.
  bool upright_;
  Cover cover_;
  Index rows_;
  Index cols_;
  Tiles<K, S> tiles_;
};

}  // namespace pleach::detail
