// Passes every rank's points round a ring, a block at a time, while the previous block is in use.
#pragma once

#include <pleach/core/progress.hpp>
#include <pleach/core/types.hpp>
#include <pleach/mpi/communicator.hpp>
#include <pleach/mpi/parcel.hpp>

#include <mpi.h>

#include <algorithm>
#include <cstddef>
#include <exception>
#include <functional>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

namespace pleach::detail {

/// Sends a parcel `distance` ranks on, and receives one from as far back, in the background.
class Shift {
 public:
  /// `out` must stay as it is until `finish`.
  Shift(const Communicator& comm, const Parcel& out, int distance) {
    const int to = comm.rank_at(distance);
    const int from = comm.rank_at(-distance);
    const std::size_t sending = out.bytes.size();
    std::size_t coming = 0;
    check_mpi(MPI_Sendrecv(&sending, sizeof sending, MPI_BYTE, to, 0, &coming, sizeof coming,
                           MPI_BYTE, from, 0, comm.get(), MPI_STATUS_IGNORE),
              "MPI_Sendrecv");
    in_.bytes.resize(coming);
    for_each_message(std::span(in_.bytes), [&](std::byte* first, int count) {
      check_mpi(MPI_Irecv(first, count, MPI_BYTE, from, 1, comm.get(), &requests_.emplace_back()),
                "MPI_Irecv");
    });
    for_each_message(std::span(out.bytes), [&](const std::byte* first, int count) {
      check_mpi(MPI_Isend(first, count, MPI_BYTE, to, 1, comm.get(), &requests_.emplace_back()),
                "MPI_Isend");
    });
  }

  /// Lets the transfer advance: most MPI libraries move a long message only during their calls.
  void poll() {
    if (done_ == 0) {
      check_mpi(MPI_Testall(count(), requests_.data(), &done_, MPI_STATUSES_IGNORE), "MPI_Testall");
    }
  }

  Parcel finish() {
    check_mpi(MPI_Waitall(count(), requests_.data(), MPI_STATUSES_IGNORE), "MPI_Waitall");
    return std::move(in_);
  }

 private:
  [[nodiscard]] int count() const { return static_cast<int>(requests_.size()); }

  Parcel in_;
  std::vector<MPI_Request> requests_;
  int done_ = 0;
};

/// Runs steps and keeps their first exception, so that the rank can go on communicating.
struct Attempts {
  std::exception_ptr error{};

  template <class Step>
  void operator()(const Step& step) {
    try {
      step();
    } catch (...) {
      if (!error) error = std::current_exception();
    }
  }
};

/// Gives each rank, this one too, the parcel `make(rank)`, and calls `receive(rank, parcel)` for
/// those that come and are not empty, in a fixed order. If either throws, all ranks do.
inline void exchange_parcels(const Communicator& comm, const std::function<Parcel(int)>& make,
                             const std::function<void(int, Parcel&)>& receive) {
  Attempts attempt;
  for (int distance = 0; distance < comm.size(); ++distance) {
    Parcel parcel;
    attempt([&] { parcel = make(comm.rank_at(distance)); });
    if (distance > 0) parcel = Shift(comm, parcel, distance).finish();
    if (!parcel.bytes.empty()) attempt([&] { receive(comm.rank_at(-distance), parcel); });
  }
  comm.agree(attempt.error);
}

/// How many points each rank holds. They are numbered in the order of the ranks.
struct Shards {
  std::vector<Index> counts;

  [[nodiscard]] Index first(int rank) const {
    return std::accumulate(counts.begin(), counts.begin() + rank, Index{0});
  }
  [[nodiscard]] Index total() const { return first(static_cast<int>(counts.size())); }
  [[nodiscard]] Index largest() const { return *std::max_element(counts.begin(), counts.end()); }

  /// The rows of `all` that belong to `rank`.
  template <class T>
  [[nodiscard]] Matrix<T> rows_of(int rank, const Matrix<T>& all) const {
    return all.middleRows(first(rank), counts[to_size(rank)]);
  }

  /// The rows of all ranks, on each. They must have one width.
  template <class T>
  [[nodiscard]] Matrix<T> join(const Communicator& comm, const Matrix<T>& mine) const {
    Matrix<T> all(total(), mine.cols());
    if (all.size() == 0) return all;
    exchange_parcels(
        comm, [&](int /*to*/) { return Parcel::of(mine); },
        [&](int from, Parcel& parcel) {
          all.middleRows(first(from), counts[to_size(from)]) = parcel.take<Matrix<T>>();
        });
    return all;
  }
};

/// A run of one rank's points.
struct RingBlock {
  int owner = 0;
  Index first = 0;  ///< Among the owner's points.
  Index count = 0;
};

/// What one trip round the ring does. None of these may communicate.
struct RingWork {
  /// Packs a block of this rank's points, with whatever goes with them.
  std::function<Parcel(const RingBlock&)> pack{};
  /// Works on this rank's own points, while the first block is on its way.
  std::function<void(const ProgressCallback& poll)> at_home{};
  /// Works on another rank's block. Calling `poll` now and then keeps the next one moving.
  std::function<Parcel(const RingBlock&, Parcel&, const ProgressCallback& poll)> visit{};
  /// If set, it is given what each other rank's `visit` returned for a block of this rank's.
  std::function<void(const RingBlock&, Parcel&)> reply{};
};

/// Shows each rank every other rank's points, in blocks of bounded size and in a fixed order. A
/// rank whose work throws goes on passing blocks, and at the end all throw the same error.
inline void go_round(const Communicator& comm, const Shards& shards, const RingWork& work) {
  Attempts attempt;
  // On hop t a rank receives block t / others of the rank that is t % others + 1 places back.
  const int others = comm.size() - 1;
  const Index rounds = ceil_div(shards.largest(), mpi_limits.block_points);
  const auto block_of = [&](int owner, Index hop) {
    const Index count = shards.counts[to_size(owner)];
    const Index size = ceil_div(count, rounds);
    const Index first = std::min(count, hop / others * size);
    return RingBlock{owner, first, std::min(size, count - first)};
  };

  Parcel held;  // What came on the hop before.
  const auto use = [&](Index hop, const ProgressCallback& poll) {
    if (hop < 0) return attempt([&] { work.at_home(poll); });
    const int distance = static_cast<int>(hop % others) + 1;
    const RingBlock block = block_of(comm.rank_at(-distance), hop);
    Parcel answer;
    if (!held.bytes.empty() && !attempt.error)
      attempt([&] { answer = work.visit(block, held, poll); });
    if (!work.reply) return;
    Parcel returned = Shift(comm, answer, -distance).finish();
    if (!returned.bytes.empty()) attempt([&] { work.reply(block_of(comm.rank(), hop), returned); });
  };

  const Index hops = rounds * others;
  for (Index hop = 0; hop < hops; ++hop) {
    const bool fresh = hop % others == 0;
    Parcel own;
    if (const RingBlock block = block_of(comm.rank(), hop); fresh && block.count > 0) {
      attempt([&] { own = work.pack(block); });
    }
    Shift shift(comm, fresh ? own : held, 1);
    use(hop - 1, [&](const Progress& /*progress*/) {
      shift.poll();
      return true;
    });
    held = shift.finish();
  }
  use(hops - 1, {});
  comm.agree(attempt.error);
}

}  // namespace pleach::detail
