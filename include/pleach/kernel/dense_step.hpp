// The solvers' dense product, on the engine's inner loop. It uses the instructions that are picked
// at run time, where Eigen's product has only those of the compiler's flags.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/linalg/products.hpp>
#include <pleach/pairwise.hpp>
#include <pleach/scalar.hpp>

#include <algorithm>
#include <array>

namespace pleach::detail {

/// C -= a B, for at most `tile_size` rows of C, and an `a` laid out as a panel.
template <class S>
void subtract_panel(BlockRef<S> C, const S* a, BlockRef<const S> B) {
  with_simd<S>([=]<class P>() {
    alignas(64) std::array<S, wide_block * tile_size> sums;  // NOLINT(*-member-init)
    const auto keep = [out = sums.data()](Index i, Index c, const P& sum) {
      sum.store(out + (c * tile_size) + i);
    };
    for (Index j = 0; j < C.cols;) {
      const Index width = j + wide_block <= C.cols ? wide_block : 1;
      if (width == 1) {
        fold_block<P, 1>(a, &B(0, j), 1, B.stride, B.rows, MultiplyAdd{}, keep);
      } else {
        fold_block<P, wide_block>(a, &B(0, j), 1, B.stride, B.rows, MultiplyAdd{}, keep);
      }
      for (const S* sum = sums.data(); sum < sums.data() + (width * tile_size); sum += tile_size) {
        S* const out = &C(0, j++);
        Index i = 0;
        for (; i + P::size <= C.rows; i += P::size)
          (P::load(out + i) - P::load(sum + i)).store(out + i);
        for (; i < C.rows; ++i) out[i] -= sum[i];
      }
    }
  });
}

/// C -= A B, on this thread.
template <class S>
void subtract_by_engine(BlockRef<S> C, BlockRef<const S> A, BlockRef<const S> B) {
  constexpr Index run = 512 / sizeof(S);         // 32 KiB of A stay in the first-level cache.
  alignas(64) std::array<S, run * tile_size> a;  // NOLINT(*-member-init)
  for (Index k = 0; k < A.cols; k += run) {
    const Index depth = std::min(run, A.cols - k);
    for (Index i = 0; i < A.rows; i += tile_size) {
      const Index height = std::min(tile_size, A.rows - i);
      for (Index c = 0; c < depth; ++c) {
        S* const column = a.data() + (c * tile_size);
        std::fill(std::copy_n(&A(i, k + c), height, column), column + tile_size, S{0});
      }
      subtract_panel(C.row_run(i, height), a.data(), B.row_run(k, depth));
    }
  }
}

template <class S>
inline constexpr DenseAlgebra<S> engine_algebra{subtract_by_engine<S>, 1.0};

}  // namespace pleach::detail
