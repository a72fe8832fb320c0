// What the transport tests share: small inputs, and oracles that work on whole matrices.
#pragma once

#include <pleach/ot.hpp>

#include "support/testing.hpp"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <limits>
#include <type_traits>

/// Points on a line.
template <class S>
pl::Matrix<S> line(std::initializer_list<double> values) {
  pl::Matrix<S> x(std::ssize(values), 1);
  std::transform(values.begin(), values.end(), x.data(), [](double v) { return S(v); });
  return x;
}

inline Eigen::VectorXd weights(std::initializer_list<double> values) {
  return line<double>(values);
}

inline Eigen::VectorXd uniform_weights(pl::Index n) {
  return Eigen::VectorXd::Constant(n, 1 / static_cast<double>(n));
}

/// The 2 x 2 cost that is 0 on the diagonal.
template <class S>
pl::Matrix<S> swap_cost(double off_diagonal = 1) {
  pl::Matrix<S> cost = pl::Matrix<S>::Zero(2, 2);
  cost(0, 1) = cost(1, 0) = static_cast<S>(off_diagonal);
  return cost;
}

template <class S>
Eigen::MatrixXd wide(const pl::Matrix<S>& x) {
  return x.template cast<double>();
}

/// A user's cost that is generic in its scalar.
struct LogCost {
  template <class Point>
  auto operator()(const Point& x, const Point& y) const {
    return pl::log1p((x - y).squaredNorm());
  }
};

/// Weights that sum to 1. About one in five is zero, but never the first.
inline Eigen::VectorXd random_weights(pl::Key key, pl::Index n) {
  Eigen::VectorXd w = pl::uniform(key, n);
  for (pl::Index i = 1; i < n; ++i) w[i] = w[i] < 0.2 ? 0 : w[i];
  return w / w.sum();
}

/// `cost` of every pair, in double.
template <class Cost = pl::SqEuclidean>
Eigen::MatrixXd pair_costs(const Eigen::MatrixXd& x, const Eigen::MatrixXd& y, Cost cost = {}) {
  Eigen::MatrixXd costs(x.rows(), y.rows());
  for (pl::Index i = 0; i < x.rows(); ++i) {
    const Eigen::VectorXd source = x.row(i);
    for (pl::Index j = 0; j < y.rows(); ++j) costs(i, j) = cost(source, Eigen::VectorXd(y.row(j)));
  }
  return costs;
}

/// The plan that these potentials stand for.
inline Eigen::MatrixXd plan_of(const pl::Potentials& potentials, const Eigen::MatrixXd& costs,
                               const Eigen::VectorXd& a, const Eigen::VectorXd& b, double epsilon) {
  Eigen::MatrixXd plan(a.size(), b.size());
  for (pl::Index i = 0; i < a.size(); ++i) {
    for (pl::Index j = 0; j < b.size(); ++j) {
      const double exponent = (potentials.f[i] + potentials.g[j] - costs(i, j)) / epsilon;
      plan(i, j) = a[i] * b[j] == 0 ? 0 : a[i] * b[j] * std::exp(exponent);
    }
  }
  return plan;
}

/// The larger of the L1 errors of the two marginals.
inline double marginal_error(const Eigen::MatrixXd& plan, const Eigen::VectorXd& a,
                             const Eigen::VectorXd& b) {
  const Eigen::VectorXd rows = plan.rowwise().sum();
  const Eigen::VectorXd cols = plan.colwise().sum();
  return std::max((rows - a).lpNorm<1>(), (cols - b).lpNorm<1>());
}

inline double marginal_error(const Eigen::MatrixXd& plan) {
  return marginal_error(plan, uniform_weights(plan.rows()), uniform_weights(plan.cols()));
}

/// Equal to a figure of seven digits.
inline Approx about(double value) { return Approx(value).epsilon(2e-6).margin(1e-9); }

/// Settings that leave no visible error.
inline pl::SinkhornOptions tight(pl::SinkhornOptions options = {}) {
  options.threshold = 1e-9;
  return options;
}

inline constexpr double infinite = std::numeric_limits<double>::infinity();
