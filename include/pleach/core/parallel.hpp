// The one parallel loop. Threads are OpenMP's; without OpenMP it runs serially.
#pragma once

#include <pleach/core/types.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>

#ifdef _OPENMP
#include <omp.h>
#endif

namespace pleach::detail {

/// The threads that a parallel loop started here would get.
inline int thread_count() {
#ifdef _OPENMP
  return omp_in_parallel() != 0 ? 1 : omp_get_max_threads();
#else
  return 1;
#endif
}

/// How many reverse-mode tapes this thread is recording. A tape belongs to its thread, so while one
/// is open, a user's function must not be called on other threads.
inline thread_local int open_tapes = 0;  // NOLINT(*-non-const-global-variables)

/// Whether work of about this many vectorised arithmetic operations repays waking the threads.
constexpr bool worth_threads(double operations) { return operations >= 2e5; }

/// Tracks how much time threads save, and pauses their use when they lose time. A parallel loop
/// cannot end until each thread has had a core, so on a busy machine a loop of microseconds waits
/// for milliseconds. After such a loss, loops run serially for several times the time lost. The
/// pause grows with each further loss, and shrinks once threads save time again.
class ThreadLedger {
 public:
  using Clock = std::chrono::steady_clock;

  /// The time until which a loop that starts now should run serially. It is at most 12 time slices
  /// away, since a loop that lasts so long loses little by waiting for threads.
  [[nodiscard]] Clock::time_point alone_until(Clock::time_point now) const {
    return std::min(resume_, now + (12 * slice));
  }

  /// Records how much sooner a loop ended than it would have on one thread; negative if later.
  void record(Clock::duration saved, Clock::time_point now) {
    balance_ = std::min(balance_ + saved, slice);
    if (balance_ == slice) pause_ /= 2;
    if (balance_ >= -slice / 8) return;
    pause_ = std::min(std::max(-12 * balance_, 4 * pause_), 128 * slice);
    resume_ = now + pause_;
    balance_ = {};
  }

 private:
  /// About a time slice of the operating system's scheduler.
  static constexpr Clock::duration slice = std::chrono::milliseconds(4);

  Clock::duration balance_{};
  Clock::duration pause_{};
  Clock::time_point resume_;
};

#ifdef _OPENMP
/// The threaded half of `parallel_for`. It is no template, so a program compiles it once.
inline void run_on_threads(Index count, void (*call)(const void*, Index), const void* task) {
  using Clock = ThreadLedger::Clock;
  thread_local ThreadLedger ledger;
  Index first = 0;
  Clock::time_point start = Clock::now();
  for (const auto until = ledger.alone_until(start); start < until; start = Clock::now()) {
    call(task, first);
    if (++first == count) return;
  }

  std::atomic<Index> next = first;
  std::atomic<Index> first_failure = count;
  std::exception_ptr error;
  Clock::duration serial{};  // What all the tasks would have taken, at the caller's pace.
#pragma omp parallel
  {
    const Clock::time_point joined = Clock::now();
    Index done = 0;
    for (Index i = next++; i < first_failure; i = next++, ++done) {
      try {
        call(task, i);
      } catch (...) {
#pragma omp critical(pleach_parallel_for)
        if (i < first_failure) {
          first_failure = i;
          error = std::current_exception();
        }
      }
    }
    if (omp_get_thread_num() == 0 && done > 0)
      serial = (Clock::now() - joined) / done * (count - first);
  }
  if (error) std::rethrow_exception(error);
  const Clock::time_point end = Clock::now();
  ledger.record(serial - (end - start), end);
}
#endif

/// Calls `task(i)` for every i in [0, count), on threads if `threaded`. Tasks are handed out one at
/// a time, so each should be a block of work. A caller that wants the same bits on any number of
/// threads cuts its blocks by the problem's size alone, and adds their results in order.
///
/// If tasks throw, the caller gets the exception of the lowest i, as from a serial loop.
template <class Task>
void parallel_for(Index count, [[maybe_unused]] bool threaded, const Task& task) {
#ifdef _OPENMP
  if (threaded && count > 1 && thread_count() > 1) {
    const auto call = [](const void* erased, Index i) { (*static_cast<const Task*>(erased))(i); };
    return run_on_threads(count, call, &task);
  }
#endif
  for (Index i = 0; i < count; ++i) task(i);
}

}  // namespace pleach::detail
