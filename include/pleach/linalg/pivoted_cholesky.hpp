// Randomly pivoted Cholesky: a low-rank approximation from a few columns. Pivots are proposed a
// block at a time and thinned by rejection, which gives them the law of one-at-a-time pivoting at
// the speed of matrix products (Epperly, Tropp and Webber, "Embrace rejection", 2024).
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/key.hpp>
#include <pleach/core/progress.hpp>
#include <pleach/core/random.hpp>
#include <pleach/core/types.hpp>
#include <pleach/linalg/operator.hpp>
#include <pleach/linalg/products.hpp>
#include <pleach/linalg/sharding.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

namespace pleach {

/// Options of `pivoted_cholesky`.
struct PivotedCholeskyOptions {
  Index max_rank = 100;         ///< The most columns that the factor may have.
  double tolerance = 0;         ///< Stop once trace(A - L L') is this share of trace(A).
  Key key{};                    ///< Chooses the pivots.
  ProgressCallback progress{};  ///< Told of the rank so far.
};

namespace detail {

/// Builds L with L L' ~ A - diag(shift). Row i is drawn as a pivot with probability proportional
/// to weight[i] times what L L' still lacks of its diagonal entry.
template <class S>
class PivotSampler {
 public:
  Matrix<S> factor;           ///< This shard's rows of L.
  Vector<double> residual;    ///< This shard's part of the diagonal of A - diag(shift) - L L'.
  std::vector<Index> pivots;  ///< Numbered across all shards.

  /// Goes on until the weighted sum of the residual is at most `enough`.
  PivotSampler(const SquareOperator<S>& A, const Vector<S>& shift, const Vector<double>& weight,
               double enough, const PivotedCholeskyOptions& options)
      : residual((A.diagonal - shift).template cast<double>()), random_(options.key) {
    const Index max_rank = std::min(options.max_rank, A.total_rows);
    together(A.sharding, [&] { factor.resize(A.rows, max_rank); });
    Vector<double> cumulative(A.rows);
    while (rank() < max_rank) {
      double mass = 0;
      for (Index i = 0; i < A.rows; ++i) {
        if (residual[i] <= negligible * A.diagonal[i]) residual[i] = 0;
        cumulative[i] = mass += weight[i] * residual[i];
      }
      const Vector<double> masses = gathered(A.sharding, mass);
      if (masses.sum() <= enough) break;
      const Index count = std::min(std::clamp<Index>(rank(), 8, 128), max_rank - rank());
      extend(A, shift, propose(A.sharding, cumulative, masses, count));
      report(A.sharding, options.progress,
             {.operation = "pivoted_cholesky", .done = rank(), .total = max_rank});
    }
    residual = residual.cwiseMax(0);
    factor.conservativeResize(A.rows, rank());
  }

  [[nodiscard]] Index rank() const { return static_cast<Index>(pivots.size()); }

 private:
  /// A residual below this share of its diagonal entry is rounding error.
  static constexpr double negligible = 100 * double{std::numeric_limits<S>::epsilon()};

  /// Independent draws of a row. Every shard draws the same numbers, and the owner finds the row.
  Indices propose(const Sharding& sharding, const Vector<double>& cumulative,
                  const Vector<double>& masses, Index count) {
    Vector<double> rows = Vector<double>::Zero(count);
    for (Index j = 0; j < count; ++j) {
      double draw = (1 - random_.uniform()) * masses.sum();
      Index owner = 0;
      double within = 0;
      for (Index shard = 0; shard < masses.size() && draw > 0; draw -= masses[shard++]) {
        if (masses[shard] == 0) continue;
        owner = shard;
        within = std::min(draw, masses[shard]);
      }
      if (owner != sharding.shard) continue;
      const double* first = cumulative.data();
      const Index row = std::lower_bound(first, first + cumulative.size(), within) - first;
      rows[j] = static_cast<double>(sharding.first_row + row);
    }
    return summed(sharding, std::move(rows)).template cast<Index>();
  }

