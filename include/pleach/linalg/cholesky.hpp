// The dense Cholesky factorisation, blocked and threaded.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/progress.hpp>
#include <pleach/core/types.hpp>
#include <pleach/linalg/operator.hpp>
#include <pleach/linalg/products.hpp>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <optional>
#include <string_view>
#include <utility>

namespace pleach {

/// Options of `cholesky`.
struct CholeskyOptions {
  /// The most that may be added to the diagonal of a matrix that is singular to working precision.
  /// Unset, it is what rounding can explain. Zero forbids any.
  std::optional<double> max_jitter{};
  ProgressCallback progress{};  ///< Told of the rows done.
};

namespace detail {

/// B = R'^-1 B for an upper triangular R, on this thread.
template <class S>
void solve_forward(const ConstMatrixRef<S>& R, MatrixRef<S> B) {
  R.transpose().template triangularView<Eigen::Lower>().solveInPlace(B);
}

/// B = (R' R)^-1 B, on this thread.
template <class S>
void solve_both_ways(const ConstMatrixRef<S>& R, MatrixRef<S> B) {
  solve_forward<S>(R, B);
  R.template triangularView<Eigen::Upper>().solveInPlace(B);
}

/// Overwrites the upper triangle of A with R, where R' R = A. Stops at the first row whose pivot
/// is lost in rounding, and returns it.
template <class S>
std::optional<Index> factorize_upper(Matrix<S>& A, const ProgressCallback& progress) {
  constexpr Index width = 128;
  constexpr S epsilon = std::numeric_limits<S>::epsilon();
  const Index n = A.rows();
  const Vector<S> diagonal = A.diagonal();
  // Entries this small change nothing, but their products would be subnormal, which is slow.
  const auto flush = [&](S& entry, Index column) {
    if (std::abs(entry) < epsilon * epsilon * std::sqrt(diagonal[column])) entry = 0;
  };

  for (Index k = 0; k < n; k += width) {
    const Index size = std::min(width, n - k);
    const Index next = k + size;
    for (Index j = k; j < next; ++j) {
      for (Index i = k; i <= j; ++i) {
        A(i, j) -= A.col(i).segment(k, i - k).dot(A.col(j).segment(k, i - k));
        if (i < j) flush(A(i, j) /= A(i, i), j);
      }
      if (!is_finite(A(j, j)) || A(j, j) <= 4 * epsilon * diagonal[j]) return j;
      A(j, j) = std::sqrt(A(j, j));
    }
    // R12 = R11'^-1 A12
    for_each_run(n - next, 64, size * size, [&](Index first, Index count) {
      solve_forward<S>(A.block(k, k, size, size), A.block(k, next + first, size, count));
      for (Index j = next + first; j < next + first + count; ++j) {
        for (Index i = k; i < next; ++i) flush(A(i, j), j);
      }
    });
    // A22 -= R12' R12, in strips that begin at the diagonal.
    for_each_run(n - next, 96, size * (n - next), [&](Index first, Index count) {
      const Index i = next + first;
      subtract_inner_products<S>(A.block(i, i, count, n - i), A.block(k, i, size, count),
                                 A.block(k, i, size, n - i));
    });
    report(progress, {.operation = "cholesky", .done = next, .total = n});
  }
  return std::nullopt;
}

/// Fails unless A is finite, and symmetric but for rounding.
template <class S>
void require_symmetric(std::string_view operation, const Matrix<S>& A) {
  constexpr Index width = 32;
  const Vector<S> scale =
      (A.diagonal().cwiseAbs() * std::sqrt(std::numeric_limits<S>::epsilon())).cwiseSqrt();
  require_finite(operation, "the matrix", A);
  for_each_run(A.cols(), width, A.rows(), [&](Index first, Index count) {
    for (Index i = 0; i < first + count; ++i) {
      for (Index j = first; j < first + count; ++j) {
        require(std::abs(A(i, j) - A(j, i)) <= scale[i] * scale[j],
                "{}: the matrix is not symmetric: ({}, {}) is {} but ({}, {}) is {}", operation, i,
                j, A(i, j), j, i, A(j, i));
      }
    }
  });
}

/// Every entry of A, from products with the identity if there is no better way.
template <class S>
Matrix<S> entries_of(const SquareOperator<S>& A) {
  require(A.sharding.shards == 1, "{}: a dense Cholesky factorisation cannot span {} shards",
          A.operation, A.sharding.shards);
  if (A.dense) return A.dense();
  require_fits<S>(A.operation, A.rows, A.rows, A.memory_budget);
  return A.product(Matrix<S>::Identity(A.rows, A.rows));
}

}  // namespace detail

/// L L' = A + jitter() I for a symmetric positive definite A. Make one with `cholesky`, and reuse
/// it: a solve costs 2 n^2 operations a column, where the factorisation took n^3 / 3.
template <class S>
class Cholesky {
 public:
  using Scalar = S;

