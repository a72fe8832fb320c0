// The library's side of an MPI communicator: checked calls, long messages, and shared failures.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/key.hpp>
#include <pleach/core/parallel.hpp>
#include <pleach/core/progress.hpp>
#include <pleach/core/types.hpp>
#include <pleach/linalg/sharding.hpp>
#include <pleach/mpi/duplicates.hpp>

#include <fmt/format.h>
#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace pleach::detail {

/// Fails unless a program that was given this thread level may run `threads` threads.
inline void require_thread_level(std::string_view operation, int level, int threads) {
  require(level >= MPI_THREAD_FUNNELED || threads == 1,
          "{}: MPI was started for one thread, but OpenMP has {}: ask MPI_Init_thread for "
          "MPI_THREAD_FUNNELED, or set OMP_NUM_THREADS=1",
          operation, threads);
}

/// Sizes that bound a rank's buffers. Tests make them small, to reach every edge with little data.
struct MpiLimits {
  std::size_t message_bytes = std::size_t{1} << 30U;  ///< MPI counts in int, so longer data is cut.
  Index block_points = 8192;                          ///< The most that travel the ring together.
  Index unit_rows = 64;                               ///< The most in a unit of a slab.
};

inline MpiLimits mpi_limits;  // NOLINT(*-non-const-global-variables)

/// Calls `send(first, count)` for each piece of `values` that fits one message.
template <class T, class Send>
void for_each_message(std::span<T> values, Send send) {
  const std::size_t most = std::max<std::size_t>(mpi_limits.message_bytes / sizeof(T), 1);
  for (std::size_t first = 0; first < values.size(); first += most) {
    send(values.data() + first, static_cast<int>(std::min(most, values.size() - first)));
  }
}

/// A private duplicate of the user's communicator, so that the library's messages never meet the
/// user's. Copies share it. Members that communicate must be called by all ranks.
class Communicator {
 public:
  Communicator(std::string_view operation, MPI_Comm comm) {
    require(running(), "{}: MPI is not running: call MPI_Init first, and MPI_Finalize last",
            operation);
    require(comm != MPI_COMM_NULL, "{}: the communicator is MPI_COMM_NULL", operation);
    check_mpi(MPI_Query_thread(&level_), "MPI_Query_thread");
    require_mpi_thread(operation);
    comm_ = Duplicates::make(comm);
    check_mpi(MPI_Comm_rank(get(), &rank_), "MPI_Comm_rank");
    check_mpi(MPI_Comm_size(get(), &size_), "MPI_Comm_size");
    detail::together(sharding(), [&] { require_thread_level(operation, level_, thread_count()); });
  }

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  /// The rank `distance` places further round the ring. The distance may be negative.
  [[nodiscard]] int rank_at(int distance) const { return (rank_ + size_ + distance) % size_; }

  [[nodiscard]] MPI_Comm get() const {
    require(running(), "mpi: a sharded object was used after MPI_Finalize");
    require_mpi_thread("mpi");
    return *comm_;
  }

  /// Combines each value over the ranks, in place.
  void reduce(std::span<double> values, MPI_Op how = MPI_SUM) const {
    for_each_message(values, [&](double* first, int count) {
      check_mpi(MPI_Allreduce(MPI_IN_PLACE, first, count, MPI_DOUBLE, how, get()), "MPI_Allreduce");
    });
  }

  [[nodiscard]] double reduced(double value, MPI_Op how = MPI_SUM) const {
    reduce({&value, 1}, how);
    return value;
  }

  /// Every rank's `value`, in order.
  template <class T>
  [[nodiscard]] std::vector<T> gather(const T& value) const {
    std::vector<T> values(to_size(size_));
    constexpr int bytes = sizeof(T);
    check_mpi(MPI_Allgather(&value, bytes, MPI_BYTE, values.data(), bytes, MPI_BYTE, get()),
              "MPI_Allgather");
    return values;
  }

  /// Overwrites `values` with those of `root`.
  template <class T>
  void broadcast(std::span<T> values, int root) const {
    for_each_message(std::as_writable_bytes(values), [&](std::byte* first, int count) {
      check_mpi(MPI_Bcast(first, count, MPI_BYTE, root, get()), "MPI_Bcast");
    });
  }

