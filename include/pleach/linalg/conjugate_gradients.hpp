// Preconditioned conjugate gradients on many columns at once: the one loop under every solver.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/parallel.hpp>
#include <pleach/core/progress.hpp>
#include <pleach/core/types.hpp>
#include <pleach/linalg/cg_column.hpp>
#include <pleach/linalg/operator.hpp>
#include <pleach/linalg/products.hpp>
#include <pleach/linalg/quadrature.hpp>
#include <pleach/linalg/sharding.hpp>

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>
#include <vector>

namespace pleach::detail {

/// What `conjugate_gradients` found, a column at a time.
template <class S>
struct CgResult {
  Matrix<S> solution;
  Vector<double> residuals;
  Index iterations = 0;
  std::vector<Quadrature> quadratures{};

  [[nodiscard]] double worst() const { return residuals.size() == 0 ? 0 : residuals.maxCoeff(); }
};

/// The columns that are still at work, and the steps that they take together.
template <class S>
struct CgBatch {
  const SquareOperator<S>& A;
  std::vector<CgColumn<S>*> columns{};

  [[nodiscard]] Index size() const { return static_cast<Index>(columns.size()); }

  /// Calls `f(column, j)` for each column.
  void each(const std::function<void(CgColumn<S>&, Index)>& f) const {
    parallel_for(size(), worth_threads(16 * static_cast<double>(A.rows * size())),
                 [&](Index j) { f(*columns[to_size(j)], j); });
  }

  /// Calls `f(column, j)` for each column, and sums each result over the shards.
  [[nodiscard]] std::vector<TwoSums> sums(
      const std::function<TwoSums(CgColumn<S>&, Index)>& f) const {
    Matrix<double> values(2, size());
    each([&](CgColumn<S>& column, Index j) { std::copy_n(f(column, j).data(), 2, &values(0, j)); });
    values = summed(A.sharding, std::move(values));
    std::vector<TwoSums> totals;
    for (Index j = 0; j < size(); ++j) totals.push_back({values(0, j), values(1, j)});
    return totals;
  }

  /// The inner product of each column of U with that of V, over all shards.
  [[nodiscard]] Vector<double> dots(const Matrix<S>& U, const Matrix<S>& V) const {
    Vector<double> values(size());
    each([&](CgColumn<S>&, Index j) { values[j] = column_dot(U, V, j); });
    return summed(A.sharding, std::move(values));
  }

  [[nodiscard]] Matrix<S> residuals() const {
    Matrix<S> R(A.rows, size());
    each([&](const CgColumn<S>& column, Index j) { R.col(j) = column.r; });
    return R;
  }

  void turn(const typename SquareOperator<S>::Product& precondition) const {
    if (size() == 0) return;
    const Matrix<S> R = residuals();
    const Matrix<S> Z = precondition(R);
    const Vector<double> rz = dots(R, Z);
    each([&](CgColumn<S>& column, Index j) { column.turn(Z.col(j).data(), rz[j]); });
  }

  void step(bool first) const {
    Matrix<S> V(A.rows, size());
    each([&](const CgColumn<S>& column, Index j) { V.col(j) = column.operand(); });
    const Matrix<S> AV = A.product(V);
    if (first) {
      together(A.sharding, [&] {
        require(AV.cols() == V.cols(), "{}: the operator turned {} columns into {}", A.operation,
                V.cols(), AV.cols());
        check_columns(A.operation, "its product", AV, A.rows);
      });
    }
    const Vector<double> curvature = dots(V, AV);
    const auto overlaps = sums([&](CgColumn<S>& column, Index j) {
      return column.advance(AV.col(j).data(), curvature[j]);
    });
    const auto norms = sums([&](CgColumn<S>& column, Index j) {
      return column.smooth(overlaps[to_size(j)], A.diagonal);
    });
    each([&](CgColumn<S>& column, Index j) { column.judge(norms[to_size(j)]); });
  }
};

/// Solves the `count` columns of A X = B from `first` on, from `start` or from zero if that is
/// null, and writes them into `result`. A round makes one product, with the unfinished columns.
template <class S>
void conjugate_gradients(const SquareOperator<S>& A,
                         const typename SquareOperator<S>::Product& precondition,
                         const Matrix<S>& B, const Matrix<S>* start, Index first, Index count,
                         const CgGoal& goal, const ProgressCallback& progress,
                         CgResult<S>& result) {
  using Phase = typename CgColumn<S>::Phase;
  Vector<double> sizes(count);
  for (Index j = 0; j < count; ++j) {
    sizes[j] = 0;
    for (Index i = 0; i < A.rows; ++i) {
      sizes[j] = std::max<double>(sizes[j], std::abs(B(i, first + j)));
    }
  }
  sizes = summed(A.sharding, std::move(sizes));
  std::vector<CgColumn<S>> columns;
  columns.reserve(to_size(count));
  for (Index j = 0; j < count; ++j) {
    const double scale = sizes[j] > 0 ? std::ldexp(1.0, std::ilogb(sizes[j])) : 1;
    columns.emplace_back(B.col(first + j).data(), result.solution.col(first + j).data(), A.rows,
                         scale, goal);
  }
  const auto in_phases = [&](Phase one, Phase other) {
    CgBatch<S> batch{A};
    for (CgColumn<S>& column : columns) {
      if (column.phase == one || column.phase == other) batch.columns.push_back(&column);
    }
    return batch;
  };

  const CgBatch<S> all = in_phases(Phase::stepping, Phase::stepping);
  const Vector<double> squares = all.dots(all.residuals(), all.residuals());
  all.each(
      [&](CgColumn<S>& column, Index j) { column.begin(std::sqrt(squares[j]), start, first + j); });

  for (Index round = 0;; ++round) {
    in_phases(Phase::stepping, Phase::stepping).turn(precondition);
    const CgBatch<S> working = in_phases(Phase::stepping, Phase::checking);
    if (working.size() == 0) break;
    working.step(round == 0);
    Index steps = 0;
    double error = 0;
    for (const CgColumn<S>& column : columns) {
      steps = std::max(steps, column.iterations);
      error = std::max(error, column.estimate);
    }
    result.iterations = std::max(result.iterations, steps);
    report(A.sharding, progress, {A.operation, steps, goal.max_iterations, error});
  }

  for (Index j = first; CgColumn<S> & column : columns) {
    result.residuals[j++] = column.residual;
    result.quadratures.push_back(std::move(column.quadrature));
  }
}

}  // namespace pleach::detail
