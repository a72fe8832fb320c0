// Transposes and products of dense blocks, on the engine's inner loop. They use the instructions
// that are picked at run time, where Eigen's have only those of the compiler's flags.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/pairwise/fold.hpp>
#include <pleach/pairwise/product.hpp>
#include <pleach/pairwise/tile.hpp>
#include <pleach/scalar/dispatch.hpp>

#include <algorithm>
#include <array>
#include <concepts>
#include <type_traits>

namespace pleach::detail {

/// A block of a column-major matrix. It compiles far faster than Eigen's blocks of blocks.
template <class S>
struct BlockRef {
  S* data;
  Index rows;
  Index cols;
  Index stride;

  S& operator()(Index i, Index j) const { return data[i + (j * stride)]; }

  [[nodiscard]] BlockRef block(Index i, Index j, Index height, Index width) const {
    return {height > 0 && width > 0 ? &(*this)(i, j) : data, height, width, stride};
  }
  [[nodiscard]] BlockRef row_run(Index first, Index count) const {
    return block(first, 0, count, cols);
  }
  [[nodiscard]] BlockRef col_run(Index first, Index count) const {
    return block(0, first, rows, count);
  }

  template <std::same_as<const S> Constant>
  operator BlockRef<Constant>() const {
    return {data, rows, cols, stride};
  }
};

/// All of a column-major Eigen matrix.
template <class M>
auto block_ref(M& matrix) {
  using S = std::remove_pointer_t<decltype(matrix.data())>;
  return BlockRef<S>{matrix.data(), matrix.rows(), matrix.cols(), matrix.outerStride()};
}

/// to = from'
template <class S>
void transpose_into(BlockRef<S> to, BlockRef<const S> from) {
  with_simd<S>([=]<class P>() {
    const Index whole_rows = to.rows - (to.rows % P::size);
    const Index whole_cols = to.cols - (to.cols % P::size);
    for (Index i = 0; i < whole_rows; i += P::size) {
      for (Index j = 0; j < whole_cols; j += P::size) {
        P square[P::size];  // NOLINT(*-avoid-c-arrays): indexed by int.
        PLEACH_UNROLL
        for (int l = 0; l < P::size; ++l) square[l] = P::load(&from(j, i + l));
        transpose_packs(square);
        PLEACH_UNROLL
        for (int l = 0; l < P::size; ++l) square[l].store(&to(i, j + l));
      }
    }
    for (Index i = 0; i < to.rows; ++i) {
      for (Index j = i < whole_rows ? whole_cols : 0; j < to.cols; ++j) to(i, j) = from(j, i);
    }
  });
}

/// C += sign a B, for at most `tile_size` rows of C, and an `a` laid out as a panel.
template <class S>
void add_panel_product(BlockRef<S> C, S sign, const S* a, BlockRef<const S> B) {
  with_simd<S>([=]<class P>() {
    Index j = 0;
    const auto add = [&](Index i, Index k, const P& sum) {
      fma(sum, sign, P::load(&C(i, j + k))).store(&C(i, j + k));
    };
    for (; C.rows == tile_size && j + wide_block <= C.cols; j += wide_block) {
      fold_block<P, wide_block>(a, &B(0, j), 1, B.stride, B.rows, MultiplyAdd{}, add);
    }
    std::array<S, wide_block * tile_size> edge;  // NOLINT(*-member-init)
    const auto keep = [&](Index i, Index k, const P& sum) {
      sum.store(edge.data() + (k * tile_size) + i);
    };
    while (j < C.cols) {
      const Index count = j + wide_block <= C.cols ? wide_block : 1;
      if (count == 1) {
        fold_block<P, 1>(a, &B(0, j), 1, B.stride, B.rows, MultiplyAdd{}, keep);
      } else {
        fold_block<P, wide_block>(a, &B(0, j), 1, B.stride, B.rows, MultiplyAdd{}, keep);
      }
      for (const S* sum = edge.data(); sum < edge.data() + (count * tile_size);
           sum += tile_size, ++j) {
        Index i = 0;
        for (; i + P::size <= C.rows; i += P::size) call_inline(add, i, 0, P::load(sum + i));
        for (; i < C.rows; ++i) C(i, j) += sign * sum[i];
      }
    }
  });
}

/// C += sign A B, on this thread. If `transposed`, the block holds A'.
template <class S>
void add_dense_product(BlockRef<S> C, S sign, BlockRef<const S> A, bool transposed,
                       BlockRef<const S> B) {
  constexpr Index run = 512 / sizeof(S);         // 32 KiB of A stay in the first-level cache.
  alignas(64) std::array<S, run * tile_size> a;  // NOLINT(*-member-init)
  for (Index k = 0; k < B.rows; k += run) {
    const Index depth = std::min(run, B.rows - k);
    for (Index i = 0; i < C.rows; i += tile_size) {
      const BlockRef<S> panel{a.data(), std::min(tile_size, C.rows - i), depth, tile_size};
      if (panel.rows < tile_size) std::fill_n(a.data(), depth * tile_size, S{0});
      if (transposed) {
        transpose_into(panel, A.block(k, i, depth, panel.rows));
      } else {
        for (Index c = 0; c < depth; ++c) std::copy_n(&A(i, k + c), panel.rows, &panel(0, c));
      }
      add_panel_product(C.row_run(i, panel.rows), sign, a.data(), B.row_run(k, depth));
    }
  }
}

}  // namespace pleach::detail
