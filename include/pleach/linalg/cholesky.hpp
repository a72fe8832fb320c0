// The dense Cholesky factorisation, blocked and threaded.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/progress.hpp>
#include <pleach/core/types.hpp>
#include <pleach/linalg/operator.hpp>
#include <pleach/linalg/options.hpp>
#include <pleach/linalg/products.hpp>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

namespace pleach {
namespace detail {
template <class S>
struct Factorization;
}  // namespace detail

/// L L' = A + jitter() I for a symmetric positive definite A. Make one with `cholesky`, and reuse
/// it: a solve costs 2 n^2 operations a column, where the factorisation took n^3 / 3.
template <class S>
class Cholesky {
 public:
  /// float or double, as the operator's is.
  using Scalar = S;

  /// The factorisation of a matrix with no rows.
  Cholesky() = default;

  /// Made by `cholesky`. It calls `entries` again for each rise in the jitter.
  Cholesky(std::string_view operation, const std::function<Matrix<S>()>& entries,
           const CholeskyOptions& options)
      : storage_(std::make_shared<Storage>()) {
    Matrix<S>& triangles = storage_->triangles = entries();
    storage_->taken = rows_ = triangles.rows();
    detail::require_nonnegative(operation, "max_jitter", options.max_jitter.value_or(0));
    if (rows() == 0) return;
    detail::require_symmetric(operation, triangles);
    constexpr double epsilon = std::numeric_limits<S>::epsilon();
    double scale = 0;
    for (Index i = 0; i < rows(); ++i) scale = std::max<double>(scale, triangles(i, i));
    const double limit = options.max_jitter.value_or(
        scale * std::max(1e-6, 10 * epsilon * static_cast<double>(rows() + 10)));
    while (const auto row = factorize(0, options.progress)) {
      detail::require(jitter_ < limit,
                      "{}: the matrix is not positive definite: the pivot of row {} is {:.3g}, "
                      "with {:.3g} added to the diagonal",
                      operation, *row, triangles(*row, *row), jitter_);
      jitter_ = scale > 0 ? std::min(limit, 10 * std::max(jitter_, 10 * epsilon * scale)) : limit;
      triangles.resize(0, 0);
      triangles = entries();
    }
  }

  /// The order of the matrix.
  [[nodiscard]] Index rows() const { return storage_ ? rows_ : 0; }

  /// What had to be added to the diagonal: 0 unless A is singular to working precision.
  [[nodiscard]] double jitter() const { return jitter_; }

  /// The lower triangular L.
  [[nodiscard]] Matrix<S> factor() const {
    Matrix<S> L = Matrix<S>::Zero(rows(), rows());
    for (Index j = 0; j < rows(); ++j) std::copy_n(&triangles()(j, j), rows() - j, &L(j, j));
    return L;
  }

  /// log det(L L').
  [[nodiscard]] double log_determinant() const {
    double sum = 0;
    for (Index i = 0; i < rows(); ++i) sum += std::log(static_cast<double>(triangles()(i, i)));
    return 2 * sum;
  }

  /// (L L')^-1 B.
  template <Dense B>
  [[nodiscard]] detail::ShapedLike<S, B> solve(const B& b) const {
    return substituted(b.template cast<S>(), true);
  }

  /// L^-1 B. The squared norm of each column of the result is b' (L L')^-1 b.
  template <Dense B>
  [[nodiscard]] detail::ShapedLike<S, B> whiten(const B& b) const {
    return substituted(b.template cast<S>(), false);
  }

  /// (L L')^-1, in 2 n^3 / 3 operations.
  [[nodiscard]] Matrix<S> inverse() const {
    Matrix<S> result = Matrix<S>::Zero(rows(), rows());
    lower_inverse(*this, detail::block_ref(result));
    for (Index j = 1; j < rows(); ++j) {
      for (Index i = 0; i < j; ++i) result(i, j) = result(j, i);
    }
    return result;
  }

