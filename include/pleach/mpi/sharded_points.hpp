// One rank's share of a set of points.
#pragma once

#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>
#include <pleach/mpi/communicator.hpp>
#include <pleach/mpi/ring.hpp>

#include <array>
#include <memory>
#include <string_view>
#include <utility>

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

  /// A few points from any rank, on every rank.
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

}  // namespace pleach::detail
