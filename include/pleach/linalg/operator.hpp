// What the solvers ask of a matrix, and the one form in which they all see it.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>
#include <pleach/linalg/products.hpp>
#include <pleach/linalg/sharding.hpp>

#include <cmath>
#include <concepts>
#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <string_view>
#include <utility>

namespace pleach {

/// Anything that multiplies a matrix of floats or doubles: a kernel matrix, an Eigen matrix (dense
/// or sparse), or a class of yours. The solvers also use each of these members if it is there:
///
///     diagonal()          a vector; for scaling, and with take_cols for the preconditioner
///     take_cols(indices)  those columns: a matrix, or something with dense()
///     noise()             the part of the diagonal that was added to a semidefinite matrix
///     dense()             every entry, for a Cholesky factorisation
///     entry_cost()        arithmetic operations to compute one entry
///     stored()            an operator that holds the entries, if computing them is dear
///     memory_budget()     bytes that may be spent on its behalf
///     sharding()          a Sharding, if this process holds only rows() of the rows
template <class A>
concept LinearOperator =
    (std::same_as<typename A::Scalar, float> || std::same_as<typename A::Scalar, double>) &&
    requires(const A& a, const Matrix<typename A::Scalar>& V) {
      { a.rows() } -> std::convertible_to<Index>;
      { a.cols() } -> std::convertible_to<Index>;
      { a* V } -> std::convertible_to<Matrix<typename A::Scalar>>;
    };

namespace detail {

/// The time to read a stored entry from memory, counted in arithmetic operations.
inline constexpr double stored_entry_cost = 24;

/// The bytes that a call may spend on working columns beyond its budget. Without them, a small
/// budget would force one column at a time.
inline constexpr double bytes_beyond_budget = 12 << 20;

/// A square operator with its type erased, so that each solver is compiled once for each scalar.
/// A function is empty where the operator lacks it.
template <class S>
struct SquareOperator {
  using Product = std::function<Matrix<S>(const Matrix<S>&)>;

