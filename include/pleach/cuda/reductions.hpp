// The reductions that a thread can apply to its row. Each has
//
//     extras               how many numbers it needs of each column, besides the point
//     sliced               whether a row may be cut into slices; if so, it has merge(state, later)
//     repeated             whether it runs often enough to be compiled for each small dimension
//     start(task)          a State
//     add(state, tile)     takes in a TileRow
//     finish(state)        a Result
//
// Sums are taken in S over a tile, and in double over tiles, so their error does not grow with m.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/cuda/device.hpp>
#include <pleach/pairwise/rows.hpp>
#include <pleach/scalar/math.hpp>
#include <pleach/scalar/transcendental.hpp>

namespace pleach::detail::gpu {

/// A row's products with `Width` vectors, which are the extras.
template <class S, int Width>
struct Products {
  static constexpr int extras = Width;
  static constexpr bool sliced = true;
  static constexpr bool repeated = true;

  // NOLINTBEGIN(*-avoid-c-arrays)
  struct State {
    double sums[Width];
  };
  struct Result {
    S values[Width];
  };
  // NOLINTEND(*-avoid-c-arrays)

  [[nodiscard]] PLEACH_DEVICE State start(Index /*task*/) const { return {}; }

  template <class Tile>
  PLEACH_DEVICE void add(State& state, const Tile& tile) const {
    Result part{};
    for (int j = 0; j < tile.size; ++j) {
      const S entry = tile.entry(j);
      for (int c = 0; c < Width; ++c) part.values[c] += entry * tile.extra(j, c);
    }
    for (int c = 0; c < Width; ++c) state.sums[c] += part.values[c];
  }

  PLEACH_DEVICE void merge(State& state, const State& later) const {
    for (int c = 0; c < Width; ++c) state.sums[c] += later.sums[c];
  }

  [[nodiscard]] PLEACH_DEVICE Result finish(const State& state) const {
    Result result{};
    for (int c = 0; c < Width; ++c) result.values[c] = static_cast<S>(state.sums[c]);
    return result;
  }
};

/// What is known of a row of weights w[j] = exp((h[j] - C(i, j) - peak) / epsilon).
struct SoftmaxSummary {
  double peak;       ///< The largest h[j] - C(i, j), or -forbidden if the row has no partner.
  double log_sum;    ///< log sum w.
  double mean_cost;  ///< sum w C / sum w.
};

/// A row's softmax in one pass: whenever the peak rises, the sums so far are scaled down to match.
/// The extra is the offset h.
template <class S>
struct Softmax {
  static constexpr int extras = 1;
  static constexpr bool sliced = true;
  static constexpr bool repeated = true;

  struct State {
    S peak;
    double sum;
    double cost;
  };
  using Result = SoftmaxSummary;

  S sharpness;  ///< 1 / epsilon.

  /// Forbidden pairs and columns without weight lie far below this peak, and so weigh nothing.
  [[nodiscard]] PLEACH_DEVICE State start(Index /*task*/) const {
    return {-forbidden<S> / 2, 0, 0};
  }

  template <class Tile>
  PLEACH_DEVICE void add(State& state, const Tile& tile) const {
    S peak = state.peak;
    S sum = 0;
    S cost = 0;
    for (int j = 0; j < tile.size; ++j) {
      const S entry = tile.entry(j);
      const S gap = tile.extra(j, 0) - entry;
      // One exponential serves both cases: it scales either the sums so far, or the new term.
      const S smaller = exp(-abs(gap - peak) * sharpness);
      const S old_share = gap > peak ? smaller : 1;
      const S new_share = gap > peak ? 1 : smaller;
      sum = (sum * old_share) + new_share;
      cost = (cost * old_share) + (new_share * entry);
      peak = max(peak, gap);
    }
    merge(state, {peak, sum, cost});
  }

  PLEACH_DEVICE void merge(State& state, const State& later) const {
    const S peak = max(state.peak, later.peak);
    const double a = exp((state.peak - peak) * sharpness);
    const double b = exp((later.peak - peak) * sharpness);
    state = {peak, (a * state.sum) + (b * later.sum), (a * state.cost) + (b * later.cost)};
  }

