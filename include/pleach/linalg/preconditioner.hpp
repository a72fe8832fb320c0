// The default preconditioner: a diagonal plus a randomly pivoted Cholesky factor.
#pragma once

#include <pleach/core/key.hpp>
#include <pleach/core/random.hpp>
#include <pleach/core/types.hpp>
#include <pleach/linalg/cholesky.hpp>
#include <pleach/linalg/operator.hpp>
#include <pleach/linalg/options.hpp>
#include <pleach/linalg/pivoted_cholesky.hpp>
#include <pleach/linalg/products.hpp>
#include <pleach/linalg/sharding.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace pleach::detail {

/// P = L L' + D, where L L' approximates A without its noise, and D is the noise plus the average
/// share of the diagonal that L leaves out. At rank 0 it is A's diagonal, or I if that is unknown.
/// It is held as P = D^1/2 (I + U U') D^1/2.
template <class S>
class Preconditioner {
 public:
  Preconditioner(const SquareOperator<S>& A, const PivotedCholeskyOptions& options)
      : sharding_(A.sharding), root_(A.rows) {
    const auto n = static_cast<double>(A.total_rows);
    // Woodbury's formula subtracts numbers that agree to 1 / |U|^2. With D at least this share of
    // the diagonal, |U|^2 <= 1 / (4 epsilon), and the computed P^-1 stays positive definite.
    double least_share = std::min(0.01, 4 * n * epsilon);
    const auto raised = [&](Index i, double entry) {
      return A.diagonal[i] > 0 ? std::max(entry, least_share * A.diagonal[i]) : 1.0;
    };

    // P^-1 A has a condition number of at most 1 + sum(residual / D), so a sum of 1 is enough.
    Vector<double> weight(A.rows);
    for (Index i = 0; i < A.rows; ++i) weight[i] = 1 / raised(i, A.noise[i]);
    PivotSampler<S> sampler(A, A.noise, weight, 1, options);
    // At full rank, D only has to keep Woodbury's formula accurate. A D well below the least pivot
    // costs few steps of CG, so D is raised to that, but to no more than sqrt(epsilon).
    if (sampler.rank() == A.total_rows) {
      const double harmless = sampler.least_pivot / (n + 1);
      least_share = std::max(least_share, std::min(std::sqrt(epsilon), harmless));
    }

    Vector<double> sums = Vector<double>::Zero(2);
    for (Index i = 0; i < A.rows; ++i) {
      if (A.diagonal[i] <= 0) continue;
      sums[0] += sampler.residual[i] / A.diagonal[i];
      sums[1] += 1 - (double{A.noise[i]} / A.diagonal[i]);
    }
    sums = summed(sharding_, sums);
    const double left_out = sums[1] > 0 ? sums[0] / sums[1] : 0;
    for (Index i = 0; i < A.rows; ++i) {
      const double entry = A.noise[i] + (left_out * (A.diagonal[i] - A.noise[i]));
      root_[i] = static_cast<S>(std::sqrt(raised(i, entry)));
    }

    U_ = std::move(sampler.factor);
    scale_rows(U_, false);
    Matrix<double> gram =
        summed(sharding_, DenseAlgebra<S>::inner_products(block_ref(U_), block_ref(U_), true));
    for (Index k = 0; k < rank(); ++k) {
      rounding_ += epsilon * gram(k, k);
      gram(k, k) += 1;
    }
    core_ = Cholesky<S>(A.operation, [&] { return Matrix<S>(gram.cast<S>()); }, {});
  }

  [[nodiscard]] Index rank() const { return U_.cols(); }

  /// The relative errors of `solve` along P's eigenvectors, added up: epsilon |U|^2. An estimate of
  /// a log-determinant inherits them.
  [[nodiscard]] double rounding() const { return rounding_; }

  /// P^-1 R, by (I + U U')^-1 = I - U (I + U' U)^-1 U'.
  [[nodiscard]] Matrix<S> solve(Matrix<S> R) const {
    scale_rows(R, false);
    const Matrix<S> weights = core_.solve(
        summed(sharding_, DenseAlgebra<S>::inner_products(block_ref(U_), block_ref(R))));
    DenseAlgebra<S>::subtract(block_ref(R), block_ref(U_), block_ref(weights));
    scale_rows(R, false);
    return R;
  }

  [[nodiscard]] double log_determinant() const {
    double sum = 0;
    for (const double root : root_) sum += 2 * std::log(root);
    return summed(sharding_, sum) + core_.log_determinant();
  }

  /// A run of a key's columns of mean 0 and covariance P, made from random signs. A row's signs
  /// depend on its number alone, and so not on how the rows are sharded.
  [[nodiscard]] Matrix<S> sample(Key key, Index first, Index count) const {
    const auto signs = [first, count](Key stream, Index first_row, Index rows) {
      Matrix<S> result(rows, count);
      for (Index i = 0; i < rows; ++i) {
        Random random(stream.fold_in(first_row + i));
        for (Index j = 0; j < first; ++j) random.bits();
        for (Index j = 0; j < count; ++j) result(i, j) = random.uniform() < 0.5 ? S{-1} : S{1};
      }
      return result;
    };
    Matrix<S> Z = signs(key.fold_in(0), sharding_.first_row, U_.rows());
    const Matrix<S> weights = signs(key.fold_in(1), 0, rank());
    DenseAlgebra<S>::subtract(block_ref(Z), block_ref(U_), block_ref(weights));
    scale_rows(Z, true);
    return Z;
  }

 private:
  static constexpr double epsilon = std::numeric_limits<S>::epsilon();

  /// Multiplies the rows of M by D^1/2 if `up`, and otherwise divides them by it.
  void scale_rows(Matrix<S>& M, bool up) const {
    const Vector<S> factor = up ? root_ : Vector<S>(root_.cwiseInverse());
    for_each_run(M.cols(), 16, 16 * M.rows(), [&](Index first, Index count) {
      for (Index j = first; j < first + count; ++j) M.col(j).array() *= factor.array();
    });
  }

  Sharding sharding_;
  Vector<S> root_;    // D^1/2
  Matrix<S> U_;       // D^-1/2 L
  Cholesky<S> core_;  // of I + U' U
  double rounding_ = 0;
};

}  // namespace pleach::detail
