// The two jobs that a device runs. Together they reduce each row of a matrix that is never stored.
//
// In Fold, a thread owns a row, and its block owns a slice of the columns, whose points pass
// through shared memory a tile at a time. MergeSlices then joins each row's slices, in order. No
// thread writes where another does, so there are no atomics, and every run gives the same bits.
//
// An entry is `pair(x, y)`, for two PointViews. A reduction is as reductions.hpp describes.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/cuda/device.hpp>
#include <pleach/scalar/math.hpp>

namespace pleach::detail::gpu {

/// A point, wherever it lies: in registers, in shared memory or in global memory.
template <class S>
struct PointView {
  const S* data;
  Index stride;
  int dim;

  [[nodiscard]] PLEACH_HOST_DEVICE Index size() const { return dim; }
  PLEACH_HOST_DEVICE S operator[](Index k) const { return data[k * stride]; }
};

/// What a pass reads. The matrices are column-major, so neighbouring threads read neighbours.
template <class S>
struct Operands {
  const S* x;           ///< n x dim: the points of the rows.
  const S* y;           ///< m x dim: those of the columns.
  const S* extras;      ///< m x Reduction::extras: what else it needs of each column.
  const Index* chosen;  ///< The row of each task, or null if task i is row i.
  Index n;
  Index m;
  Index tasks;
  int dim;
};

/// One row's part of a tile, as a reduction sees it: the columns [first, first + size).
template <class Pair, class S>
struct TileRow {
  const Pair& pair;
  PointView<S> x;
  PointView<S> y;  // The first column's point. Each of the others is `y_step` further on.
  int y_step;
  const S* extras;
  int extras_step;
  Index first;
  int size;

  [[nodiscard]] PLEACH_DEVICE S entry(int j) const {
    return pair(x, PointView<S>{y.data + (j * y_step), y.stride, y.dim});
  }
  [[nodiscard]] PLEACH_DEVICE S extra(int j, int c) const { return extras[(j * extras_step) + c]; }
};

/// The part of a pass that one launch does: in the blocks from `first_block` on, the columns
/// [begin, end) of each slice.
struct Window {
  Index first_block;
  Index begin;
  Index end;
};

/// Folds each slice of each task's row into a state. If `Dim` is the points' dimension, the row's
/// point is held in registers and every loop over coordinates unrolls. If it is 0, any will do.
template <class S, class Pair, class Reduction, int Dim>
struct Fold {
  using State = typename Reduction::State;
  static constexpr int extras = Reduction::extras;
  static constexpr int capacity = Dim > 0 ? block_size*(Dim + extras) : 4096;

  /// A tile: each column's coordinates, and then its extras.
  struct Shared {
    alignas(16) S values[capacity];  // NOLINT(*-avoid-c-arrays)
  };

  struct Thread {
    State state;
    Index row;
    S point[Dim + 1];  // NOLINT(*-avoid-c-arrays): the last is unused.
  };

  Operands<S> in;
  Pair pair;
  Reduction reduction;
  Index slice_size;
  State* states;  ///< tasks x slices.
  Window window;

  [[nodiscard]] PLEACH_HOST_DEVICE int tile_points() const {
    return min(capacity / width(), int{block_size});
  }

  template <class Block>
  PLEACH_DEVICE void run(Block& block) const {
    const Index blocks_down = ceil_div(in.tasks, block_size);
    const Index index = window.first_block + block.index;
    const Index first_task = index % blocks_down * block_size;
    const Index slice = index / blocks_down;
    const Index end = min((slice * slice_size) + min(window.end, slice_size), in.m);
    const int step = tile_points();
    State* const kept = states + (slice * in.tasks) + first_task;
    S* const tile = block.shared.values;

    // Threads past the last task only help with the staging.
    const auto has_task = [&](int t) { return first_task + t < in.tasks; };
    block.step([&](int t, Thread& own) {
      if (has_task(t)) start(first_task + t, kept[t], own);
    });
    for (Index first = (slice * slice_size) + window.begin; first < end; first += step) {
      const auto size = static_cast<int>(min(end - first, step));
      block.step([&](int t, Thread& /*own*/) { stage(t, first, size, tile); });
      block.step([&](int t, Thread& own) {
        if (has_task(t)) add(own, first, size, tile);
      });
    }
    block.step([&](int t, Thread& own) {
      if (has_task(t)) kept[t] = own.state;
    });
  }

 private:
  [[nodiscard]] PLEACH_HOST_DEVICE int dim() const { return Dim > 0 ? Dim : in.dim; }

  /// The coordinates that a tile holds. A point too large for one is read where it lies.
  [[nodiscard]] PLEACH_HOST_DEVICE int staged() const {
    return dim() + extras <= capacity ? dim() : 0;
  }

  [[nodiscard]] PLEACH_HOST_DEVICE int width() const { return max(staged() + extras, 1); }

  PLEACH_DEVICE void start(Index task, const State& so_far, Thread& own) const {
    own.state = window.begin == 0 ? reduction.start(task) : so_far;
    own.row = in.chosen == nullptr ? task : in.chosen[task];
    if constexpr (Dim > 0) {
      for (int k = 0; k < Dim; ++k) own.point[k] = in.x[own.row + (k * in.n)];
    }
  }

  /// Thread t's share of copying the columns [first, first + size) into the tile.
  PLEACH_DEVICE void stage(int t, Index first, int size, S* tile) const {
    for (int e = t; e < size * (staged() + extras); e += block_size) {
      const int j = e % size;
      const int k = e / size;
      const S* const from = k < staged() ? in.y + (k * in.m) : in.extras + ((k - staged()) * in.m);
      tile[(j * width()) + k] = from[first + j];
    }
  }

  PLEACH_DEVICE void add(Thread& own, Index first, int size, const S* tile) const {
    TileRow<Pair, S> row{.pair = pair,
                         .x = {in.x + own.row, in.n, dim()},
                         .y = {tile, 1, dim()},
                         .y_step = width(),
                         .extras = tile + staged(),
                         .extras_step = width(),
                         .first = first,
                         .size = size};
    if constexpr (Dim > 0) {
      row.x = {own.point, 1, Dim};
    } else if (staged() == 0) {
      row.y = {in.y + first, in.m, dim()};
      row.y_step = 1;
    }
    reduction.add(own.state, row);
  }
};

/// Joins each task's states into its result.
template <class Reduction>
struct MergeSlices {
  struct Shared {};
  struct Thread {};

  Reduction reduction;
  Index tasks;
  Index slices;
  const typename Reduction::State* states;
  typename Reduction::Result* results;

  template <class Block>
  PLEACH_DEVICE void run(Block& block) const {
    block.step([&](int t, Thread& /*own*/) {
      const Index task = (block.index * block_size) + t;
      if (task >= tasks) return;
      typename Reduction::State state = states[task];
      if constexpr (Reduction::sliced) {
        for (Index s = 1; s < slices; ++s) reduction.merge(state, states[(s * tasks) + task]);
      }
      results[task] = reduction.finish(state);
    });
  }
};

}  // namespace pleach::detail::gpu
