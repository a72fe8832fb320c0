// The options of the solvers and factorisations.
#pragma once

#include <pleach/core/key.hpp>
#include <pleach/core/progress.hpp>
#include <pleach/core/types.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>

namespace pleach {

/// How a system is solved.
enum class SolveMethod : std::uint8_t {
  automatic,            ///< Whichever of the two should be cheaper.
  cholesky,             ///< A dense factorisation: n^2 numbers and n^3 / 3 operations.
  conjugate_gradients,  ///< Products with the operator, and a low-rank preconditioner.
};

/// Options of `solve` and `log_determinant`.
struct SolveOptions {
  /// The residual |b - A x| / |b| that each column must reach. Unset: 1e-8, or 1e-3 in float.
  std::optional<double> tolerance{};
  Index max_iterations = 1000;                  ///< The most steps that a column may take.
  SolveMethod method = SolveMethod::automatic;  ///< Dense or iterative.
  /// The most columns of the preconditioner; 0 leaves only a scaling by the diagonal. Setting it
  /// asks for conjugate gradients. Unset, it follows the cost of a product and the memory budget.
  std::optional<Index> preconditioner_rank{};
  Index probes = 32;  ///< Random vectors in the estimate of a log-determinant.
  Key key{};          ///< Chooses the pivots and the probes.
  /// Bytes of working memory. It can only lower the operator's own budget.
  std::optional<std::size_t> memory_budget{};
  ProgressCallback progress{};  ///< Told of the factorisation's rows, then of each iteration.
};

/// Options of `cholesky`.
struct CholeskyOptions {
  /// The most that may be added to the diagonal of a matrix that is singular to working precision.
  /// Unset, it is what rounding can explain. Zero forbids any.
  std::optional<double> max_jitter{};
  ProgressCallback progress{};  ///< Told of the rows done.
};

/// Options of `pivoted_cholesky`.
struct PivotedCholeskyOptions {
  Index max_rank = 100;         ///< The most columns that the factor may have.
  double tolerance = 0;         ///< Stop once trace(A - L L') is this share of trace(A).
  Key key{};                    ///< Chooses the pivots.
  ProgressCallback progress{};  ///< Told of the rank so far.
};

namespace detail {

/// The budget of a call that has no operator to take one from.
inline std::size_t budget_of(const SolveOptions& options) {
  return options.memory_budget.value_or(default_memory_budget);
}

}  // namespace detail
}  // namespace pleach
