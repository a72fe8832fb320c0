// Solves A X = B for a symmetric positive definite operator.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>
#include <pleach/linalg/conjugate_gradients.hpp>
#include <pleach/linalg/operator.hpp>
#include <pleach/linalg/options.hpp>
#include <pleach/linalg/sharding.hpp>
#include <pleach/linalg/solver.hpp>

#include <utility>

namespace pleach {

/// What `solve` found. X is a vector if the right-hand side was one, and a matrix otherwise.
template <class X>
class Solution {
 public:
  /// float or double, as the operator's is.
  using Scalar = typename X::Scalar;

  /// Made by `solve`.
  Solution(detail::CgResult<Scalar> result, const detail::Solver<Scalar>& solver)
      : solution_(std::move(result.solution)),
        residuals_(result.residuals),
        residual_(result.worst()),
        tolerance_(solver.tolerance()),
        iterations_(result.iterations),
        rank_(solver.cholesky() ? solver.cholesky()->rows() : solver.preconditioner()->rank()),
        method_(solver.method()) {}

  /// X. A column that did not converge holds the best that was found, and is finite.
  [[nodiscard]] const X& solution() const& { return solution_; }
  [[nodiscard]] X solution() && { return std::move(solution_); }

  /// Whether every column's true residual is within the tolerance.
  [[nodiscard]] bool converged() const { return residual_ <= tolerance_; }

  /// The largest of `residuals()`.
  [[nodiscard]] double residual() const { return residual_; }

  /// |b - A x| / |b| for each column, from a product of A with `solution()`; 0 where b is 0.
  [[nodiscard]] const Vector<double>& residuals() const& { return residuals_; }
  [[nodiscard]] Vector<double> residuals() const&& { return residuals_; }

  /// The steps of the slowest column. The dense method usually takes one.
  [[nodiscard]] Index iterations() const { return iterations_; }

  /// The method that gave the answer: never `automatic`.
  [[nodiscard]] SolveMethod method() const { return method_; }

  /// The columns of the preconditioner's factor: all n under the dense method.
  [[nodiscard]] Index preconditioner_rank() const { return rank_; }

 private:
  X solution_;
  Vector<double> residuals_;
  double residual_;
  double tolerance_;
  Index iterations_;
  Index rank_;
  SolveMethod method_;
};

namespace detail {

template <class X, class S>
Solution<X> solve_erased(SquareOperator<S> A, Matrix<S> B, Matrix<S>* start,
                         const SolveOptions& options) {
  // A shard with no rows need not know how many columns there are.
  const auto width =
      static_cast<Index>(gathered(A.sharding, static_cast<double>(B.cols())).maxCoeff());
  if (B.rows() == 0) B.resize(0, width);
  if (start != nullptr && start->rows() == 0) start->resize(0, width);
  together(A.sharding, [&] {
    check_columns(A.operation, "the right-hand side", B, A.rows);
    if (start == nullptr) return;
    check_columns(A.operation, "the start", *start, A.rows);
    require(start->cols() == B.cols(),
            "{}: the right-hand side has {} columns, but the start has {}", A.operation, B.cols(),
            start->cols());
  });
  require_shared(A.sharding, A.operation, "the number of columns", static_cast<double>(B.cols()));
  require_shared(A.sharding, A.operation, "the number of starts", start != nullptr ? 1 : 0);
  Solver<S> solver(std::move(A), options, B.cols());
  CgResult<S> result = solver.solve(B, start, solver.tolerance());
  together(solver.matrix().sharding, [&] {
    require(all_finite(result.solution), "solve: the solution is too large for a {}-byte number",
            sizeof(S));
  });
  return {std::move(result), solver};
}

}  // namespace detail

/// Solves A X = B for a symmetric positive definite LinearOperator, in the operator's scalar.
/// Not converging is no error: the result says so, and gives the true residual.
template <class A, Dense B>
[[nodiscard]] auto solve(const A& a, const B& b, const SolveOptions& options = {}) {
  auto erased = detail::square_operator("solve", a);
  using S = typename A::Scalar;
  return detail::solve_erased<detail::ShapedLike<S, B>, S>(std::move(erased), b.template cast<S>(),
                                                           nullptr, options);
}

/// The same, from a guess at the solution.
template <class A, Dense B, Dense Start>
[[nodiscard]] auto solve(const A& a, const B& b, const Start& start,
                         const SolveOptions& options = {}) {
  auto erased = detail::square_operator("solve", a);
  using S = typename A::Scalar;
  Matrix<S> guess = start.template cast<S>();
  return detail::solve_erased<detail::ShapedLike<S, B>, S>(std::move(erased), b.template cast<S>(),
                                                           &guess, options);
}

}  // namespace pleach
