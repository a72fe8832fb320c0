// A low-rank approximation of a semidefinite operator, from a few of its columns, by randomly
// pivoted Cholesky. Pivots are proposed a block at a time and thinned by rejection, which gives
// them the law of one-at-a-time pivoting at the speed of matrix products (Epperly, Tropp and
// Webber, "Embrace rejection", 2024).
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/key.hpp>
#include <pleach/core/progress.hpp>
#include <pleach/core/random.hpp>
#include <pleach/core/types.hpp>
#include <pleach/linalg/operator.hpp>
#include <pleach/linalg/options.hpp>
#include <pleach/linalg/products.hpp>
#include <pleach/linalg/sharding.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

namespace pleach {
namespace detail {
template <class S>
class PivotSampler;
}  // namespace detail

/// L L' ~ A, where L has few columns and A - L L' is positive semidefinite.
template <class S>
class PivotedCholesky {
 public:
  /// Made by `pivoted_cholesky`.
  PivotedCholesky(detail::Internal /*tag*/, Matrix<S> factor, Indices pivots, double trace_error)
      : factor_(std::move(factor)), pivots_(std::move(pivots)), trace_error_(trace_error) {}

  /// L, with a row for each row of A.
  [[nodiscard]] const Matrix<S>& factor() const& { return factor_; }
  [[nodiscard]] Matrix<S> factor() && { return std::move(factor_); }

  /// The rows and columns on which L L' equals A, in the order chosen.
  [[nodiscard]] const Indices& pivots() const& { return pivots_; }
  [[nodiscard]] Indices pivots() const&& { return pivots_; }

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
[[nodiscard]] auto pivoted_cholesky(const A& a, const PivotedCholeskyOptions& options = {}) {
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
  return PivotedCholesky<S>(detail::Internal{}, std::move(sampler.factor),
                            Eigen::Map<const Indices>(sampler.pivots.data(), sampler.rank()),
                            detail::summed(sharding, sampler.residual.sum()));
}

namespace detail {

/// Builds L with L L' ~ A - diag(shift). Row i is drawn as a pivot with probability proportional
/// to weight[i] times what L L' still lacks of its diagonal entry.
template <class S>
class PivotSampler {
 public:
  Matrix<S> factor;           ///< This shard's rows of L.
  Vector<double> residual;    ///< This shard's part of the diagonal of A - diag(shift) - L L'.
  std::vector<Index> pivots;  ///< Numbered across all shards.
  double least_pivot = 1;     ///< The least ratio of a pivot to its entry on A's diagonal.

  /// Goes on until the weighted sum of the residual is at most `enough`.
  PivotSampler(const SquareOperator<S>& A, const Vector<S>& shift, const Vector<double>& weight,
               double enough, const PivotedCholeskyOptions& options)
      : residual((A.diagonal - shift).template cast<double>()), random_(options.key) {
    const Index max_rank = std::min(options.max_rank, A.total_rows);
    together(A.sharding, [&] { factor.resize(A.rows, max_rank); });
    Vector<double> cumulative(A.rows);
    // A block of proposed columns must fit beside the factor twice, since the operator may copy it.
    const double room = (static_cast<double>(A.memory_budget) + bytes_beyond_budget -
                         bytes_of<S>(A.rows, max_rank)) /
                        bytes_of<S>(A.rows + 1, 2);
    const auto widest =
        static_cast<Index>(std::clamp(gathered(A.sharding, room).minCoeff(), 1.0, 128.0));
    while (rank() < max_rank) {
      double mass = 0;
      for (Index i = 0; i < A.rows; ++i) {
        if (residual[i] <= negligible * A.diagonal[i]) residual[i] = 0;
        cumulative[i] = mass += weight[i] * residual[i];
      }
      const Vector<double> masses = gathered(A.sharding, mass);
      if (masses.sum() <= enough) break;
      const Index count = std::min({std::max<Index>(rank(), 8), widest, max_rank - rank()});
      extend(A, shift, propose(A.sharding, cumulative, masses, count));
      report(A.sharding, options.progress,
             {.operation = "pivoted_cholesky", .done = rank(), .total = max_rank});
    }
    for (Index i = 0; i < residual.size(); ++i) residual[i] = std::max(residual[i], 0.0);
    factor.conservativeResize(A.rows, rank());
  }

  [[nodiscard]] Index rank() const { return static_cast<Index>(pivots.size()); }

 private:
  /// A residual below this share of its diagonal entry is rounding error.
  static constexpr double negligible = 100 * double{std::numeric_limits<S>::epsilon()};

