// Re-pairing two batches that are spread over ranks.
#pragma once

#include <pleach/core/key.hpp>
#include <pleach/mpi/communicator.hpp>
#include <pleach/mpi/sharded_points.hpp>
#include <pleach/mpi/sinkhorn.hpp>
#include <pleach/ot/pairing/align.hpp>

#include <mpi.h>

#include <array>
#include <string_view>
#include <utility>

namespace pleach::mpi {

/// `pleach::align` on the rows that each rank passes, which may be none. A rank gets as many pairs
/// as it has sources, or that share of `count`, with the rows themselves from wherever they are.
/// The result's `rows()` and `cols()` count across all ranks. Every rank of `comm` must call it,
/// with the same key, cost and options.
template <class X, class Y, detail::NotOptions<AlignOptions> Cost>
[[nodiscard]] auto align(MPI_Comm comm, Key key, const X& my_x, const Y& my_y, const Cost& cost,
                         const AlignOptions& options = {}) {
  constexpr std::string_view operation = "mpi::align";
  const detail::Communicator ranks(operation, comm);
  ranks.together([&] { detail::check_plain_draws(operation, options, "span ranks"); });
  ranks.require_same<int>(
      operation, "the options",
      std::array{static_cast<int>(options.sampling), static_cast<int>(options.on_unconverged)});
  const auto mine =
      ranks.together([&] { return detail::to_clouds(operation, my_x, my_y, options); });
  const auto plan =
      detail::solve_sharded(ranks, operation, mine, cost, detail::solver_options(options));
  auto [pairs, status] = detail::draw_pairs(operation, plan, key, options);
  auto source = detail::fetch(ranks, detail::batch_of(my_x), plan.cost().sources(), pairs.rows);
  auto target =
      detail::fetch(ranks, detail::batch_of(my_y), plan.cost().targets().shards, pairs.cols);
  return Aligned(detail::Internal{}, std::move(source), std::move(target), std::move(pairs),
                 status);
}

/// The same with the squared distance for the cost.
template <class X, class Y>
[[nodiscard]] auto align(MPI_Comm comm, Key key, const X& my_x, const Y& my_y,
                         const AlignOptions& options = {}) {
  return mpi::align(comm, key, my_x, my_y, SqEuclidean{}, options);
}

}  // namespace pleach::mpi
