// The ways in which the pairwise engine writes the rows of a cost.
#pragma once

#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>
#include <pleach/ot/costs.hpp>
#include <pleach/ot/rows.hpp>
#include <pleach/ot/strips.hpp>
#include <pleach/pairwise/distance.hpp>
#include <pleach/pairwise/fold.hpp>
#include <pleach/pairwise/points.hpp>
#include <pleach/pairwise/tile.hpp>
#include <pleach/scalar/dispatch.hpp>

#include <algorithm>
#include <bit>
#include <functional>
#include <type_traits>
#include <utility>

namespace pleach::detail {

/// Makes `forbidden` of every cost from `forbidden_cost` to infinity. Comparing bits leaves a NaN
/// for the survey to find, even under -ffast-math.
template <class W>
void mark_forbidden(W* costs, Index count) {
  constexpr auto first = std::bit_cast<Bits<W>>(static_cast<W>(forbidden_cost));
  map_in_place(costs, count, []<class P>(const P& cost) {
    const auto too_large = to_bits(cost) - Bits<W>{first} <= exponent_mask<W> - first;
    return reinterpret<W>(select(too_large, to_bits(P(forbidden<W>)), to_bits(cost)));
  });
}

/// The rows of a cost from outside, whose `fill` may give large numbers for forbidden pairs.
template <class W, class Fill>
CostRows<W> outside_rows(Index n, Index m, double entry_cost, Fill fill) {
  const auto marked = [m, fill = std::move(fill)](const Strip& strip, Index width, W* out) {
    fill(strip, width, out);
    for (Index i = 0; i < strip.rows; ++i) mark_forbidden(out + (i * width), m);
  };
  return {n, m, entry_cost, marked, true};
}

/// A fill that has `block.operator()<P>(source, targets, dim, out)` write the costs of a source to
/// a panel of targets. Coordinate k of either is `k * tile_size` further on.
template <class W, class Block>
auto by_blocks(Points<W> x, Points<W> y, Block block) {
  return [x, y, block](const Strip& strip, Index width, W* out) {
    with_simd<W>([&block, strip, width, out, dim = x.dim(), sources = x.panel(0),
                  targets = y.panel(0)]<class P>() {
      // Every row goes over a span of targets while that is in the first-level cache.
      const Index span = tile_size * std::max<Index>(1, 32 / dim);
      for (Index first = 0; first < width; first += span) {
        for (Index i = 0; i < strip.rows; ++i) {
          const Index lane = (strip.first + i) % tile_size;
          const W* const source = sources + ((strip.first + i - lane) * dim) + lane;
          for (Index j = first; j < std::min(first + span, width); j += tile_size) {
            block.template operator()<P>(source, targets + (j * dim), dim, out + (i * width) + j);
          }
        }
      }
    });
  };
}

/// The rows of `finish` of the entries of a tile source that has the targets for its rows.
template <TileSource Source, class Finish = std::identity, class W = typename Source::Scalar>
CostRows<W> source_rows(Source source, Finish finish = {}) {
  const auto fill = [=](const Strip& strip, Index width, W* out) {
    Tile<W> tile;
    for (Index a = 0; a < tile_count(source.rows()); ++a) {
      for (Index i = 0; i < strip.rows; i += tile_size) {
        tile.place(source, a, (strip.first + i) / tile_size);
        tile.cols = std::min(tile_size, strip.rows - i);
        source.fill(tile);
        if constexpr (!std::is_same_v<Finish, std::identity>) tile.map(finish);
        copy_blocks(tile.column(0), tile.cols, width, out + (i * width) + tile.row);
      }
    }
  };
  return {source.cols(), source.rows(), source.entry_cost(), fill};
}

/// Below this many coordinates, moving a tile into rows would cost as much as computing it.
inline constexpr Index few_coordinates = 16;

template <class Step, class Finish>
struct FoldedBlock {
  template <class P, class W>
  PLEACH_INLINE void operator()(const W* source, const W* targets, Index dim, W* out) const {
    fold_block<P, 1>(targets, source, tile_size, 1, dim, step, [&](Index j, Index, const P& sum) {
      call_inline(finish, sum).store(out + j);
    });
  }

  Step step;
  Finish finish;
};

/// The rows of `finish` of the fold of `step` over the coordinates, written where they belong.
template <class W, class Step, class Finish>
CostRows<W> folded_rows(const Points<W>& x, const Points<W>& y, Step step, Finish finish) {
  return {x.size(), y.size(), static_cast<double>(x.dim() + 4),
          by_blocks(x, y, FoldedBlock<Step, Finish>{step, finish}), true};
}

/// The rows of `finish` of the squared distances.
template <class W, class Finish = std::identity>
CostRows<W> distance_rows(const Points<W>& x, const Points<W>& y, Finish finish = {}) {
  if (x.dim() >= few_coordinates) return source_rows(SquaredDistances<W>(y, x), finish);
  return folded_rows(
      x, y,
      [](const auto& sum, const auto& a, const auto& b, Index) { return fma(a - b, a - b, sum); },
      finish);
}

}  // namespace pleach::detail
