// Chooses between the dense and the iterative method, and keeps what it builds for reuse.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>
#include <pleach/linalg/cholesky.hpp>
#include <pleach/linalg/conjugate_gradients.hpp>
#include <pleach/linalg/operator.hpp>
#include <pleach/linalg/options.hpp>
#include <pleach/linalg/preconditioner.hpp>
#include <pleach/linalg/sharding.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <type_traits>
#include <utility>

namespace pleach::detail {

/// Rough running times, in multiply-adds at full SIMD speed. Nothing is measured, so the
/// choices, and the bits, are the same on every run.
struct SolveCosts {
  double n = 0;
  double columns = 1;
  double entry = 0;            ///< The cost of computing one entry.
  double dense_operation = 1;  ///< An addition or a multiplication in the dense algebra.
  bool stored = false;

  /// A symmetric product computes each pair once.
  [[nodiscard]] double product() const {
    return n * n * ((stored ? stored_entry_cost : entry / 2) + (1.5 * columns));
  }

  /// A step of CG, with its preconditioner.
  [[nodiscard]] double iteration() const { return 1.5 * product(); }

  /// A typical run of CG, with the building of its preconditioner.
  [[nodiscard]] double iterative() const { return 40 * iteration(); }

  [[nodiscard]] double dense() const { return dense_operation * n * n * ((n / 3) + (2 * columns)); }

  /// The rank at which the preconditioner takes 15 products to build, or one to apply.
  [[nodiscard]] double rank() const {
    const double to_build = std::sqrt(15 * product() / (2 * dense_operation * n));
    const double to_apply =
        product() / (n * ((4 * stored_entry_cost) + (4 * dense_operation * columns)));
    return std::max(std::min(to_build, to_apply), 100.0);
  }
};

template <class S>
void check_options(const SquareOperator<S>& A, const SolveOptions& options) {
  together(A.sharding, [&] {
    if (options.tolerance) require_positive(A.operation, "tolerance", *options.tolerance);
    require(options.max_iterations >= 0, "{}: max_iterations is negative: {}", A.operation,
            options.max_iterations);
    require(options.preconditioner_rank.value_or(0) >= 0, "{}: preconditioner_rank is negative: {}",
            A.operation, options.preconditioner_rank.value_or(0));
    require(options.probes >= 2, "{}: a standard error needs at least 2 probes, not {}",
            A.operation, options.probes);
  });
  const auto shared = [&](std::string_view name, auto value) {
    require_shared(A.sharding, A.operation, name, static_cast<double>(value));
  };
  shared("tolerance", options.tolerance.value_or(0));
  shared("max_iterations", options.max_iterations);
  shared("method", static_cast<int>(options.method));
  shared("preconditioner_rank", options.preconditioner_rank.value_or(-1));
  shared("probes", options.probes);
  require_shared(A.sharding, A.operation, options.key);
}

/// An operator with a dense factorisation or a preconditioner. Either way CG runs on the operator
/// itself, and the dense factor serves as its preconditioner. So `converged` means the same under
/// both methods, and jitter never changes the system that is solved. Copies share the factors.
template <class S>
class Solver {
 public:
  /// The bytes that CG and its products keep for each entry of a column.
  static constexpr double bytes_for_cg = 32 + (12 * sizeof(S));

  /// Prepares for about this many right-hand sides. The factorisation of a `leading` block of A, if
  /// there is one, is extended while it fits.
  Solver(SquareOperator<S> A, SolveOptions options, Index columns,
         const Cholesky<S>* leading = nullptr)
      : A_(std::move(A)), options_(std::move(options)) {
    check_options(A_, options_);
    // Shards must choose alike, so each plans for the least budget and the most rows of any.
    A_.memory_budget = std::min(A_.memory_budget, options_.memory_budget.value_or(~std::size_t{0}));
    budget_ = gathered(A_.sharding, static_cast<double>(A_.memory_budget)).minCoeff();
    column_bytes_ = gathered(A_.sharding, bytes_of<S>(A_.rows, 1)).maxCoeff();
    const bool extend = leading != nullptr && fits(A_.rows);
    if (auto whole = extend ? extended(*leading, A_) : std::nullopt) {
      cholesky_ = std::make_shared<const Cholesky<S>>(std::move(*whole));
    } else if (options_.method == SolveMethod::cholesky || prefers_dense(columns)) {
      factorize();
    } else {
      precondition(columns);
    }
    A_.noise.resize(0);  // Only the building of a preconditioner reads it.
  }

