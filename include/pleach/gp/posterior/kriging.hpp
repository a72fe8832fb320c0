// What the exact process and Vecchia's approximation have in common. Each predicts several columns
// of targets under a prior mean of zero, and knows nothing of trends but that their basis is among
// those columns.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/linalg/cholesky.hpp>
#include <pleach/linalg/log_determinant.hpp>
#include <pleach/linalg/options.hpp>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string_view>
#include <tuple>

namespace pleach::detail {

/// The data of a process.
struct Observations {
  Matrix<double> x;
  Matrix<double> y;
  Vector<double> row_noise;  ///< Empty if there is none.
};

/// The columns Z = [Y H]: the targets, and then the basis of their trend. Z has a row for each row
/// of the covariance A, so `outputs` of them for each point.
struct Targets {
  std::shared_ptr<const Observations> data;
  double noise = 0;
  Index outputs = 1;
  Matrix<double> columns{};
  Index basis = 0;  ///< The columns of H.

  [[nodiscard]] Index rows() const { return columns.rows(); }
  [[nodiscard]] Index count() const { return columns.cols() - basis; }

  /// All the noise on a row of A.
  [[nodiscard]] double noise_at(Index row) const {
    return noise + (data->row_noise.size() > 0 ? data->row_noise[row / outputs] : 0);
  }

  [[nodiscard]] double least_noise() const {
    double least = rows() > 0 ? noise_at(0) : noise;
    for (Index i = 0; i < data->row_noise.size(); ++i)
      least = std::min(least, noise_at(i * outputs));
    return least;
  }

  /// Whether jitter leaves the model as it was: it is below the noise, or, if there is none, far
  /// below the variation of Y. The residual does not show this, since it is relative to Y's level.
  [[nodiscard]] bool tolerates(double jitter) const {
    if (jitter == 0 || least_noise() > 0) return jitter <= least_noise();
    for (Index j = 0; j < count(); ++j) {
      const auto [low, high] = std::minmax_element(&columns(0, j), &columns(0, j) + rows());
      if (*high > *low && jitter > 1e-8 * (*high - *low) * (*high - *low)) return false;
    }
    return true;
  }
};

/// U - V beta, for columns [U V] that are linear in [Y H].
template <class S>
Matrix<S> less_trend(const Matrix<S>& columns, const Matrix<double>& beta) {
  Matrix<S> result(columns.rows(), beta.cols());
  for (Index j = 0; j < beta.cols(); ++j) {
    for (Index i = 0; i < columns.rows(); ++i) {
      double rest = columns(i, j);
      for (Index k = 0; k < beta.rows(); ++k) rest -= columns(i, beta.cols() + k) * beta(k, j);
      result(i, j) = static_cast<S>(rest);
    }
  }
  return result;
}

/// How far rounding its entries to S moves the eigenvalues of a matrix with this largest entry.
template <class S>
double eigenvalue_rounding(Index rows, double largest) {
  return std::numeric_limits<S>::epsilon() * std::sqrt(static_cast<double>(rows)) * largest;
}

/// How the solve for the mean ended.
struct SolveSummary {
  SolveMethod method = SolveMethod::automatic;
  double residual = 0;
  double jitter = 0;
  bool converged = false;
};

/// A log marginal likelihood, with what a fit needs besides.
struct Likelihood {
  Estimate estimate;
  double normaliser = 0;        ///< The estimate's value without its term -misfit / 2.
  double misfit = 0;            ///< tr(Y' A^-1 Y)
  double largest_variance = 0;  ///< On A's diagonal.
  // These come with the gradient.
  double rounding = 0;        ///< About the error that rounding leaves in the value.
  Vector<double> gradient{};  ///< By the ravelled kernel, and then by the noise.
};

/// What is wanted of a prediction.
struct PredictionParts {
  bool means = false;
  bool variances = false;
  Index neighbors = 0;  ///< As in `VarianceOptions`.
};

/// A prediction, with a row for each output of each query. Its derivative by the queries has a
/// column for each coordinate in place of each column here.
struct Kriged {
  Matrix<double> means;      ///< Z' A^-1 k, with the columns of Z.
  Matrix<double> variances;  ///< kernel(q, q) - k' A^-1 k, in one column.
};

/// Writes the means at one point, and returns the variance, without allocating. Each copy has its
/// own working memory.
using PointKriging = std::function<double(const double* point, double* means)>;

struct ConditioningSets;

/// What one process has computed that the next can start from.
struct Groundwork {
  /// The Cholesky factor of the first rows' covariance, in the scalar that it was computed in.
  std::tuple<std::optional<Cholesky<float>>, std::optional<Cholesky<double>>> factor{};
  std::shared_ptr<const ConditioningSets> sets{};
};

/// A posterior under a prior mean of zero. Queries have been checked, and `operation` is for errors
/// and progress.
class Kriging {
 public:
  Kriging() = default;
  Kriging(const Kriging&) = delete;
  Kriging& operator=(const Kriging&) = delete;
  virtual ~Kriging() = default;

  [[nodiscard]] virtual SolveSummary summary() const = 0;

  /// H' A^-1 Z
  [[nodiscard]] virtual Matrix<double> basis_products() const = 0;

  /// The likelihood of Y - H beta.
  [[nodiscard]] virtual Likelihood likelihood(const Matrix<double>& beta,
                                              bool with_gradient) const = 0;

  [[nodiscard]] virtual Kriged predict(std::string_view operation, const Matrix<double>& queries,
                                       PredictionParts wanted) const = 0;

  /// The derivative of `predict` by the queries. The means come in any case.
  [[nodiscard]] virtual Kriged slopes(std::string_view operation, const Matrix<double>& queries,
                                      bool with_variances) const = 0;

  /// The covariance of the means' errors.
  [[nodiscard]] virtual Matrix<double> covariance(std::string_view operation,
                                                  const Matrix<double>& queries) const = 0;

  /// Each row of Z as the other rows predict it.
  [[nodiscard]] virtual Kriged left_out() const = 0;

  [[nodiscard]] virtual PointKriging at_points(Index neighbors) const = 0;

  /// What a process with the same kernel and noise can reuse when it has more rows.
  [[nodiscard]] virtual Groundwork groundwork() const { return {}; }
};

}  // namespace pleach::detail