  void extend(const SquareOperator<S>& A, const Vector<S>& shift, const Indices& proposed) {
    const Index count = proposed.size();
    const Index before = rank();
    Matrix<S> columns = A.columns(proposed);
    together(A.sharding, [&] { require_finite(A.operation, "a column of the matrix", columns); });

    // Every shard needs the proposed rows of these columns, of L, and of two diagonals.
    const auto owned = [&](Index j) {
      const Index i = proposed[j] - A.sharding.first_row;
      return i >= 0 && i < A.rows ? i : -1;
    };
    for (Index j = 0; j < count; ++j) {
      if (const Index i = owned(j); i >= 0) columns(i, j) -= shift[i];
    }
    Matrix<double> shared = Matrix<double>::Zero(count + before + 2, count);
    for (Index j = 0; j < count; ++j) {
      const Index i = owned(j);
      if (i < 0) continue;
      for (Index k = 0; k < count; ++k) shared(k, j) = columns(i, k);
      for (Index k = 0; k < before; ++k) shared(count + k, j) = factor(i, k);
      shared(count + before, j) = residual[i];
      shared(count + before + 1, j) = negligible * A.diagonal[i];
    }
    shared = summed(A.sharding, std::move(shared));
    const Matrix<S> known = shared.middleRows(count, before).template cast<S>();

    // Eliminate within the block. A proposal survives with the share of its residual that the
    // earlier ones have left. What it had counts as no more than H says, so the first never fails
    // by chance, and each block either gains a pivot or retires a row.
    Matrix<double> H = shared.topRows(count) - inner_products<S>(known, known, true);
    const Vector<double> had = H.diagonal().cwiseMin(shared.row(count + before).transpose());
    std::vector<Index> kept;
    for (Index j = 0; j < count; ++j) {
      const bool spent = H(j, j) <= shared(count + before + 1, j);
      const bool rejected = H(j, j) < random_.uniform() * had[j];
      if (const Index i = owned(j); i >= 0 && (spent || !rejected)) residual[i] = 0;
      if (spent || rejected) continue;
      H.col(j) /= std::sqrt(H(j, j));
      for (Index k = j + 1; k < count; ++k) H.col(k) -= H(k, j) * H.col(j);
      kept.push_back(j);
      pivots.push_back(proposed[j]);
    }

    // The new columns are (A[:, kept] - L L[kept, :]') T'^-1, where T T' = H[kept, kept].
    const Index added = rank() - before;
    Matrix<S> minus_known(before, added);
    Matrix<S> T(added, added);
    for (Index j = 0; j < added; ++j) {
      factor.col(before + j) = columns.col(kept[to_size(j)]);
      minus_known.col(j) = -known.col(kept[to_size(j)]);
      for (Index k = 0; k <= j; ++k)
        T(k, j) = static_cast<S>(H(kept[to_size(j)], kept[to_size(k)]));
    }
    add_product<S>(factor.middleCols(before, added), factor.leftCols(before), minus_known);
    for_each_run(A.rows, 256, added * added, [&](Index first, Index height) {
      auto block = factor.block(first, before, height, added);
      for (Index j = 0; j < added; ++j) {
        add_product<S>(block.middleCols(j, 1), block.leftCols(j), -T.block(0, j, j, 1));
        for (Index i = 0; i < height; ++i) {
          const double entry = block(i, j) / T(j, j);
          // Zeros are faster to multiply than numbers whose products are subnormal.
          const bool tiny = entry * entry < std::pow(negligible, 4) * A.diagonal[first + i];
          block(i, j) = tiny ? 0 : static_cast<S>(entry);
          residual[first + i] -= entry * entry;
        }
      }
    });
  }

  Random random_;
};

}  // namespace detail

/// L L' ~ A, where L has few columns and A - L L' is positive semidefinite.
template <class S>
class PivotedCholesky {
 public:
  /// Made by `pivoted_cholesky`.
  PivotedCholesky(Matrix<S> factor, Indices pivots, double trace_error)
      : factor_(std::move(factor)), pivots_(std::move(pivots)), trace_error_(trace_error) {}

  /// L, with a row for each row of A.
  [[nodiscard]] const Matrix<S>& factor() const& { return factor_; }
  [[nodiscard]] Matrix<S> factor() && { return std::move(factor_); }

  /// The rows and columns on which L L' equals A, in the order chosen.
  [[nodiscard]] Indices pivots() const { return pivots_; }

  /// The number of columns of L.
  [[nodiscard]] Index rank() const { return pivots_.size(); }

  /// trace(A - L L'), which bounds the error in the spectral and Frobenius norms too.
  [[nodiscard]] double trace_error() const { return trace_error_; }

 private:
  Matrix<S> factor_;
  Indices pivots_;
  double trace_error_;
};

/// A low-rank approximation of a symmetric positive semidefinite operator, from its diagonal and
/// about `max_rank` of its columns. It stops early at the numerical rank, and adds no jitter.
template <class A>
auto pivoted_cholesky(const A& a, const PivotedCholeskyOptions& options = {}) {
  using S = typename A::Scalar;
  const auto erased = detail::square_operator("pivoted_cholesky", a);
  const Sharding& sharding = erased.sharding;
  detail::together(sharding, [&] {
    detail::require(erased.columns != nullptr,
                    "pivoted_cholesky: the operator needs diagonal() and take_cols(indices)");
    detail::require(options.max_rank >= 0, "pivoted_cholesky: max_rank is negative: {}",
                    options.max_rank);
    detail::require_nonnegative(erased.operation, "tolerance", options.tolerance);
    detail::require_fits<S>(erased.operation, erased.rows,
                            std::min(options.max_rank, erased.total_rows), erased.memory_budget);
  });
  detail::require_shared(sharding, erased.operation, "max_rank",
                         static_cast<double>(options.max_rank));
  detail::require_shared(sharding, erased.operation, "tolerance", options.tolerance);
  detail::require_shared(sharding, erased.operation, options.key);

  const double trace = detail::summed(sharding, erased.diagonal.template cast<double>().sum());
  detail::PivotSampler<S> sampler(erased, Vector<S>::Zero(erased.rows),
                                  Vector<double>::Ones(erased.rows), options.tolerance * trace,
                                  options);
  return PivotedCholesky<S>(std::move(sampler.factor),
                            Eigen::Map<const Indices>(sampler.pivots.data(), sampler.rank()),
                            detail::summed(sharding, sampler.residual.sum()));
}

}  // namespace pleach
