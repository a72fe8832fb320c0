// A kernel of one output, bound to its points: the tiles of its matrix, and their derivatives.
//
// Tiles<K, S> mirrors the tree of K. Building one checks the hyperparameters. It has fill(tile),
// at(i, j) and entry_cost(), and an Adjoint that differentiates sum_ij W_ij K_ij in reverse:
//
//     add(W)               takes in one tile of weights, which are zero in its padding
//     total()              sum W K so far
//     finish(factor, out)  adds `factor` times the points' derivatives to `out`, and returns
//                          `factor` times those by the hyperparameters, as a K
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/types.hpp>
#include <pleach/kernel/evaluation/inputs.hpp>
#include <pleach/kernel/evaluation/measures.hpp>
#include <pleach/kernel/evaluation/profile.hpp>
#include <pleach/kernel/functions/algebra.hpp>
#include <pleach/pairwise.hpp>
#include <pleach/scalar.hpp>
#include <pleach/tree.hpp>

#include <Eigen/Core>

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

namespace pleach::detail {

/// Replaces each measure t in g[0, end) by G = w profile'(t), and adds to `sums`: sum w k, sum G t,
/// and sum w dk/dp for each hyperparameter p of the profile.
template <bool FlatAtZero, class S, class Profile>
void pull_back_profile(S* g, const S* w, Index end, const Profile& profile, double* sums) {
  constexpr std::size_t count = Profile::parameter_count + 2;
  with_simd<S, InterleavedPack>([=]<class P>() {
    std::array<P, count> totals{};
    for (Index e = 0; e < end; e += P::size) {
      const P t = P::load(g + e);
      const P weight = P::load(w + e);
      const auto k = profile.derivatives(t);
      P slope = weight * k.tangent[0];
      if constexpr (FlatAtZero) slope = select(t > 0, slope, 0);
      slope.store(g + e);
      totals[0] = fma(weight, k.value, totals[0]);
      totals[1] = fma(slope, t, totals[1]);
      PLEACH_UNROLL
      for (std::size_t p = 2; p < count; ++p) totals[p] = fma(weight, k.tangent[p - 1], totals[p]);
    }
    for (std::size_t p = 0; p < count; ++p) sums[p] += static_cast<double>(sum_lanes(totals[p]));
  });
}

/// A kernel that applies a profile to a measure of each pair.
template <class K, class S>
class Tiles {
  using PairMeasure = decltype(measure_for(std::declval<K>(), Inputs<S>()));
  using Profile = decltype(bind<S>(std::declval<K>()));

 public:
  Tiles(const K& kernel, const Inputs<S>& inputs)
      : kernel_(kernel),
        measure_(measure_for(kernel, inputs)),
        profile_(bind<S>(checked(kernel))),
        rows_(inputs.x.size()) {}

  [[nodiscard]] double entry_cost() const { return measure_.entry_cost() + 16; }
  [[nodiscard]] S at(Index i, Index j) const { return profile_(measure_.at(i, j)); }

  void fill(Tile<S>& tile) const {
    measure_.fill(tile);
    tile.map(profile_);
  }

  class Adjoint {
   public:
    Adjoint(const Tiles& tiles, DerivativeParts parts)
        : tiles_(&tiles),
          measure_(tiles.measure_, parts),
          sums_(Eigen::MatrixXd::Zero(own + 2, tile_count(tiles.rows_))) {}

    void add(const Tile<S>& W) {
      Tile<S> G = W.scratch();
      tiles_->measure_.fill(G);
      pull_back_profile<PairMeasure::flat_at_zero>(G.column(0), W.column(0), G.cols * tile_size,
                                                   tiles_->profile_,
                                                   sums_.col(W.row / tile_size).data());
      std::fill(G.column(G.cols), G.column(tile_size), S{0});
      measure_.add(G);
    }

    [[nodiscard]] double total() const { return sums_.row(0).sum(); }

    K finish(double factor, PointDerivatives& out) const {
      Eigen::VectorXd flat = measure_.finish(factor, sums_.row(1).sum(), out);
      const Index first = flat.size();
      flat.conservativeResize(first + own);
      for (Index p = 0; p < own; ++p) flat[first + p] = factor * sums_.row(p + 2).sum();
      return unravel(tiles_->kernel_, flat);
    }

   private:
    const Tiles* tiles_;
    typename PairMeasure::Adjoint measure_;
    Deferred<Eigen::MatrixXd, S> sums_;  // A column of the sums for each panel of rows.
  };

 private:
  static constexpr Index own = Profile::parameter_count;

  static const K& checked(const K& kernel) {
    if constexpr (RadialKernel<K>) {
      const Index others = ravel_size(kernel) - Lengthscale(kernel.lengthscale).size();
      require(
          others == own && static_cast<const void*>(&kernel.lengthscale) == &kernel,
          "kernel_matrix: a radial kernel holds its lengthscale first, then the {} numbers that "
          "its profile takes; this one holds {} others",
          own, others);
    }
    if constexpr (requires { kernel.check(); }) kernel.check();
    return kernel;
  }

