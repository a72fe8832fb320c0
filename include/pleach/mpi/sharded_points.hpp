// One rank's share of a set of points or of a batch, and the way to the rows of other ranks.
#pragma once

#include <pleach/batch/batch.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>
#include <pleach/mpi/communicator.hpp>
#include <pleach/mpi/parcel.hpp>
#include <pleach/mpi/ring.hpp>

#include <algorithm>
#include <array>
#include <memory>
#include <numeric>
#include <string_view>
#include <utility>
#include <vector>

namespace pleach::detail {

template <class S>
struct ShardedPoints {
  Shards shards;
  Index first = 0;  ///< The points on earlier ranks.
  std::shared_ptr<const Matrix<S>> mine;

  /// Fails on all ranks unless every point is finite and all have one width.
  ShardedPoints(const Communicator& comm, std::string_view operation, std::string_view name,
                Matrix<S> points)
      : shards{comm.gather(points.rows())}, first(shards.first(comm.rank())) {
    comm.require_same<std::size_t>(operation, "the points' scalar type", std::array{sizeof(S)});
    const Index count = points.rows();
    points = comm.checked_rows(operation, name, std::move(points), count);
    comm.together([&] { require_finite(operation, name, points); });
    mine = std::make_shared<const Matrix<S>>(std::move(points));
  }

  [[nodiscard]] Index dim() const { return mine->cols(); }

  /// The listed points, on every rank. All must pass the same short list.
  [[nodiscard]] Matrix<S> gather(const Communicator& comm, const Indices& list) const {
    Matrix<double> points = Matrix<double>::Zero(list.size(), dim());
    for (Index j = 0; j < list.size(); ++j) {
      const Index i = list[j] - first;
      for (Index k = 0; i >= 0 && i < mine->rows() && k < dim(); ++k) points(j, k) = (*mine)(i, k);
    }
    comm.reduce({points.data(), to_size(points.size())});
    return points.cast<S>();
  }
};

/// `take` from a batch of which each rank has a shard. Each rank asks for its own list of rows.
template <class B>
OwnedBatch<B> fetch(const Communicator& comm, const B& mine, const Shards& shards,
                    const Indices& wanted) {
  std::vector<Index> ends(shards.counts.size());
  std::partial_sum(shards.counts.begin(), shards.counts.end(), ends.begin());
  std::vector<std::vector<Index>> asked(ends.size());   // Of each rank, among its own rows.
  std::vector<std::vector<Index>> places(ends.size());  // Where those go in the result.
  for (Index k = 0; k < wanted.size(); ++k) {
    const auto owner =
        to_size(std::upper_bound(ends.begin(), ends.end(), wanted[k]) - ends.begin());
    asked[owner].push_back(wanted[k] - (ends[owner] - shards.counts[owner]));
    places[owner].push_back(k);
  }
  std::vector<std::vector<Index>> owed(ends.size());
  exchange_parcels(
      comm, [&](int to) { return Parcel::of(asked[to_size(to)]); },
      [&](int from, Parcel& parcel) { owed[to_size(from)] = parcel.take<std::vector<Index>>(); });

  std::vector<OwnedBatch<B>> parts;
  Indices order(wanted.size());
  Index arrived = 0;
  exchange_parcels(
      comm,
      [&](int to) {
        const std::vector<Index>& rows = owed[to_size(to)];
        return rows.empty() ? Parcel() : Parcel::of(pleach::take(mine, rows));
      },
      [&](int from, Parcel& parcel) {
        parts.push_back(parcel.take<OwnedBatch<B>>());
        for (const Index k : places[to_size(from)]) order[k] = arrived++;
      });
  return comm.together([&] {
    return parts.empty() ? pleach::take(mine, order) : pleach::take(pleach::concat(parts), order);
  });
}

}  // namespace pleach::detail
