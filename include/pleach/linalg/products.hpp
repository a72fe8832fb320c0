// Dense algebra on threads, all built on the engine's serial product. Blocks are cut by shape
// alone, so the bits do not depend on the number of threads. Eigen's threaded product has no such
// promise.
#pragma once

#include <pleach/core/parallel.hpp>
#include <pleach/core/types.hpp>
#include <pleach/pairwise/dense.hpp>

#include <algorithm>
#include <array>
#include <functional>

namespace pleach::detail {

/// Calls `task(first, count)` for each run of `width` in [0, size). `work` is the arithmetic
/// operations for each of the `size` items.
inline void for_each_run(Index size, Index width, Index work,
                         const std::function<void(Index, Index)>& task) {
  const bool threaded = worth_threads(static_cast<double>(size) * static_cast<double>(work) / 8);
  parallel_for(ceil_div(size, width), threaded,
               [&](Index run) { task(run * width, std::min(width, size - (run * width))); });
}

/// The inner product of column j of U with column j of V, added in double.
template <class S>
double column_dot(const Matrix<S>& U, const Matrix<S>& V, Index j) {
  double sum = 0;
  for (Index i = 0; i < U.rows(); ++i) sum += double{U(i, j)} * V(i, j);
  return sum;
}

template <class S>
struct DenseAlgebra {
  using In = BlockRef<const S>;

  /// C -= A B, on this thread.
  static void subtract_serially(BlockRef<S> C, In A, In B) {
    if (C.rows == 0 || A.cols == 0) return;
    if (B.cols > narrow) return add_dense_product<S>(C, -1, A, false, B);
    for (Index k = 0; k < A.cols; ++k) {
      for (Index j = 0; j < B.cols; ++j) {
        Eigen::Map<Vector<S>>(&C(0, j), C.rows) -= B(k, j) * Column(&A(0, k), A.rows);
      }
    }
  }

  /// C -= A B
  static void subtract(BlockRef<S> C, In A, In B) {
    for_each_run(A.rows, 512, weight(B), [&](Index first, Index count) {
      subtract_serially(C.row_run(first, count), A.row_run(first, count), B);
    });
  }

  /// A B
  static Matrix<S> product(In A, const Matrix<S>& B) {
    const Matrix<S> negated = -B;
    Matrix<S> result = Matrix<S>::Zero(A.rows, B.cols());
    subtract(block_ref(result), A, block_ref(negated));
    return result;
  }

  /// A' B for tall A and B. Runs of rows are added in double, so the error does not grow with the
  /// height. If `symmetric`, only the upper triangle is computed, and then mirrored.
  static Matrix<double> inner_products(In A, In B, bool symmetric = false) {
    const Index depth = B.cols > narrow ? 256 : 2048;
    Matrix<double> result = Matrix<double>::Zero(A.cols, B.cols);
    for_each_run(A.cols, 64, weight(B), [&](Index first, Index count) {
      const Index skip = symmetric ? first : 0;
      Matrix<S> part(count, B.cols - skip);
      for (Index i = 0; i < A.rows; i += depth) {
        const Index height = std::min(depth, A.rows - i);
        short_inner_products(part, A.block(i, first, height, count),
                             B.block(i, skip, height, part.cols()));
        for (Index j = 0; j < part.cols(); ++j) {
          for (Index k = 0; k < count; ++k) result(first + k, skip + j) += part(k, j);
        }
      }
    });
    for (Index j = 0; symmetric && j < B.cols; ++j) {
      for (Index i = 0; i < j; ++i) result(j, i) = result(i, j);
    }
    return result;
  }

  /// B = T^-1 B on this thread, for the lower triangle of T or for the upper.
  static void substitute(In T, bool lower, BlockRef<S> B) {
    if (T.rows <= small_triangle) return substitute_small(T, lower, B);
    const Index half = round_up(T.rows / 2, T.rows > 64 ? 64 : small_triangle);
    const Index known = lower ? 0 : half;
    const Index other = half - known;
    const Index known_size = lower ? half : T.rows - half;
    const Index other_size = T.rows - known_size;
    substitute(T.block(known, known, known_size, known_size), lower, B.row_run(known, known_size));
    subtract_serially(B.row_run(other, other_size), T.block(other, known, other_size, known_size),
                      B.row_run(known, known_size));
    substitute(T.block(other, other, other_size, other_size), lower, B.row_run(other, other_size));
  }

 private:
  using Column = Eigen::Map<const Vector<S>>;

  /// Up to this many columns, a product is bound by memory and does not repay packing.
  static constexpr Index narrow = 2;
  static constexpr Index small_triangle = 16;

  static Index weight(In B) { return B.rows * (B.cols + 16); }

  static void short_inner_products(Matrix<S>& out, In A, In B) {
    if (B.cols > narrow) {
      out.setZero();
      return add_dense_product<S>(block_ref(out), 1, A, true, B);
    }
    for (Index k = 0; k < A.cols; ++k) {
      for (Index j = 0; j < B.cols; ++j) {
        out(k, j) = Column(&A(0, k), A.rows).dot(Column(&B(0, j), A.rows));
      }
    }
  }

  /// Plain substitution, vectorised across a few columns of B.
  static void substitute_small(In T, bool lower, BlockRef<S> B) {
    constexpr Index lanes = 64 / sizeof(S);
    std::array<Eigen::Array<S, lanes, 1>, small_triangle> x;
    const auto row = [&](Index step) { return lower ? step : T.rows - 1 - step; };
    for (Index first = 0; first < B.cols; first += lanes) {
      const Index count = std::min(lanes, B.cols - first);
      for (Index s = 0; s < T.rows; ++s) {
        for (Index j = 0; j < lanes; ++j) x[to_size(s)][j] = j < count ? B(row(s), first + j) : 0;
      }
      for (Index s = 0; s < T.rows; ++s) {
        Eigen::Array<S, lanes, 1> sum = x[to_size(s)];
        for (Index k = 0; k < s; ++k) sum -= T(row(s), row(k)) * x[to_size(k)];
        x[to_size(s)] = sum / T(row(s), row(s));
      }
      for (Index j = 0; j < count; ++j) {
        for (Index s = 0; s < T.rows; ++s) B(row(s), first + j) = x[to_size(s)][j];
      }
    }
  }
};

}  // namespace pleach::detail