  [[nodiscard]] PLEACH_DEVICE Result finish(const State& state) const {
    if (state.sum == 0) return {-forbidden<double>, 0, 0};
    return {state.peak, log(state.sum), state.cost / state.sum};
  }
};

/// A column drawn from a row's softmax: the last one with any weight whose running sum starts at or
/// below a target. The extra is the offset h.
template <class S>
struct Draw {
  static constexpr int extras = 1;
  static constexpr bool sliced = false;
  static constexpr bool repeated = false;

  struct Goal {
    double target;  ///< Between 0 and the sum of the weights.
    S peak;
  };
  struct State {
    Goal goal;
    double reached;
    Index drawn;
    S highest;
    Index likeliest;
  };
  using Result = Index;

  S sharpness;
  const Goal* goals;  ///< One for each task.

  [[nodiscard]] PLEACH_DEVICE State start(Index task) const {
    return {goals[task], 0, -1, -forbidden<S>, 0};
  }

  template <class Tile>
  PLEACH_DEVICE void add(State& state, const Tile& tile) const {
    for (int j = 0; j < tile.size; ++j) {
      const S gap = tile.extra(j, 0) - tile.entry(j);
      const S weight = exp(min(gap - state.goal.peak, S{0}) * sharpness);
      if (weight > 0 && state.reached <= state.goal.target) state.drawn = tile.first + j;
      state.reached += weight;
      if (gap > state.highest) {
        state.highest = gap;
        state.likeliest = tile.first + j;
      }
    }
  }

  /// The peak comes from another job, which may round a cost differently. At a tiny epsilon that
  /// can leave every weight zero, and the likeliest column is then taken.
  [[nodiscard]] PLEACH_DEVICE Result finish(const State& state) const {
    return state.drawn >= 0 ? state.drawn : state.likeliest;
  }
};

struct RowSurvey {
  CostMoments moments;
  Index misfit;  ///< The first column whose cost is NaN or beyond the limit, or -1.
  double misfit_cost;
};

/// The moments of a row's costs, forbidden ones apart. The extra is 0 for a column with weight.
template <class S>
struct SurveyCosts {
  static constexpr int extras = 1;
  static constexpr bool sliced = true;
  static constexpr bool repeated = false;

  using State = RowSurvey;
  using Result = RowSurvey;

  S limit;

  [[nodiscard]] PLEACH_DEVICE State start(Index /*task*/) const { return {{}, -1, 0}; }

  /// Deviations from one of the tile's own costs are small enough for their squares not to cancel.
  template <class Tile>
  PLEACH_DEVICE void add(State& state, const Tile& tile) const {
    int count = 0;
    S origin = 0;
    S sum = 0;
    S squares = 0;
    S largest = 0;
    for (int j = 0; j < tile.size; ++j) {
      const S cost = tile.entry(j);
      if (is_finite(cost) && abs(cost) < limit) {
        if (tile.extra(j, 0) != 0) continue;
        if (count++ == 0) origin = cost;
        sum += cost - origin;
        squares += (cost - origin) * (cost - origin);
        largest = max(largest, abs(cost));
      } else if (state.misfit < 0 && (!is_finite(cost) || cost != forbidden<S>)) {
        state.misfit = tile.first + j;
        state.misfit_cost = cost;
      }
    }
    if (count == 0) return;
    const double excess = static_cast<double>(sum) / count;
    state.moments.merge(
        {static_cast<double>(count), origin + excess, max(squares - (sum * excess), 0.0), largest});
  }

  PLEACH_DEVICE void merge(State& state, const State& later) const {
    state.moments.merge(later.moments);
    if (state.misfit >= 0) return;
    state.misfit = later.misfit;
    state.misfit_cost = later.misfit_cost;
  }

  [[nodiscard]] PLEACH_DEVICE Result finish(const State& state) const { return state; }
};

}  // namespace pleach::detail::gpu