  [[nodiscard]] const SquareOperator<S>& matrix() const { return A_; }
  [[nodiscard]] const SolveOptions& options() const { return options_; }

  /// Exactly one of these is not null.
  [[nodiscard]] const Cholesky<S>* cholesky() const { return cholesky_.get(); }
  [[nodiscard]] const Preconditioner<S>* preconditioner() const { return preconditioner_.get(); }

  [[nodiscard]] SolveMethod method() const {
    return cholesky_ ? SolveMethod::cholesky : SolveMethod::conjugate_gradients;
  }

  [[nodiscard]] double tolerance() const {
    return options_.tolerance.value_or(std::is_same_v<S, float> ? 1e-3 : 1e-8);
  }

  /// A quadrature's error is the square of its residual, so it needs fewer digits.
  [[nodiscard]] double quadrature_tolerance() const {
    return std::min(options_.tolerance.value_or(std::is_same_v<S, float> ? 1e-3 : 1e-5), 1e-3);
  }

  /// How many columns fit beside what has been built, at `bytes` for each entry. At least 1.
  [[nodiscard]] Index columns_that_fit(double bytes) const {
    const Index rank = cholesky_ ? 0 : preconditioner_->rank();
    const Index held = rank + (cholesky_ || lazy_product_ ? A_.total_rows : 0);
    const double spare = std::max(
        0.0, budget_ - (column_bytes_ * static_cast<double>(held)) - bytes_of<S>(rank, rank));
    const double column = bytes * ((column_bytes_ / sizeof(S)) + 1);
    return static_cast<Index>(std::clamp((spare + bytes_beyond_budget) / column, 1.0, 1e9));
  }

  /// Leaves these bytes of the budget to the caller.
  void reserve(double bytes) { budget_ = std::max(0.0, budget_ - bytes); }

  /// Turns to the dense method if that is cheaper for so many right-hand sides.
  void expect(Index columns) {
    if (!cholesky_ && prefers_dense(columns)) factorize();
  }

  /// Solves A X = B from `start`, which may be null, aiming at a residual of `aim`.
  CgResult<S> solve(const Matrix<S>& B, const Matrix<S>* start, double aim) {
    CgGoal goal{.tolerance = aim, .max_iterations = patience(B.cols())};
    CgResult<S> result = iterate(B, start, goal);
    if (!fall_back(result, goal)) return result;
    const Index spent = result.iterations;
    goal.max_iterations = options_.max_iterations - spent;
    result = iterate(B, start, goal);
    result.iterations += spent;
    return result;
  }

  /// The quadratures of B's columns under the preconditioner. If they prove slow, this may turn to
  /// the dense method, and the caller should then use `cholesky()` instead.
  CgResult<S> integrate(const Matrix<S>& B, double aim) {
    const CgGoal goal{true, aim, patience(B.cols())};
    CgResult<S> result = iterate(B, nullptr, goal);
    fall_back(result, goal);
    return result;
  }

 private:
  [[nodiscard]] bool fits(Index columns) const {
    return column_bytes_ * static_cast<double>(columns) <= budget_;
  }

  [[nodiscard]] SolveCosts costs(Index columns) const {
    // Entries are stored only if a preconditioner of rank n / 4 still fits beside them.
    const bool stored = A_.store && A_.entry_cost > 2 * stored_entry_cost &&
                        fits(A_.total_rows + (A_.total_rows / 4));
    return {static_cast<double>(A_.total_rows), static_cast<double>(columns), A_.entry_cost,
            A_.dense_cost, stored};
  }

  [[nodiscard]] bool may_factorize() const {
    return options_.method == SolveMethod::automatic && !options_.preconditioner_rank && A_.dense &&
           A_.sharding.shards == 1 && fits(A_.rows);
  }

  [[nodiscard]] bool prefers_dense(Index columns) const {
    return may_factorize() && costs(columns).dense() <= costs(columns).iterative();
  }

