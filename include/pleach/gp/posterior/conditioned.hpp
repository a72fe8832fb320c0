// A process with its trend: universal kriging, on top of either posterior of mean zero.
//
// With H the trend's basis, the coefficients are beta = C H' A^-1 Y, with the covariance
// C = (H' A^-1 H)^-1. At a query, let r = h - H' A^-1 k: the part of the basis that kriging misses.
// The trend then adds r' beta to the mean, and r' C r to the variance.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/key.hpp>
#include <pleach/core/random.hpp>
#include <pleach/core/types.hpp>
#include <pleach/gp/posterior/kriging.hpp>
#include <pleach/gp/posterior/places.hpp>
#include <pleach/gp/posterior/trend.hpp>
#include <pleach/kernel/evaluation/multi_output.hpp>
#include <pleach/linalg/cholesky.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

namespace pleach::detail {

/// T is double. Results have a row for each query and the columns of y, unless they say otherwise.
template <class T>
class Conditioned {
 public:
  using MakeKriging = std::function<std::shared_ptr<const Kriging>(std::shared_ptr<const Targets>)>;

  /// Fills in `targets.columns`. They hold y less its least-squares trend, so that a large level
  /// costs no digits, and then the trend's basis, scaled to the size of what is left of y.
  Conditioned(Targets targets, TrendBasis<T> basis, std::size_t budget, const MakeKriging& make)
      : basis_(std::move(basis)), budget_(budget), p_(targets.outputs) {
    Matrix<T> y = targets.data->y;
    const Matrix<T> rough = by_outputs(basis_.remove_from(y), p_);
    const T size = basis_.size() > 0 ? y.cwiseAbs().maxCoeff() : 0;
    unit_ = size > 0 ? std::ldexp(1.0, std::ilogb(size) - 1) : 1;
    basis_.values.resize(0, 0);
    const Index q = targets.basis = rough.rows();
    const Index c = rough.cols();
    targets.columns.resize(y.rows() * p_, c + q);
    targets.columns.leftCols(c) = by_outputs(y, p_);
    y.resize(0, 0);
    targets.columns.rightCols(q) = basis_at(targets.data->x);
    targets_ = std::make_shared<const Targets>(std::move(targets));
    kriging_ = make(targets_);

    const Matrix<T> products = kriging_->basis_products();
    const Matrix<T> gram = products.rightCols(q);
    const auto symmetric = [&] { return Matrix<T>((gram + gram.transpose()) / 2); };
    const Cholesky<T> factor("GaussianProcess", symmetric,
                             {.max_jitter = gram.cwiseAbs().sum() + 1});
    root_ = factor.whiten(Matrix<T>(Matrix<T>::Identity(q, q))).transpose();
    beta_ = factor.solve(Matrix<T>(products.leftCols(c)));
    rough_ = rough / unit_;
  }

  [[nodiscard]] const Kriging& kriging() const { return *kriging_; }

  /// The likelihood at the trend's best coefficients, so its gradient needs no term for them.
  [[nodiscard]] Likelihood likelihood(bool with_gradient) const {
    return kriging_->likelihood(beta_, with_gradient);
  }

  /// The level at the origin, and then the slope along each column.
  [[nodiscard]] Matrix<T> trend_coefficients() const {
    const Matrix<T> beta = by_points<T>(unit_ * (rough_ + beta_), p_);
    const Vector<T> origin = Vector<T>::Zero(dim());
    Matrix<T> terms(1 + dim(), basis_.size());
    for (Index j = 0; j < terms.cols(); ++j) {
      terms(0, j) = basis_.at(j, origin.data(), 1);
      for (Index k = 0; k < dim(); ++k) terms(1 + k, j) = basis_.slope(j, k);
    }
    return times(terms, beta);
  }

  [[nodiscard]] Matrix<T> mean(std::string_view operation, const Matrix<T>& queries) const {
    check(operation, queries);
    const Kriged kriged = kriging_->predict(operation, queries, {.means = true});
    return by_points(with_trend(kriged.means, basis_at(queries)), p_);
  }

  [[nodiscard]] Matrix<T> variance(std::string_view operation, const Matrix<T>& queries,
                                   Index neighbors) const {
    check(operation, queries, neighbors);
    Kriged kriged = kriging_->predict(operation, queries, {has_trend(), true, neighbors});
    if (has_trend()) {
      kriged.variances += missed(kriged.means, basis_at(queries)).rowwise().squaredNorm();
    }
    return for_each_column(kriged.variances);
  }

