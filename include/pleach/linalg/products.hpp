// Dense products on threads. The blocks are cut by shape alone and Eigen multiplies each serially,
// so the bits do not depend on the number of threads, as those of Eigen's threaded product may.
#pragma once

#include <pleach/core/parallel.hpp>
#include <pleach/core/types.hpp>

#include <algorithm>

namespace pleach::detail {

template <class S>
using MatrixRef = Eigen::Ref<Matrix<S>>;

template <class S>
using ConstMatrixRef = Eigen::Ref<const Matrix<S>>;

/// While it lives, Eigen starts no threads from this one.
class SerialEigen {
#ifdef _OPENMP
 public:
  SerialEigen() { omp_set_num_threads(1); }
  ~SerialEigen() { omp_set_num_threads(threads_); }
  SerialEigen(const SerialEigen&) = delete;
  SerialEigen(SerialEigen&&) = delete;
  SerialEigen& operator=(const SerialEigen&) = delete;
  SerialEigen& operator=(SerialEigen&&) = delete;

 private:
  int threads_ = omp_get_max_threads();
#endif
};

/// Calls `task(first, count)` for each run of `width` in [0, size). `work` is the arithmetic
/// operations for each of the `size` items.
template <class Task>
void for_each_run(Index size, Index width, Index work, Task&& task) {
  const bool threaded = worth_threads(static_cast<double>(size) * static_cast<double>(work));
  parallel_for(ceil_div(size, width), threaded, [&](Index run) {
    [[maybe_unused]] const SerialEigen serial;
    task(run * width, std::min(width, size - (run * width)));
  });
}

/// C += A B
template <class S>
void add_product(MatrixRef<S> C, const ConstMatrixRef<S>& A, const ConstMatrixRef<S>& B) {
  for_each_run(A.rows(), 512, 2 * B.size(), [&](Index first, Index count) {
    C.middleRows(first, count).noalias() += A.middleRows(first, count) * B;
  });
}

/// C -= A' B, on this thread.
template <class S>
void subtract_inner_products(MatrixRef<S> C, const ConstMatrixRef<S>& A,
                             const ConstMatrixRef<S>& B) {
  C.noalias() -= A.transpose() * B;
}

/// A' B for tall A and B. Runs of rows are added in double, so the error does not grow with the
/// height. If `symmetric`, only the upper triangle is computed, and then mirrored.
template <class S>
Matrix<double> inner_products(const ConstMatrixRef<S>& A, const ConstMatrixRef<S>& B,
                              bool symmetric = false) {
  constexpr Index depth = 1024;
  Matrix<double> result = Matrix<double>::Zero(A.cols(), B.cols());
  for_each_run(A.cols(), 64, 2 * B.size(), [&](Index first, Index count) {
    const Index width = symmetric ? B.cols() - first : B.cols();
    Matrix<S> part(count, width);
    for (Index i = 0; i < A.rows(); i += depth) {
      const Index height = std::min(depth, A.rows() - i);
      part.setZero();
      subtract_inner_products<S>(part, A.block(i, first, height, count),
                                 B.block(i, B.cols() - width, height, width));
      result.block(first, B.cols() - width, count, width) -= part.template cast<double>();
    }
  });
  for (Index j = 0; symmetric && j < result.cols(); ++j) {
    for (Index i = 0; i < j; ++i) result(j, i) = result(i, j);
  }
  return result;
}

}  // namespace pleach::detail