  /// The factorisation of a matrix with no rows.
  Cholesky() = default;

  /// Factorises `entries()`, which is called again for each rise in the jitter.
  Cholesky(std::string_view operation, const std::function<Matrix<S>()>& entries,
           const CholeskyOptions& options)
      : upper_(entries()) {
    detail::require_nonnegative(operation, "max_jitter", options.max_jitter.value_or(0));
    if (rows() == 0) return;
    detail::require_symmetric(operation, upper_);
    constexpr double epsilon = std::numeric_limits<S>::epsilon();
    const double scale = upper_.diagonal().maxCoeff();
    const double limit = options.max_jitter.value_or(
        scale * std::max(1e-6, 10 * epsilon * static_cast<double>(rows() + 10)));
    while (const auto row = detail::factorize_upper(upper_, options.progress)) {
      detail::require(jitter_ < limit,
                      "{}: the matrix is not positive definite: the pivot of row {} is {:.3g}, "
                      "with {:.3g} added to the diagonal",
                      operation, *row, upper_(*row, *row), jitter_);
      jitter_ = scale > 0 ? std::min(limit, 10 * std::max(jitter_, 10 * epsilon * scale)) : limit;
      upper_.resize(0, 0);
      upper_ = entries();
      upper_.diagonal().array() += static_cast<S>(jitter_);
    }
  }

  /// The order of the matrix.
  [[nodiscard]] Index rows() const { return upper_.rows(); }

  /// What had to be added to the diagonal: 0 unless A is singular to working precision.
  [[nodiscard]] double jitter() const { return jitter_; }

  /// The lower triangular L.
  [[nodiscard]] Matrix<S> factor() const {
    return upper_.transpose().template triangularView<Eigen::Lower>();
  }

  /// log det(L L').
  [[nodiscard]] double log_determinant() const {
    double sum = 0;
    for (Index i = 0; i < rows(); ++i) sum += std::log(static_cast<double>(upper_(i, i)));
    return 2 * sum;
  }

  /// (L L')^-1 B.
  template <Dense B>
  [[nodiscard]] detail::ShapedLike<S, B> solve(const B& b) const {
    return in_runs(detail::solve_both_ways<S>, checked(b.template cast<S>()));
  }

  /// L^-1 B. The squared norm of each column of the result is b' (L L')^-1 b.
  template <Dense B>
  [[nodiscard]] detail::ShapedLike<S, B> whiten(const B& b) const {
    return in_runs(detail::solve_forward<S>, checked(b.template cast<S>()));
  }

  /// (L L')^-1, in 2 n^3 / 3 operations.
  [[nodiscard]] Matrix<S> inverse() const {
    const Index n = rows();
    Matrix<S> result = Matrix<S>::Identity(n, n);
    // A trailing block of the inverse is the inverse of R22' R22.
    detail::for_each_run(n, 64, n * n, [&](Index first, Index count) {
      const Index rest = n - first;
      detail::solve_both_ways<S>(upper_.bottomRightCorner(rest, rest),
                                 result.block(first, first, rest, count));
      for (Index j = first; j < n; ++j) {
        for (Index i = first; i < std::min(j, first + count); ++i) result(i, j) = result(j, i);
      }
    });
    return result;
  }

 private:
  using Substitution = void (*)(const detail::ConstMatrixRef<S>&, detail::MatrixRef<S>);

  [[nodiscard]] Matrix<S> checked(Matrix<S> B) const {
    detail::check_columns("Cholesky", "the right-hand side", B, rows());
    return B;
  }

  [[nodiscard]] Matrix<S> in_runs(Substitution substitute, Matrix<S> B) const {
    if (rows() == 0) return B;
    detail::for_each_run(B.cols(), 64, upper_.size(), [&](Index first, Index count) {
      substitute(upper_, B.middleCols(first, count));
    });
    return B;
  }

  Matrix<S> upper_;  // L' is its upper triangle.
  double jitter_ = 0;
};

/// Factorises a symmetric positive definite operator. If it is singular to working precision, the
/// least jitter that serves (to a factor of ten) is added and reported. Throws if none serves.
template <class A>
auto cholesky(const A& a, const CholeskyOptions& options = {}) {
  const auto erased = detail::square_operator("cholesky", a);
  return Cholesky<typename A::Scalar>(
      erased.operation, [&] { return detail::entries_of(erased); }, options);
}

}  // namespace pleach