  /// The result has a row and a column for each output of each query. The caller will need
  /// `further` bytes for each entry.
  [[nodiscard]] Matrix<T> covariance(std::string_view operation, const Matrix<T>& queries,
                                     std::size_t further) const {
    check(operation, queries);
    const double bytes =
        std::pow(queries.rows() * p_, 2) * static_cast<double>(sizeof(T) + further);
    require(bytes <= static_cast<double>(budget_),
            "{}: {} queries need {:.0f} bytes, but memory_budget is {}", operation, queries.rows(),
            bytes, budget_);
    Matrix<T> joint = kriging_->covariance(operation, queries);
    if (has_trend()) {
      const Matrix<T> r =
          missed(kriging_->predict(operation, queries, {.means = true}).means, basis_at(queries));
      const Matrix<T> negated = -r.transpose();
      DenseAlgebra<T>::subtract(block_ref(joint), block_ref(r), block_ref(negated));
    }
    for (Index j = 0; j < joint.cols(); ++j) {
      for (Index i = 0; i < j; ++i) joint(i, j) = joint(j, i) = (joint(i, j) + joint(j, i)) / 2;
      joint(j, j) = std::max(joint(j, j), T{0});
    }
    return joint;
  }

  /// A column for each draw, with a row for each column of y at each query. A query is drawn once
  /// however often it is repeated. Queries that are very near each other make the covariance
  /// singular to working precision, so it is factorised with the least jitter that serves.
  [[nodiscard]] Matrix<T> sample(Key key, const Matrix<T>& queries, Index count) const {
    require(count >= 0, "sample: count is negative: {}", count);
    check("sample", queries);
    const auto [distinct, places] = distinct_rows(queries);
    const Index size = distinct.rows() * p_;
    const Matrix<T> means = mean("sample", distinct);
    Matrix<T> factor = covariance("sample", distinct, sizeof(T));
    if (const T total = factor.cwiseAbs().sum(); total > 0) {
      const Cholesky<T> factored("sample", [&] { return factor; }, {.max_jitter = 2 * total});
      factor.resize(0, 0);
      factor = factored.factor();
    }
    const Index width = means.cols();
    Matrix<T> draws(queries.rows() * width, count);
    for (Index begin = 0; begin < count; begin += 256) {
      const Index run = std::min<Index>(256, count - begin);
      for (Index first = 0; first < width; first += p_) {
        const Matrix<T> white = normal<T>(key.fold_in(begin).fold_in(first), run, size).transpose();
        const Matrix<T> errors = times(factor, white);
        for (Index row = 0; row < queries.rows() * p_; ++row) {
          const Index place = places[row / p_];
          const Index column = first + (row % p_);
          draws.row((row / p_ * width) + column).segment(begin, run) =
              means(place, column) + errors.row((place * p_) + (row % p_)).array();
        }
      }
    }
    return draws;
  }

  /// The gradient of the mean or the variance, with a column for each coordinate and column of y.
  [[nodiscard]] Matrix<T> gradient(std::string_view operation, const Matrix<T>& queries,
                                   bool of_variance) const {
    check(operation, queries);
    const Kriged slopes = kriging_->slopes(operation, queries, of_variance);
    Matrix<T> r(queries.rows() * p_, 0);
    if (of_variance && has_trend()) {
      r = missed(kriging_->predict(operation, queries, {.means = true}).means, basis_at(queries));
    }
    const Index d = dim();
    Matrix<T> result(queries.rows(), targets_->data->y.cols() * d);
    for (Index k = 0; k < d; ++k) {
      Matrix<T> means(slopes.means.rows(), targets_->columns.cols());
      for (Index j = 0; j < means.cols(); ++j) means.col(j) = slopes.means.col((j * d) + k);
      const Matrix<T> h =
          stacked(queries.rows(), [&](Index, Index j) { return basis_.slope(j, k); });
      const Matrix<T> along =
          of_variance ? for_each_column(slopes.variances.col(k) +
                                        (2 * r.cwiseProduct(missed(means, h)).rowwise().sum()))
                      : by_points(with_trend(means, h), p_);
      for (Index j = 0; j < along.cols(); ++j) result.col((j * d) + k) = along.col(j);
    }
    return result;
  }

  /// The mean and the latent variance at each row, given the others. Leaving a row of variance v
  /// out of beta too divides its miss and its variance by 1 - r' C r / v.
  [[nodiscard]] Kriged left_out() const {
    Kriged kriged = kriging_->left_out();
    Matrix<T> miss = less_trend<T>(targets_->columns - kriged.means, beta_);
    const Matrix<T> r = missed(kriged.means, targets_->columns.rightCols(targets_->basis));
    for (Index i = 0; has_trend() && i < miss.rows(); ++i) {
      const T noisy = kriged.variances(i) + targets_->noise_at(i);
      const T leverage = noisy > 0 ? std::min(r.row(i).squaredNorm() / noisy, 1 - 1e-12) : 0;
      miss.row(i) /= 1 - leverage;
      kriged.variances(i) += noisy * leverage / (1 - leverage);
    }
    return {targets_->data->y - by_points(miss, p_), for_each_column(kriged.variances)};
  }

