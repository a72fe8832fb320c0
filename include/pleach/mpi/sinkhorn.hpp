// Entropic optimal transport between points that are spread over ranks.
#pragma once

#include <pleach/mpi/communicator.hpp>
#include <pleach/mpi/geometry.hpp>
#include <pleach/mpi/plan.hpp>
#include <pleach/ot/problem/costs.hpp>
#include <pleach/ot/problem/options.hpp>
#include <pleach/ot/problem/problem.hpp>

#include <mpi.h>

#include <string_view>

namespace pleach::mpi {

/// `pleach::sinkhorn` on the rows that each rank passes, which may be none. Every rank of `comm`
/// must call it, with the same cost and options. Weights that are given count across all ranks.
template <class X, class Y, detail::NotOptions<SinkhornOptions> Cost>
[[nodiscard]] auto sinkhorn(MPI_Comm comm, const X& my_x, const Y& my_y, const Cost& cost,
                            const SinkhornOptions& options = {}) {
  using S = detail::TransportScalar<X, Y>;
  constexpr std::string_view operation = "mpi::sinkhorn";
  const detail::Communicator ranks(operation, comm);
  const auto mine = ranks.together([&] { return detail::to_clouds(operation, my_x, my_y); });
  return Plan<S>(detail::solve_sharded(ranks, operation, mine, cost, options),
                 options.memory_budget);
}

/// The same with the squared distance for the cost.
template <class X, class Y>
[[nodiscard]] auto sinkhorn(MPI_Comm comm, const X& my_x, const Y& my_y,
                            const SinkhornOptions& options = {}) {
  return mpi::sinkhorn(comm, my_x, my_y, SqEuclidean{}, options);
}

}  // namespace pleach::mpi
