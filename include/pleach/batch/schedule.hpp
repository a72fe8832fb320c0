// Deciding whether a user's function is worth threads, which only running it can tell.
#pragma once

#include <pleach/core/parallel.hpp>
#include <pleach/core/types.hpp>

#include <algorithm>

namespace pleach::detail {

/// Runs ever longer blocks of a loop on the caller's thread until their time can be measured, then
/// shares the rest among threads if it is long enough.
class Schedule {
 public:
  /// Starts the clock.
  explicit Schedule(bool threads) : threads_(threads ? thread_count() : 1), start_(seconds()) {}

  /// Calls `block(begin, end)` on blocks that cover [done, size). The first `done` steps were taken
  /// since the clock started.
  template <class Block>
  void run(Index done, Index size, const Block& block) const {
    while (done < size) {
      Index end = size;
      if (threads_ > 1 && size - done > 1) {
        const double elapsed = seconds() - start_;
        if (done == 0 || elapsed < measurable) {
          end = std::min(size, (8 * done) + 1);
        } else if (elapsed * static_cast<double>(size - done) >
                   worthwhile * static_cast<double>(done)) {
          return share(done, size, block);
        }
      }
      block(done, end);
      done = end;
    }
  }

 private:
  static constexpr double measurable = 10e-6;
  static constexpr double worthwhile = 50e-6;
  static constexpr Index blocks_per_thread = 8;

  template <class Block>
  void share(Index first, Index size, const Block& block) const {
    const Index length = ceil_div(size - first, blocks_per_thread * threads_);
    parallel_for(ceil_div(size - first, length), true, [&](Index b) {
      block(first + (b * length), std::min(size, first + ((b + 1) * length)));
    });
  }

  [[nodiscard]] double seconds() const {
#ifdef _OPENMP
    if (threads_ > 1) return omp_get_wtime();
#endif
    return 0;
  }

  int threads_;
  double start_;
};

}  // namespace pleach::detail
