// The weights W of a derivative of sum_ij W_ij K_ij.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/pairwise.hpp>

#include <Eigen/Core>

#include <algorithm>
#include <optional>

namespace pleach::detail {

/// W = U V', or W = U itself if there is no V.
template <class S>
struct Weights {
  Matrix<S> U;
  std::optional<Matrix<S>> V;

  [[nodiscard]] Weights transpose() const {
    return V ? Weights{*V, U} : Weights{U.transpose(), std::nullopt};
  }

  /// The V for which W = U V'.
  [[nodiscard]] Matrix<S> right_factor() const {
    return V ? *V : Matrix<S>::Identity(U.cols(), U.cols());
  }
};

/// The tiles of W, or of W + W' if `symmetrised`, with zeros in their padding. `other_cost` is what
/// the derivative spends on an entry besides its weight.
template <class S>
class WeightTiles {
 public:
  using Scalar = S;

  WeightTiles(const Weights<S>& W, bool symmetrised, double other_cost) : other_cost_(other_cost) {
    if (!symmetrised) {
      u_ = Points<S>(W.U, Padding::zero);
      if (W.V) v_.emplace(*W.V);
    } else if (W.V) {
      // U V' + V U' = [U V] [V U]'
      u_ = side_by_side(W.U, *W.V, Padding::zero);
      v_ = side_by_side(*W.V, W.U, Padding::repeat);
    } else {
      u_ = Points<S>(Matrix<S>(W.U + W.U.transpose()), Padding::zero);
    }
  }

  [[nodiscard]] Index rows() const { return u_.size(); }
  [[nodiscard]] Index cols() const { return v_ ? v_->size() : u_.dim(); }
  [[nodiscard]] double entry_cost() const {
    return other_cost_ + static_cast<double>(v_ ? u_.dim() : 1);
  }

  void fill(Tile<S>& tile) const {
    if (v_) {
      fold_coordinates(tile, u_, *v_, MultiplyAdd{});
    } else {
      std::copy_n(u_.panel(tile.row, tile.col), tile.cols * tile_size, tile.column(0));
    }
  }

 private:
  static Points<S> side_by_side(const Matrix<S>& A, const Matrix<S>& B, Padding padding) {
    const auto entry = [&](Index i, Index k) {
      return k < A.cols() ? A(i, k) : B(i, k - A.cols());
    };
    return {A.rows(), 2 * A.cols(), entry, padding};
  }

  Points<S> u_;
  std::optional<Points<S>> v_;
  double other_cost_;
};

}  // namespace pleach::detail
