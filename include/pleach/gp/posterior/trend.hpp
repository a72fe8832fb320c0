// The functions that a trend is made of.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/gp/options.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

namespace pleach::detail {

/// Functions h(x) = [1, x - x_0] B, where x_0 is the first point. They are orthogonal over the
/// data, so no offset or unit of X matters. A column that the earlier ones determine gets none.
template <class T>
class TrendBasis {
 public:
  Matrix<T> values;  ///< h at each point of the data. Each column has a mean square of 1.

  /// `epsilon` is that of the type that the points came in.
  TrendBasis(Trend trend, const Matrix<T>& x, double epsilon) {
    const Index n = x.rows();
    const Index terms = trend == Trend::none || n == 0 ? 0
                        : trend == Trend::linear       ? 1 + x.cols()
                                                       : 1;
    if (terms > 1) origin_ = x.row(0).transpose();
    values.resize(n, terms);
    mixing_.setZero(terms, terms);
    Vector<T> rounding = Vector<T>::Zero(terms);  // Of each term.
    Index kept = 0;
    for (Index k = 0; k < terms; ++k) {
      auto h = values.col(kept);
      auto mix = mixing_.col(kept);
      for (Index i = 0; i < n; ++i) h[i] = k == 0 ? 1 : x(i, k - 1) - origin_[k - 1];
      mix = Vector<T>::Unit(terms, k);
      if (k > 0) rounding[k] = std::max(epsilon, 1e-14) * x.col(k - 1).cwiseAbs().maxCoeff();
      // Gram-Schmidt is run twice, which makes h orthogonal to working precision.
      for (Index step = 0; step < 2 * kept; ++step) {
        const T share = values.col(step % kept).dot(h) / static_cast<T>(n);
        h -= share * values.col(step % kept);
        mix -= share * mixing_.col(step % kept);
      }
      const T size = std::sqrt(h.squaredNorm() / static_cast<T>(n));
      if (size <= mix.cwiseAbs().dot(rounding) / 2) continue;
      h /= size;
      mix /= size;
      ++kept;
    }
    if (kept == terms) return;
    values = values.leftCols(kept).eval();
    mixing_ = mixing_.leftCols(kept).eval();
  }

  [[nodiscard]] Index size() const { return mixing_.cols(); }

  /// Function j at a point whose coordinates lie `stride` apart.
  [[nodiscard]] T at(Index j, const T* point, Index stride) const {
    T sum = mixing_(0, j);
    for (Index k = 0; k < origin_.size(); ++k)
      sum += slope(j, k) * (point[k * stride] - origin_[k]);
    return sum;
  }

  /// The slope of function j along column k.
  [[nodiscard]] T slope(Index j, Index k) const {
    return k < origin_.size() ? mixing_(k + 1, j) : 0;
  }

  /// Takes the trend of least squares out of y, and returns its coefficients.
  Matrix<T> remove_from(Matrix<T>& y) const {
    Matrix<T> coefficients = Matrix<T>::Zero(size(), y.cols());
    for (Index c = 0; c < y.cols(); ++c) {
      for (Index step = 0; step < 2 * size(); ++step) {
        const T share = values.col(step % size()).dot(y.col(c)) / static_cast<T>(y.rows());
        y.col(c) -= share * values.col(step % size());
        coefficients(step % size(), c) += share;
      }
    }
    return coefficients;
  }

 private:
  Vector<T> origin_;  // x_0; empty unless the trend is linear.
  Matrix<T> mixing_;  // B
};

}  // namespace pleach::detail