  /// Independent draws of a row. Every shard draws the same numbers, and the owner finds the row.
  Indices propose(const Sharding& sharding, const Vector<double>& cumulative,
                  const Vector<double>& masses, Index count) {
    Deferred<Vector<double>, S> rows = Vector<double>::Zero(count);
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

  /// What every shard must know of a block of proposed rows.
  struct Proposals {
    Indices rows;          ///< On this shard, or -1 where another holds the row.
    Matrix<S> columns;     ///< This shard's part of those columns of A - diag(shift).
    Matrix<S> known;       ///< Those rows of L, as columns.
    Matrix<double> block;  ///< Those rows and columns of what L L' lacks.
    Vector<double> had;    ///< The residuals by which they were drawn.
    Vector<double> least;  ///< The least pivot that is not rounding error.
  };

  Proposals gather(const SquareOperator<S>& A, const Vector<S>& shift, const Indices& proposed) {
    const Index count = proposed.size();
    Proposals p{Indices(count),           A.columns(proposed),
                Matrix<S>(rank(), count), Matrix<double>(count, count),
                Vector<double>(count),    Vector<double>(count)};
    together(A.sharding,
             [&] { check_columns(A.operation, "a block of columns", p.columns, A.rows); });
    for (Index j = 0; j < count; ++j) {
      const Index i = proposed[j] - A.sharding.first_row;
      p.rows[j] = i >= 0 && i < A.rows ? i : -1;
      if (p.rows[j] >= 0) p.columns(i, j) -= shift[i];
    }
    // Each shard fills in the rows that it holds, so one sum gives every shard the whole table.
    Matrix<double> table = Matrix<double>::Zero(2 + count + rank(), count);
    for (Index j = 0; j < count; ++j) {
      const Index i = p.rows[j];
      if (i < 0) continue;
      table(0, j) = residual[i];
      table(1, j) = negligible * A.diagonal[i];
      for (Index k = 0; k < count; ++k) table(2 + k, j) = p.columns(i, k);
      for (Index k = 0; k < rank(); ++k) table(2 + count + k, j) = factor(i, k);
    }
    table = summed(A.sharding, std::move(table));
    for (Index j = 0; j < count; ++j) {
      for (Index k = 0; k < rank(); ++k) p.known(k, j) = static_cast<S>(table(2 + count + k, j));
    }
    p.block = DenseAlgebra<S>::inner_products(block_ref(p.known), block_ref(p.known), true);
    for (Index j = 0; j < count; ++j) {
      for (Index k = 0; k < count; ++k) p.block(k, j) = table(2 + k, j) - p.block(k, j);
      // With this minimum the first proposal is never rejected, so every block makes progress.
      p.had[j] = std::min(table(0, j), p.block(j, j));
      p.least[j] = table(1, j);
    }
    return p;
  }

  /// Cholesky within the block, in which a proposal survives with the share of its residual that
  /// the earlier ones have left. Returns the survivors.
  std::vector<Index> thin(Proposals& p) {
    Matrix<double>& H = p.block;
    std::vector<Index> kept;
    for (Index j = 0; j < H.cols(); ++j) {
      const bool spent = H(j, j) <= p.least[j];
      const bool rejected = H(j, j) < random_.uniform() * p.had[j];
      if (p.rows[j] >= 0 && (spent || !rejected)) residual[p.rows[j]] = 0;
      if (spent || rejected) continue;
      least_pivot = std::min(least_pivot, negligible * H(j, j) / p.least[j]);
      const double root = std::sqrt(H(j, j));
      for (Index i = j; i < H.rows(); ++i) H(i, j) /= root;
      for (Index k = j + 1; k < H.cols(); ++k) {
        for (Index i = k; i < H.rows(); ++i) H(i, k) -= H(i, j) * H(k, j);
      }
      kept.push_back(j);
    }
    return kept;
  }

  /// The new columns are (A[:, kept] - L L[kept, :]') T'^-1, where T is the block's own factor.
  void extend(const SquareOperator<S>& A, const Vector<S>& shift, const Indices& proposed) {
    Proposals p = gather(A, shift, proposed);
    const Index before = rank();
    const std::vector<Index> kept = thin(p);
    const auto added = static_cast<Index>(kept.size());
    Matrix<S> T(added, added);
    for (Index j = 0; j < added; ++j) {
      const Index from = kept[to_size(j)];
      pivots.push_back(proposed[from]);
      for (Index k = 0; k < before; ++k) p.known(k, j) = p.known(k, from);
      for (Index k = 0; k <= j; ++k) T(j, k) = static_cast<S>(p.block(from, kept[to_size(k)]));
    }
    for_each_run(A.rows, 256, added * rank(), [&](Index first, Index height) {
      const BlockRef<S> rows = block_ref(factor).row_run(first, height);
      const BlockRef<S> fresh = rows.col_run(before, added);
      for (Index j = 0; j < added; ++j) {
        std::copy_n(&p.columns(first, kept[to_size(j)]), height, &fresh(0, j));
      }
      DenseAlgebra<S>::subtract_serially(fresh, rows.col_run(0, before),
                                         block_ref(p.known).col_run(0, added));
      Matrix<S> transposed(added, height);
      transpose_into<S>(block_ref(transposed), fresh);
      DenseAlgebra<S>::substitute(block_ref(T), true, block_ref(transposed));
      for (Index i = 0; i < height; ++i) {
        // Zeros are faster to multiply than numbers whose products are subnormal.
        const double tiny = std::pow(negligible, 4) * A.diagonal[first + i];
        for (Index j = 0; j < added; ++j) {
          const double square = double{transposed(j, i)} * transposed(j, i);
          residual[first + i] -= square;
          if (square < tiny) transposed(j, i) = 0;
        }
      }
      transpose_into<S>(fresh, block_ref(transposed));
    });
  }

  Random random_;
};

}  // namespace detail
}  // namespace pleach