  K kernel_;
  PairMeasure measure_;
  Profile profile_;
  Index rows_;
};

/// Two kernels joined entry by entry, by + or *.
template <class Left, class Right, class S, bool Multiplied>
class JoinedTiles {
  using K = std::conditional_t<Multiplied, Product<Left, Right>, Sum<Left, Right>>;
  using Join = std::conditional_t<Multiplied, std::multiplies<>, std::plus<>>;

 public:
  JoinedTiles(const K& kernel, const Inputs<S>& inputs)
      : left_(kernel.left, inputs), right_(kernel.right, inputs) {}

  [[nodiscard]] double entry_cost() const { return left_.entry_cost() + right_.entry_cost() + 2; }
  [[nodiscard]] S at(Index i, Index j) const { return Join{}(left_.at(i, j), right_.at(i, j)); }

  void fill(Tile<S>& tile) const {
    Tile<S> other = tile.scratch();
    left_.fill(tile);
    right_.fill(other);
    tile.map(Join{}, other);
  }

  class Adjoint {
   public:
    Adjoint(const JoinedTiles& tiles, DerivativeParts parts)
        : tiles_(&tiles), left_(tiles.left_, parts), right_(tiles.right_, parts) {}

    void add(const Tile<S>& W) {
      if constexpr (Multiplied) {
        // The weights of one factor are W times the other factor's entries.
        Tile<S> weights = W.scratch();
        tiles_->right_.fill(weights);
        weights.map(Join{}, W);
        left_.add(weights);
        tiles_->left_.fill(weights);
        weights.map(Join{}, W);
        right_.add(weights);
      } else {
        left_.add(W);
        right_.add(W);
      }
    }

    [[nodiscard]] double total() const { return left_.total() + (Multiplied ? 0 : right_.total()); }

    K finish(double factor, PointDerivatives& out) const {
      return {left_.finish(factor, out), right_.finish(factor, out)};
    }

   private:
    const JoinedTiles* tiles_;
    typename Tiles<Left, S>::Adjoint left_;
    typename Tiles<Right, S>::Adjoint right_;
  };

 private:
  Tiles<Left, S> left_;
  Tiles<Right, S> right_;
};

template <class Left, class Right, class S>
class Tiles<Sum<Left, Right>, S> : public JoinedTiles<Left, Right, S, false> {
  using JoinedTiles<Left, Right, S, false>::JoinedTiles;
};

template <class Left, class Right, class S>
class Tiles<Product<Left, Right>, S> : public JoinedTiles<Left, Right, S, true> {
  using JoinedTiles<Left, Right, S, true>::JoinedTiles;
};

template <class S>
void scale_tile(Tile<S>& tile, S scale) {
  tile.map([scale](const auto& entry) { return entry * scale; });
}

template <class Inner, class S>
class Tiles<Scaled<Inner>, S> {
 public:
  Tiles(const Scaled<Inner>& kernel, const Inputs<S>& inputs)
      : scale_(kernel.scale), inner_(kernel.kernel, inputs) {}

  [[nodiscard]] double entry_cost() const { return inner_.entry_cost() + 2; }
  [[nodiscard]] S at(Index i, Index j) const { return static_cast<S>(scale_) * inner_.at(i, j); }

  void fill(Tile<S>& tile) const {
    inner_.fill(tile);
    scale_tile(tile, static_cast<S>(scale_));
  }

  class Adjoint {
   public:
    Adjoint(const Tiles& tiles, DerivativeParts parts)
        : scale_(tiles.scale_), inner_(tiles.inner_, parts) {}

    void add(const Tile<S>& W) { inner_.add(W); }
    [[nodiscard]] double total() const { return scale_ * inner_.total(); }

    Scaled<Inner> finish(double factor, PointDerivatives& out) const {
      return {factor * inner_.total(), inner_.finish(factor * scale_, out)};
    }

   private:
    double scale_;
    typename Tiles<Inner, S>::Adjoint inner_;
  };

 private:
  double scale_;
  Tiles<Inner, S> inner_;
};

template <class Inner, class S>
class Tiles<OnColumns<Inner>, S> {
 public:
  Tiles(const OnColumns<Inner>& kernel, const Inputs<S>& inputs)
      : columns_(*kernel.columns), inner_(kernel.kernel, inputs.on_columns(columns_)) {}

  [[nodiscard]] double entry_cost() const { return inner_.entry_cost(); }
  [[nodiscard]] S at(Index i, Index j) const { return inner_.at(i, j); }
  void fill(Tile<S>& tile) const { inner_.fill(tile); }

  class Adjoint {
   public:
    Adjoint(const Tiles& tiles, DerivativeParts parts)
        : columns_(tiles.columns_), inner_(tiles.inner_, parts) {}

    void add(const Tile<S>& W) { inner_.add(W); }
    [[nodiscard]] double total() const { return inner_.total(); }

    OnColumns<Inner> finish(double factor, PointDerivatives& out) const {
      const auto add = [&](PointDerivatives& narrow) { return inner_.finish(factor, narrow); };
      return {{columns_}, add_on_columns(out, columns_, add)};
    }

   private:
    std::vector<Index> columns_;
    typename Tiles<Inner, S>::Adjoint inner_;
  };

 private:
  std::vector<Index> columns_;
  Tiles<Inner, S> inner_;
};

}  // namespace pleach::detail