  /// The points that alone determine a term of the trend, for which `left_out` would be 0 / 0. They
  /// have a leverage of 1 under any covariance, so it is taken under the identity.
  [[nodiscard]] std::vector<Index> decisive_points() const {
    const Matrix<T>& x = targets_->data->x;
    std::vector<Index> points;
    for (Index i = 0; i < x.rows(); ++i) {
      T leverage = 0;
      for (Index j = 0; j < basis_.size(); ++j)
        leverage += std::pow(basis_.at(j, x.data() + i, x.rows()), 2);
      if (leverage > (1 - 1e-9) * static_cast<T>(x.rows())) points.push_back(i);
    }
    return points;
  }

  /// The mean of one column of y, and the variance, at a point. The function allocates nothing.
  [[nodiscard]] auto at_points(Index column, Index neighbors) const {
    check("predictor", Matrix<T>(0, dim()), neighbors);
    require(column >= 0 && column < targets_->data->y.cols(),
            "predictor: column {} is chosen, but y has {}", column, targets_->data->y.cols());
    return [*this, column, krige = kriging_->at_points(neighbors),
            means = Vector<T>(targets_->columns.cols())](const T* point) mutable {
      T variance = krige(point, means.data());
      T mean = means[column];
      auto r = means.tail(targets_->basis);
      for (Index j = 0; j < r.size(); ++j) {
        const T h = unit_ * basis_.at(j, point, 1);
        r[j] = h - r[j];
        mean += (h * rough_(j, column)) + (r[j] * beta_(j, column));
      }
      for (Index j = 0; j < r.size(); ++j) variance += std::pow(r.dot(root_.col(j)), 2);
      return std::pair(mean, variance);
    };
  }

 private:
  void check(std::string_view operation, const Matrix<T>& queries, Index neighbors = 0) const {
    require(queries.cols() == dim(),
            "{}: the training inputs have {} columns, but the queries are {} x {}: each query is a "
            "row",
            operation, dim(), queries.rows(), queries.cols());
    require_finite(operation, "a query", queries);
    require(neighbors >= 0, "{}: neighbors is negative: {}", operation, neighbors);
  }

  [[nodiscard]] Index dim() const { return targets_->data->x.cols(); }
  [[nodiscard]] bool has_trend() const { return targets_->basis > 0; }

  static Matrix<T> times(const Matrix<T>& A, const Matrix<T>& B) {
    return DenseAlgebra<T>::product(block_ref(A), B);
  }

  /// `entry(i, j)` for function j at point i, in the kriging's unit. Each output has its own trend.
  [[nodiscard]] Matrix<T> stacked(Index points, const std::function<T(Index, Index)>& entry) const {
    Matrix<T> h = Matrix<T>::Zero(points * p_, basis_.size() * p_);
    for (Index j = 0; j < h.cols(); ++j) {
      for (Index i = 0; i < points; ++i) h((i * p_) + (j % p_), j) = unit_ * entry(i, j / p_);
    }
    return h;
  }

  [[nodiscard]] Matrix<T> basis_at(const Matrix<T>& x) const {
    return stacked(x.rows(),
                   [&](Index i, Index j) { return basis_.at(j, x.data() + i, x.rows()); });
  }

  /// The mean of y, from the kriged columns of Z and the basis h at the queries.
  [[nodiscard]] Matrix<T> with_trend(const Matrix<T>& means, const Matrix<T>& h) const {
    return less_trend(means, beta_) + times(h, rough_ + beta_);
  }

  /// A row for each r, whitened so that its squared norm is r' C r.
  [[nodiscard]] Matrix<T> missed(const Matrix<T>& means, const Matrix<T>& h) const {
    return times(h - means.rightCols(h.cols()), root_);
  }

  /// Independent columns of y share a variance.
  [[nodiscard]] Matrix<T> for_each_column(const Matrix<T>& variances) const {
    return by_points<T>(variances.replicate(1, targets_->count()), p_);
  }

  TrendBasis<T> basis_;
  std::size_t budget_;
  Index p_;     // The kernel's outputs.
  T unit_ = 1;  // H is the basis times this.
  std::shared_ptr<const Targets> targets_;
  std::shared_ptr<const Kriging> kriging_;
  Matrix<T> rough_;  // The trend's coefficients by ordinary least squares.
  Matrix<T> beta_;   // What generalised least squares adds to them.
  Matrix<T> root_;   // C = root root'
};

}  // namespace pleach::detail
