// Oracles for kernel matrices: entries by formula, and derivatives by finite differences.
#pragma once

#include <pleach/core/random.hpp>
#include <pleach/kernel.hpp>
#include <pleach/tree.hpp>

#include "support/testing.hpp"

#include <Eigen/Core>

#include <functional>

using Eigen::MatrixXd;
using Eigen::VectorXd;
using pl::Index;

using Formula = std::function<double(const VectorXd&, const VectorXd&)>;

inline MatrixXd by_formula(const Formula& k, const MatrixXd& x, const MatrixXd& y) {
  MatrixXd entries(x.rows(), y.rows());
  for (Index i = 0; i < x.rows(); ++i) {
    for (Index j = 0; j < y.rows(); ++j) entries(i, j) = k(x.row(i), y.row(j));
  }
  return entries;
}

/// The slope at 0 of a smooth function.
inline double slope_at_zero(const std::function<double(double)>& f) {
  constexpr double h = 1e-6;
  return (f(h) - f(-h)) / (2 * h);
}

/// Checks the derivative of tr(U' view(K) V), by each hyperparameter and along a random movement of
/// each set of points, and that every other way to ask for it agrees.
template <class K, class View>
void check_derivative(const K& kernel, const MatrixXd& x, const MatrixXd& y, const View& view) {
  const auto matrix = view(pl::kernel_matrix(kernel, x, y));
  const MatrixXd U = pl::normal(pl::Key{1}, matrix.rows(), 3);
  const MatrixXd V = pl::normal(pl::Key{2}, matrix.cols(), 3);
  const auto form = [&](const K& k, const MatrixXd& a, const MatrixXd& b) {
    return U.cwiseProduct(view(pl::kernel_matrix(k, a, b)) * V).sum();
  };
  const auto derivative = matrix.quad_form_derivative(U, V);

  const VectorXd flat = pl::ravel(kernel);
  VectorXd expected(flat.size());
  for (Index p = 0; p < flat.size(); ++p) {
    expected[p] = slope_at_zero([&](double h) {
      VectorXd moved = flat;
      moved[p] += h;
      return form(pl::unravel(kernel, moved), x, y);
    });
  }
  CHECK(matrix_error(pl::ravel(derivative.kernel), expected) < 1e-6);

  const MatrixXd dx = pl::normal(pl::Key{3}, x.rows(), x.cols());
  const MatrixXd dy = pl::normal(pl::Key{4}, y.rows(), y.cols());
  CHECK(derivative.x1.cwiseProduct(dx).sum() ==
        Approx(slope_at_zero([&](double h) { return form(kernel, x + h * dx, y); })).margin(1e-6));
  CHECK(derivative.x2.cwiseProduct(dy).sum() ==
        Approx(slope_at_zero([&](double h) { return form(kernel, x, y + h * dy); })).margin(1e-6));

  const auto transposed =
      matrix.transpose().quad_form_derivative(V, U, {.kernel = false, .x2 = false});
  CHECK(matrix_error(transposed.x1, derivative.x2) < 1e-9);
  CHECK(transposed.x2.size() == 0);
  CHECK(pl::ravel(transposed.kernel).isZero());
  const auto weighted =
      matrix.weighted_sum_derivative(MatrixXd(U * V.transpose()), {.x1 = false, .x2 = false});
  CHECK(matrix_error(pl::ravel(weighted.kernel), pl::ravel(derivative.kernel)) < 1e-8);
}

/// Checks each way to read a lazy matrix against the entries that it should have.
template <class Lazy>
void check_entries(const Lazy& K, const MatrixXd& expected, double tolerance = 1e-13) {
  using S = typename Lazy::Scalar;
  CHECK(matrix_error(K.dense().template cast<double>(), expected) < tolerance);
  CHECK(matrix_error(K.diagonal().template cast<double>(), expected.diagonal()) < tolerance);
  // Positive weights, so that an error is relative to sums that do not cancel.
  const MatrixXd V = pl::uniform(pl::Key{5}, K.cols(), 5);
  const MatrixXd U = pl::uniform(pl::Key{6}, 2, K.rows());
  for (const Lazy& form : {K, K.stored()}) {
    CHECK(matrix_error(pl::Matrix<S>(form * V).template cast<double>(), expected * V) < tolerance);
    CHECK(matrix_error(pl::Matrix<S>(U * form).template cast<double>(), U * expected) < tolerance);
  }
  if (expected.size() == 0) return;
  const Index i = K.rows() / 3;
  CHECK(K(i, K.cols() - 1) == Approx(expected(i, K.cols() - 1)).margin(10 * tolerance));
}

/// Checks a kernel's entries and derivatives, on a rectangle and on a symmetric square.
template <class K>
void check_kernel(const K& kernel,
                  const std::function<MatrixXd(const MatrixXd&, const MatrixXd&)>& oracle) {
  const MatrixXd x = pts(67, 3, 1) / 2;
  const MatrixXd y = pts(9, 3, 2) / 2;
  check_entries(pl::kernel_matrix(kernel, x, y), oracle(x, y));
  check_entries(pl::kernel_matrix(kernel, y, x), oracle(y, x));
  const auto square = pl::kernel_matrix(kernel, x);
  check_entries(square, oracle(x, x));
  check_derivative(kernel, y, x, std::identity{});

  const MatrixXd U = pl::normal(pl::Key{1}, square.rows(), 2);
  const MatrixXd V = pl::normal(pl::Key{2}, square.cols(), 2);
  const auto whole = pl::kernel_matrix(kernel, x, x).quad_form_derivative(U, V);
  const auto half = square.quad_form_derivative(U, V, {.x1 = false, .x2 = false});
  CHECK(matrix_error(pl::ravel(half.kernel), pl::ravel(whole.kernel)) < 1e-8);
  const auto both = square.quad_form_derivative(U, V);
  CHECK(matrix_error(both.x1, whole.x1) < 1e-8);
  CHECK(matrix_error(both.x2, whole.x2) < 1e-8);
  CHECK(matrix_error(pl::ravel(both.kernel), pl::ravel(whole.kernel)) < 1e-8);
}

template <class K>
void check_formula(const K& kernel, const Formula& formula) {
  check_kernel(kernel,
               [&](const MatrixXd& x, const MatrixXd& y) { return by_formula(formula, x, y); });
}

inline double rbf_formula(const VectorXd& x, const VectorXd& y) {
  return std::exp(-(x - y).squaredNorm() / 2);
}
