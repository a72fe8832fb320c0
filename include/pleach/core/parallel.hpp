// The one parallel loop. Threads are OpenMP's; without OpenMP it runs serially.
#pragma once

#include <pleach/core/types.hpp>

#include <atomic>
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

/// Whether work of about this many vectorised arithmetic operations repays waking the threads.
constexpr bool worth_threads(double operations) { return operations >= 2e5; }

#ifdef _OPENMP
/// The threaded half of `parallel_for`. It is no template, so a program compiles it once.
inline void run_on_threads(Index count, void (*call)(const void*, Index), const void* task) {
  std::atomic<Index> next = 0;
  std::atomic<Index> first_failure = count;
  std::exception_ptr error;
#pragma omp parallel
  for (Index i = next++; i < first_failure; i = next++) {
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
  if (error) std::rethrow_exception(error);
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