  /// How many steps CG gets. Where the dense method is open, CG stops once it has cost as much,
  /// so that a wrong guess at most doubles the time.
  [[nodiscard]] Index patience(Index columns) const {
    if (cholesky_ || !may_factorize()) return options_.max_iterations;
    const double steps = costs(columns).dense() / costs(columns).iteration();
    return std::min(options_.max_iterations, static_cast<Index>(steps));
  }

  /// Turns to the dense method if CG ran out of patience or broke down. A solution that stalled
  /// near the limit of rounding would stall there under the dense method too.
  bool fall_back(const CgResult<S>& result, const CgGoal& goal) {
    if (cholesky_ || !may_factorize() || result.worst() <= goal.tolerance) return false;
    const bool rounding = !goal.quadrature && result.iterations < goal.max_iterations &&
                          result.worst() < 100 * std::sqrt(std::numeric_limits<S>::epsilon());
    if (rounding || result.iterations >= options_.max_iterations) return false;
    factorize();
    return true;
  }

  void factorize() {
    preconditioner_.reset();
    if (lazy_product_) A_.product = std::exchange(lazy_product_, nullptr);
    const auto entries = [&] {
      if (A_.sharding.shards == 1)
        require_fits<S>(A_.operation, A_.rows, A_.rows, A_.memory_budget);
      return entries_of(A_);
    };
    cholesky_ = std::make_shared<const Cholesky<S>>(A_.operation, entries,
                                                    CholeskyOptions{.progress = options_.progress});
  }

  void precondition(Index columns) {
    const SolveCosts cost = costs(columns);
    double rank = 0;
    if (A_.columns && A_.total_rows > 0) {
      const double spare = budget_ - (cost.stored ? cost.n * column_bytes_ : 0);
      // One column of CG is set aside first. The factor may take half of the room that is left.
      const double least = bytes_for_cg * column_bytes_ / sizeof(S);
      const double room = spare - std::max(0.0, least - bytes_beyond_budget);
      rank = options_.preconditioner_rank
                 ? static_cast<double>(*options_.preconditioner_rank)
                 : std::min(cost.rank(), std::max(0.0, room) / column_bytes_ / 2);
      rank = std::min(rank, cost.n);
      together(A_.sharding, [&] {
        require_fits<S>(A_.operation, A_.rows, static_cast<Index>(rank), A_.memory_budget);
      });
      // Building rank k takes k columns, and their k^2 inner products both in double and in S.
      const double square = sizeof(double) + sizeof(S);
      const double half = column_bytes_ / square / 2;
      const double bytes = spare + (bytes_beyond_budget / 2);
      rank = std::min(rank, std::sqrt((half * half) + (bytes / square)) - half);
    }
    preconditioner_ = std::make_shared<const Preconditioner<S>>(
        A_, PivotedCholeskyOptions{.max_rank = static_cast<Index>(rank),
                                   .key = options_.key.fold_in(0),
                                   .progress = options_.progress});
    if (cost.stored) lazy_product_ = std::exchange(A_.product, A_.store());
  }

  /// Runs CG on as many columns at a time as fit.
  [[nodiscard]] CgResult<S> iterate(const Matrix<S>& B, const Matrix<S>* start,
                                    const CgGoal& goal) const {
    const auto precondition = [this](const Matrix<S>& R) {
      return cholesky_ ? cholesky_->solve(R) : preconditioner_->solve(R);
    };
    const Index width = columns_that_fit(bytes_for_cg);
    CgResult<S> result{Matrix<S>::Zero(B.rows(), B.cols()), Vector<double>(B.cols())};
    for (Index first = 0; first < B.cols(); first += width) {
      conjugate_gradients<S>(A_, precondition, B, start, first, std::min(width, B.cols() - first),
                             goal, options_.progress, result);
    }
    return result;
  }

  SquareOperator<S> A_;
  SolveOptions options_;
  double budget_ = 0;
  double column_bytes_ = 0;
  std::shared_ptr<const Cholesky<S>> cholesky_;
  std::shared_ptr<const Preconditioner<S>> preconditioner_;
  typename SquareOperator<S>::Product lazy_product_;  // Set while A_ multiplies by stored entries.
};

}  // namespace pleach::detail
