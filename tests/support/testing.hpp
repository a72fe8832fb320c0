// What most tests need: Catch2, reproducible points, and a measure of error.
#pragma once

#include <pleach/core/types.hpp>

#include "support/catch.hpp"

#include <Eigen/Core>

#include <algorithm>
#include <random>

#ifdef _OPENMP
#include <omp.h>
#endif

namespace pl = pleach;

/// Points on a grid of step 1/1024 in [-2, 2), exact in float and the same on every platform.
template <class S = double>
pl::Matrix<S> pts(pl::Index n, pl::Index d, unsigned seed) {
  std::minstd_rand generator(seed);
  pl::Matrix<S> points(n, d);
  for (pl::Index i = 0; i < n; ++i) {
    for (pl::Index j = 0; j < d; ++j)
      points(i, j) = (static_cast<S>(generator() % 4096) / 1024) - 2;
  }
  return points;
}

/// |actual - expected| / |expected| in the Frobenius norm. The shapes must agree.
inline double matrix_error(const Eigen::MatrixXd& actual, const Eigen::MatrixXd& expected) {
  REQUIRE(actual.rows() == expected.rows());
  REQUIRE(actual.cols() == expected.cols());
  return (actual - expected).norm() / std::max(expected.norm(), 1e-300);
}

/// matrix_error for any two Eigen expressions.
template <class A, class B>
double relative_error(const A& actual, const B& expected) {
  return matrix_error(actual.template cast<double>(), expected.template cast<double>());
}

/// The result of `f()` on this many threads.
template <class F>
auto on_threads([[maybe_unused]] int count, F f) {
#ifdef _OPENMP
  struct Restore {
    int before = omp_get_max_threads();
    ~Restore() { omp_set_num_threads(before); }
  };
  const Restore restore;
  omp_set_num_threads(count);
#endif
  return f();
}

/// False if the compiler may reorder sums, approximate quotients and assume finite values.
#ifdef __FAST_MATH__
inline constexpr bool ieee = false;
#else
inline constexpr bool ieee = true;
#endif