  std::string_view operation;  ///< The call that it serves, for errors.
  Index rows = 0;              ///< On this shard.
  Index total_rows = 0;
  Sharding sharding{};
  Vector<S> diagonal{};  ///< Zeros if it is unknown.
  Vector<S> noise{};     ///< Zeros if it is unknown.
  double entry_cost = 2 * stored_entry_cost;
  double dense_cost = 1;  ///< Of an operation on the CPU, in those of the product.
  std::size_t memory_budget = default_memory_budget;
  Product product{};
  std::function<Matrix<S>(const Indices&)> columns{};  ///< Numbered across all shards.
  std::function<Matrix<S>()> dense{};
  std::function<Product()> store{};
};

template <class S>
void adopt_matrix(SquareOperator<S>& erased,
                  const std::shared_ptr<const Eigen::Ref<const Matrix<S>>>& A) {
  for (Index j = 0; j < A->cols(); ++j) {
    for (Index i = 0; i < A->rows(); ++i) {
      require(is_finite((*A)(i, j)), "{}: the matrix is not finite at row {}, column {}: {}",
              erased.operation, i, j, (*A)(i, j));
    }
  }
  erased.diagonal = A->diagonal();
  erased.dense = [A] { return Matrix<S>(*A); };
  erased.product = [A](const Matrix<S>& V) { return DenseAlgebra<S>::product(block_ref(*A), V); };
  erased.columns = [A](const Indices& indices) {
    Matrix<S> result(A->rows(), indices.size());
    for (Index j = 0; j < indices.size(); ++j) result.col(j) = A->col(indices[j]);
    return result;
  };
}

template <class S, class A>
void adopt_operator(SquareOperator<S>& erased, const A& a) {
  erased.product = [&a](const Matrix<S>& V) -> Matrix<S> { return a * V; };
  if constexpr (requires { a.diagonal(); }) {
    erased.diagonal = a.diagonal();
    if constexpr (requires { a.noise(); }) erased.noise = a.noise();
    if constexpr (requires(const Indices& indices) { a.take_cols(indices); }) {
      erased.columns = [&a](const Indices& indices) -> Matrix<S> {
        if constexpr (Dense<decltype(a.take_cols(indices))>) {
          return a.take_cols(indices);
        } else {
          return a.take_cols(indices).dense();
        }
      };
    }
  }
  if constexpr (requires { a.dense(); }) erased.dense = [&a]() -> Matrix<S> { return a.dense(); };
  if constexpr (requires { a.entry_cost(); }) erased.entry_cost = a.entry_cost();
  if constexpr (requires { a.dense_cost(Internal{}); })
    erased.dense_cost = a.dense_cost(Internal{});
  if constexpr (requires { a.memory_budget(); }) erased.memory_budget = a.memory_budget();
  if constexpr (requires { a.stored(); }) {
    erased.store = [&a]() -> typename SquareOperator<S>::Product {
      return [stored = std::make_shared<const decltype(a.stored())>(a.stored())](
                 const Matrix<S>& V) -> Matrix<S> { return *stored * V; };
    };
  }
}

template <class S>
void check_diagonal(SquareOperator<S>& A) {
  for (Vector<S>* values : {&A.diagonal, &A.noise}) {
    if (values->size() == 0) values->setZero(A.rows);
    require(values->size() == A.rows, "{}: the operator has {} rows, but its {} has {}",
            A.operation, A.rows, values == &A.noise ? "noise" : "diagonal", values->size());
  }
  for (Index i = 0; i < A.rows; ++i) {
    require(is_finite(A.diagonal[i]) && A.diagonal[i] >= 0,
            "{}: the matrix is not positive definite: its diagonal is {} at row {}", A.operation,
            A.diagonal[i], i);
  }
}

/// The erased form of `a`, which must outlive it.
template <class A>
auto square_operator(std::string_view operation, const A& a) {
  static_assert(LinearOperator<A>,
                "pleach: a linear operator needs a Scalar type (float or double), rows(), cols() "
                "and a product A * V with an Eigen matrix");
  using S = typename A::Scalar;
  SquareOperator<S> erased{.operation = operation, .rows = static_cast<Index>(a.rows())};
  if constexpr (requires { a.sharding(); }) erased.sharding = a.sharding();
  together(erased.sharding, [&] {
    require(a.rows() == a.cols(), "{}: the matrix must be square, not {} x {}", operation, a.rows(),
            a.cols());
    if constexpr (Dense<A>) {
      adopt_matrix<S>(erased, std::make_shared<const Eigen::Ref<const Matrix<S>>>(a));
    } else {
      adopt_operator(erased, a);
    }
    check_diagonal(erased);
  });
  erased.total_rows = static_cast<Index>(summed(erased.sharding, static_cast<double>(erased.rows)));
  return erased;
}

/// Fails unless the shapes multiply. `name` is what to call the factor that is not Eigen's.
template <class A, class B>
void require_product(std::string_view name, const A& a, const B& b) {
  require(a.cols() == b.rows(), "product: a {} x {} {} times a {} x {} {}", a.rows(), a.cols(),
          Dense<A> ? "matrix" : name, b.rows(), b.cols(), Dense<B> ? "matrix" : name);
}

/// Fails unless B is finite and has the operator's `rows`.
template <class S>
void check_columns(std::string_view operation, std::string_view name, const Matrix<S>& B,
                   Index rows) {
  require(B.rows() == rows, "{}: the matrix has {} rows, but {} has {}", operation, rows, name,
          B.rows());
  require_finite(operation, name, B);
}

/// Fails unless A is finite, and symmetric but for rounding.
template <class S>
void require_symmetric(std::string_view operation, const Matrix<S>& A) {
  Vector<S> scale(A.rows());
  for (Index i = 0; i < A.rows(); ++i) {
    scale[i] = std::sqrt(std::abs(A(i, i)) * std::sqrt(std::numeric_limits<S>::epsilon()));
  }
  for_each_run(A.cols(), 16, 16 * A.rows(), [&](Index first, Index count) {
    for (Index i = 0; i < first + count; ++i) {
      for (Index j = first; j < first + count; ++j) {
        const S gap = std::abs(A(i, j) - A(j, i));
        if (is_finite(gap) && gap <= scale[i] * scale[j]) continue;
        require_finite(operation, "the matrix", A);
        fail("{}: the matrix is not symmetric: ({}, {}) is {} but ({}, {}) is {}", operation, i, j,
             A(i, j), j, i, A(j, i));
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
}  // namespace pleach