  /// If any rank has an exception, all throw that of the lowest: Cancelled as it is, and any other
  /// as an Error with its message.
  void agree(const std::exception_ptr& error) const {
    int culprit = error ? rank_ : size_;
    check_mpi(MPI_Allreduce(MPI_IN_PLACE, &culprit, 1, MPI_INT, MPI_MIN, get()), "MPI_Allreduce");
    if (culprit == size_) return;
    std::string message;
    std::array<std::size_t, 2> header{};  // The message's length, and whether it is a cancellation.
    try {
      if (culprit == rank_) std::rethrow_exception(error);
    } catch (const std::exception& thrown) {
      message = thrown.what();
      header[1] = dynamic_cast<const Cancelled*>(&thrown) != nullptr ? 1 : 0;
    } catch (...) {
      message = "pleach: an exception that is not a std::exception";
    }
    header[0] = message.size();
    broadcast<std::size_t>(header, culprit);
    message.resize(header[0]);
    broadcast<char>(message, culprit);
    message += fmt::format(" (on rank {})", culprit);
    if (header[1] != 0) throw Cancelled(message);
    throw Error(message);
  }

  /// The ranks as the solvers see them, when this one's rows begin at `first_row`.
  [[nodiscard]] Sharding sharding(Index first_row = 0) const {
    return {rank_, size_, first_row,
            [*this](double* values, Index count) { reduce({values, to_size(count)}); },
            [*this](const std::exception_ptr& error) { agree(error); }};
  }

  /// Runs `work`, which must not communicate, so that if it throws on one rank it throws on all.
  template <class Work>
  auto together(const Work& work) const {
    if constexpr (std::is_void_v<decltype(work())>) {
      detail::together(sharding(), work);
    } else {
      std::optional<decltype(work())> result;
      detail::together(sharding(), [&] { result.emplace(work()); });
      return *std::move(result);  // NOLINT(*-unchecked-optional-access)
    }
  }

  /// Fails unless all ranks have the same `values`, which are compared by a hash of their bytes.
  template <class T>
  void require_same(std::string_view operation, std::string_view name,
                    std::span<const T> values) const {
    Key hash{values.size()};
    for (const std::byte byte : std::as_bytes(values)) hash = hash.fold_in(static_cast<int>(byte));
    const std::vector<Key> all = gather(hash);
    for (std::size_t r = 1; r < all.size(); ++r) {
      require(all[r] == all[0], "{}: {} must be the same on every rank, but ranks 0 and {} differ",
              operation, name, r);
    }
  }

  /// Returns this rank's rows of a matrix. Fails on all ranks unless each has its own `height`, and
  /// all have the same width.
  template <class S>
  [[nodiscard]] Matrix<S> checked_rows(std::string_view operation, std::string_view name,
                                       Matrix<S> mine, Index height) const {
    together([&] {
      require(mine.rows() == height, "{}: {} has {} rows, but this rank's share is {}", operation,
              name, mine.rows(), height);
    });
    mine.conservativeResize(height, common_cols(operation, name, height, mine.cols()));
    return mine;
  }

 private:
  /// The number of columns of a matrix that is sharded by rows. Ranks with no rows are ignored.
  [[nodiscard]] Index common_cols(std::string_view operation, std::string_view name, Index rows,
                                  Index cols) const {
    const std::vector<Index> all = gather<Index>(rows > 0 ? cols : -1);
    const auto first = std::find_if(all.begin(), all.end(), [](Index c) { return c >= 0; });
    if (first == all.end()) return gather(cols).front();
    for (auto other = first; other != all.end(); ++other) {
      require(*other < 0 || *other == *first, "{}: {} has {} columns on rank {}, but {} on rank {}",
              operation, name, *first, first - all.begin(), *other, other - all.begin());
    }
    return *first;
  }

  /// Fails if this thread may not call MPI. Only this rank throws, as it cannot tell the others.
  void require_mpi_thread(std::string_view operation) const {
    int is_main = 1;
    if (level_ < MPI_THREAD_SERIALIZED) MPI_Is_thread_main(&is_main);
    require(is_main != 0,
            "{}: this is not the thread that started MPI: call from that one, or ask "
            "MPI_Init_thread for MPI_THREAD_SERIALIZED",
            operation);
  }

  static bool running() {
    int started = 0;
    int ended = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    return started != 0 && ended == 0;
  }

  std::shared_ptr<const MPI_Comm> comm_;
  int level_ = MPI_THREAD_SINGLE;
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace pleach::detail