  /// The trailing block of the inverse with `out.rows` rows is (L22 L22')^-1. This writes the lower
  /// triangle of that block's first `out.cols` columns into `out`, which must hold zeros.
  friend void lower_inverse(const Cholesky& factored, detail::BlockRef<S> out) {
    const Index n = factored.rows();
    detail::for_each_run(out.cols, 64, out.rows * out.rows, [&](Index first, Index count) {
      const Index rest = out.rows - first;
      const detail::BlockRef<S> run = out.block(first, first, rest, count);
      const auto L22 = factored.triangles().block(n - rest, n - rest, rest, rest);
      for (Index j = 0; j < count; ++j) run(j, j) = 1;
      Algebra::substitute(L22, true, run);
      Algebra::substitute(L22, false, run);
    });
  }

  /// B = L^-1 B, on this thread. For one or two columns it allocates nothing.
  friend void whiten_in_place(const Cholesky& factored, detail::BlockRef<S> B) {
    Algebra::substitute(factored.triangles(), true, B);
  }

  /// The factorisation of A, given that of its leading block, in n^2 operations for each further
  /// row; or nothing, if A needs more jitter. These are the steps that would have come next had A
  /// been factorised whole, so errors do not build up over many extensions.
  friend std::optional<Cholesky> extended(Cholesky factored, const detail::SquareOperator<S>& A) {
    const Index known = factored.rows();
    factored.grow(A.rows, A.memory_budget);
    for (Index first = known; first < A.rows; first += 32) {
      Indices run(std::min<Index>(32, A.rows - first));
      for (Index j = 0; j < run.size(); ++j) run[j] = first + j;
      const Matrix<S> columns = A.columns(run);
      for (Index j = 0; j < run.size(); ++j) {
        std::copy_n(&columns(0, j), A.rows, &factored.triangles()(0, first + j));
      }
    }
    if (factored.factorize(known, {})) return std::nullopt;
    return factored;
  }

 private:
  using Algebra = detail::DenseAlgebra<S>;

  /// Factorisations that extend one another share a matrix, and each reads its own leading block.
  struct Storage {
    Matrix<S> triangles;  // L and L', which share the diagonal.
    std::atomic<Index> taken;
  };

  [[nodiscard]] detail::BlockRef<S> triangles() const {
    return storage_ ? detail::block_ref(storage_->triangles).block(0, 0, rows_, rows_)
                    : detail::BlockRef<S>{};
  }

  /// Takes the next rows of the storage if they are free, and otherwise moves to a larger one.
  void grow(Index order, std::size_t budget) {
    Index last = rows_;
    if (order > storage_->triangles.rows() ||
        !storage_->taken.compare_exchange_strong(last, order)) {
      const auto most = static_cast<Index>(std::sqrt(static_cast<double>(budget) / sizeof(S)));
      const Index room = std::max(order, std::min(most, order + (order / 8) + 16));
      auto larger = std::make_shared<Storage>();
      larger->triangles.resize(room, room);
      larger->taken = order;
      for (Index j = 0; j < rows_; ++j) {
        std::copy_n(&triangles()(0, j), rows_, &larger->triangles(0, j));
      }
      storage_ = std::move(larger);
    }
    rows_ = order;
  }

  /// Factorises all but the `known` first rows. Returns the row at which that fails, if any.
  std::optional<Index> factorize(Index known, const ProgressCallback& progress) {
    detail::Factorization<S> factorization{triangles(), Vector<S>(rows())};
    for (Index i = known; i < rows(); ++i) {
      factorization.root[i] = std::sqrt(std::abs(triangles()(i, i) += static_cast<S>(jitter_)));
    }
    detail::report(progress, {.operation = "cholesky", .total = rows()});
    if (known > 0) factorization.eliminate(0, known, rows());
    return factorization.run(known, rows(), progress);
  }

