// Systems with known structure, and an operator that counts what is asked of it.
#pragma once

#include <pleach/linalg.hpp>

#include "support/testing.hpp"

#include <cmath>
#include <memory>
#include <type_traits>

/// exp(-|x_i - x_j|^2 / (2 lengthscale^2)), with `noise` added to the diagonal.
template <class S = double>
pl::Matrix<S> rbf_system(const Eigen::MatrixXd& x, double lengthscale, double noise) {
  pl::Matrix<S> K(x.rows(), x.rows());
  for (pl::Index j = 0; j < x.rows(); ++j) {
    for (pl::Index i = 0; i <= j; ++i) {
      double r2 = 0;
      for (pl::Index k = 0; k < x.cols(); ++k) r2 += std::pow(x(i, k) - x(j, k), 2);
      const double entry = std::exp(-r2 / (2 * lengthscale * lengthscale));
      K(i, j) = K(j, i) = static_cast<S>(i == j ? entry + noise : entry);
    }
  }
  return K;
}

/// The largest |b - A x| / |b| of a column, computed in double.
template <class S>
double true_residual(const pl::Matrix<S>& A, const std::type_identity_t<pl::Matrix<S>>& X,
                     const std::type_identity_t<pl::Matrix<S>>& B) {
  const Eigen::MatrixXd b = B.template cast<double>();
  const Eigen::MatrixXd r =
      b - Eigen::MatrixXd(A.template cast<double>()) * Eigen::MatrixXd(X.template cast<double>());
  double worst = 0;
  for (pl::Index j = 0; j < b.cols(); ++j)
    worst = std::max(worst, r.col(j).norm() / b.col(j).norm());
  return worst;
}

/// What a solver has asked of an operator.
struct OperatorCalls {
  pl::Index products = 0;
  pl::Index product_columns = 0;
  pl::Index columns_taken = 0;
  pl::Index dense = 0;
  pl::Index stored = 0;
};

/// The least that an operator can be.
template <class S>
struct BareOperator {
  using Scalar = S;
  pl::Matrix<S> entries;
  std::shared_ptr<OperatorCalls> calls = std::make_shared<OperatorCalls>();

  [[nodiscard]] pl::Index rows() const { return entries.rows(); }
  [[nodiscard]] pl::Index cols() const { return entries.cols(); }
  pl::Matrix<S> operator*(const pl::Matrix<S>& V) const {
    ++calls->products;
    calls->product_columns += V.cols();
    return entries * V;
  }
};

/// An operator with every optional member but `sharding`.
template <class S>
struct FullOperator : BareOperator<S> {
  pl::Vector<S> added;
  double cost = 20;
  std::size_t budget = pl::default_memory_budget;

  [[nodiscard]] pl::Vector<S> diagonal() const { return this->entries.diagonal(); }
  [[nodiscard]] pl::Vector<S> noise() const { return added; }
  [[nodiscard]] double entry_cost() const { return cost; }
  [[nodiscard]] std::size_t memory_budget() const { return budget; }
  [[nodiscard]] pl::Matrix<S> take_cols(const pl::Indices& indices) const {
    this->calls->columns_taken += indices.size();
    pl::Matrix<S> result(this->rows(), indices.size());
    for (pl::Index j = 0; j < indices.size(); ++j) result.col(j) = this->entries.col(indices[j]);
    return result;
  }
  [[nodiscard]] pl::Matrix<S> dense() const {
    ++this->calls->dense;
    return this->entries;
  }
  [[nodiscard]] BareOperator<S> stored() const {
    ++this->calls->stored;
    return {this->entries};
  }
};

template <class S = double>
FullOperator<S> rbf_operator(const Eigen::MatrixXd& x, double lengthscale, double noise) {
  return {{rbf_system<S>(x, lengthscale, noise)},
          pl::Vector<S>::Constant(x.rows(), static_cast<S>(noise))};
}

/// The first for float, the second for double.
template <class S>
constexpr double by_scalar(double for_float, double for_double) {
  return std::is_same_v<S, float> ? for_float : for_double;
}

inline constexpr auto by_cg = pl::SolveMethod::conjugate_gradients;
inline constexpr auto by_cholesky = pl::SolveMethod::cholesky;