  [[nodiscard]] Matrix<S> substituted(Matrix<S> B, bool and_back) const {
    detail::check_columns("Cholesky", "the right-hand side", B, rows());
    detail::for_each_run(
        B.cols(), B.cols() > 256 ? 64 : 16, rows() * rows(), [&](Index first, Index count) {
          const detail::BlockRef<S> run = detail::block_ref(B).col_run(first, count);
          Algebra::substitute(triangles(), true, run);
          if (and_back) Algebra::substitute(triangles(), false, run);
        });
    return B;
  }

  std::shared_ptr<Storage> storage_;
  Index rows_ = 0;
  double jitter_ = 0;
};

/// Factorises a symmetric positive definite operator. If it is singular to working precision, the
/// least jitter that serves (to a factor of ten) is added and reported. Throws if none serves.
template <class A>
[[nodiscard]] auto cholesky(const A& a, const CholeskyOptions& options = {}) {
  const auto erased = detail::square_operator("cholesky", a);
  return Cholesky<typename A::Scalar>(
      erased.operation, [&] { return detail::entries_of(erased); }, options);
}

namespace detail {

/// Turns a symmetric matrix into L below the diagonal and L' above it, so that substitution in
/// either direction reads whole columns. Only the upper triangle is read.
template <class S>
struct Factorization {
  BlockRef<S> A;
  Vector<S> root;  ///< The square roots of the original diagonal.

  /// Factorises rows [begin, end), from which the earlier ones have been eliminated. Stops at the
  /// first row whose pivot is lost in rounding, and returns it.
  std::optional<Index> run(Index begin, Index end, const ProgressCallback& progress) const {
    if (end - begin <= 32) return unblocked(begin, end);
    const Index width = end - begin > 128 ? 128 : 32;
    for (Index k = begin; k < end; k += width) {
      const Index next = std::min(end, k + width);
      if (const auto row = run(k, next, {})) return row;
      eliminate(k, next, end);
      report(progress, {.operation = "cholesky", .done = next, .total = end});
    }
    return std::nullopt;
  }

  /// With block 1 = [k, next) and block 2 = [next, end): L21' = L11^-1 A12, and A22 -= L21 L21'.
  void eliminate(Index k, Index next, Index end) const {
    const Index size = next - k;
    for_each_run(end - next, 64, size * size, [&](Index first, Index count) {
      const BlockRef<S> A12 = A.block(k, next + first, size, count);
      DenseAlgebra<S>::substitute(A.block(k, k, size, size), true, A12);
      for (Index j = 0; j < count; ++j) {
        for (Index i = 0; i < size; ++i) A12(i, j) = flushed(A12(i, j), next + first + j);
      }
      transpose_into<S>(A.block(next + first, k, count, size), A12);
    });
    for_each_run(end - next, 64, size * (end - next), [&](Index first, Index count) {
      const Index i = next + first;
      DenseAlgebra<S>::subtract_serially(A.block(i, i, count, end - i), A.block(i, k, count, size),
                                         A.block(k, i, size, end - i));
    });
  }

 private:
  static constexpr S epsilon = std::numeric_limits<S>::epsilon();

  /// Entries this small change nothing, but their products would be subnormal, which is slow.
  [[nodiscard]] S flushed(S entry, Index column) const {
    return std::abs(entry) < epsilon * epsilon * root[column] ? 0 : entry;
  }

  [[nodiscard]] std::optional<Index> unblocked(Index begin, Index end) const {
    for (Index k = begin; k < end; ++k) {
      if (!is_finite(A(k, k)) || A(k, k) <= 4 * epsilon * root[k] * root[k]) return k;
      A(k, k) = std::sqrt(A(k, k));
      for (Index j = k + 1; j < end; ++j) {
        const S entry = A(j, k) = A(k, j) = flushed(A(k, j) / A(k, k), j);
        for (Index i = k + 1; i <= j; ++i) A(i, j) -= A(i, k) * entry;
      }
    }
    return std::nullopt;
  }
};

}  // namespace detail
}  // namespace pleach
