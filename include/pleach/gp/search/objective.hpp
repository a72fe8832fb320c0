// What a fit sees of its data: a survey, and the likelihood on all the rows or on a sample.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/types.hpp>
#include <pleach/gp/options.hpp>
#include <pleach/gp/posterior/condition.hpp>
#include <pleach/gp/posterior/trend.hpp>
#include <pleach/gp/search/climb.hpp>
#include <pleach/gp/search/survey.hpp>
#include <pleach/gp/vecchia/sets.hpp>
#include <pleach/kernel/evaluation/pair_kernel.hpp>
#include <pleach/pairwise/rows.hpp>
#include <pleach/tree.hpp>

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>
#include <vector>

namespace pleach::detail {

/// Shrinks the targets of very noisy rows towards the mean, so that they do not set the scales of a
/// fit. Each is shrunk until its row noise is at most the variance of y over the quarter of the
/// rows that have the least noise.
template <class T>
void shrink_noisy_rows(Matrix<T>& y, const Vector<T>& row_noise) {
  if (row_noise.size() == 0) return;
  std::vector<T> sorted(row_noise.data(), row_noise.data() + row_noise.size());
  const auto quartile = sorted.begin() + std::min(y.rows() - 1, std::max<Index>(y.rows() / 4, 4));
  std::nth_element(sorted.begin(), quartile, sorted.end());
  for (Index j = 0; j < y.cols(); ++j) {
    CostMoments quiet;
    for (Index i = 0; i < y.rows(); ++i) {
      if (row_noise[i] <= *quartile) quiet.merge({1, y(i, j)});
    }
    const T deviation = quiet.deviation();
    for (Index i = 0; deviation > 0 && i < y.rows(); ++i) {
      const T own = std::sqrt(row_noise[i]);
      if (own > deviation) y(i, j) = quiet.mean + ((y(i, j) - quiet.mean) * deviation / own);
    }
  }
}

/// The survey of what the trend leaves to the kernel. The epsilons are as in `DataSurvey`.
template <class T>
DataSurvey<T> survey_beyond_trend(const Observations& data, const GpFitOptions& options,
                                  double x_epsilon, double y_epsilon) {
  Matrix<T> y = data.y;
  shrink_noisy_rows<T>(y, data.row_noise);
  if (options.trend != Trend::none && y.rows() > 0) {
    const Vector<T> sizes = y.cwiseAbs().colwise().maxCoeff().transpose();
    TrendBasis<T>(options.trend, data.x, x_epsilon).remove_from(y);
    for (Index j = 0; j < y.cols(); ++j) {
      const double rounding = std::max(y_epsilon, 1e-15) * sizes[j];
      if (y.col(j).cwiseAbs().maxCoeff() <= 2 * rounding) y.col(j).setZero();
    }
  }
  return {data.x, y, x_epsilon, y_epsilon, options.solve.key.fold_in(2)};
}

#ifdef PLEACH_COMPILED
PLEACH_EXTERN template DataSurvey<double> survey_beyond_trend(const Observations&,
                                                              const GpFitOptions&, double, double);
#endif

/// `Parameters` is a `GpParameters`, and S the type that the points came in.
template <class Parameters, class S>
class FitObjective {
 public:
  FitObjective(const Parameters& like, std::shared_ptr<const Observations> data,
               const std::vector<Index>& sample_rows, const GpFitOptions& options)
      : like_(like),
        data_(std::move(data)),
        sample_(rows_of<T>(*data_, sample_rows)),
        options_{.trend = options.trend, .neighbors = options.neighbors, .solve = options.solve},
        on_sample_{.trend = options.trend,
                   .solve = {.memory_budget = options.solve.memory_budget,
                             .progress = options.solve.progress}} {
    require(options.neighbors >= 0, "GaussianProcess: neighbors is negative: {}",
            options.neighbors);
  }

  /// The result refers to this object.
  [[nodiscard]] Objective objective() {
    return {
        [this](const Vector<double>& values, Wanted wanted) { return evaluate(values, wanted); },
        [this](const Vector<double>& values) { return refresh(unravel(like_, values)); }};
  }

  /// The options of the process on all the rows.
  [[nodiscard]] const GpOptions& options() const { return options_; }

  /// The latest neighbours, if they are just those that a process with these values would choose.
  [[nodiscard]] Groundwork groundwork_for(const Parameters& parameters) const {
    return all_.sets && metric(parameters, *data_) == all_.sets->metric ? all_ : Groundwork{};
  }

 private:
  using T = Deferred<double, S>;

  static Vector<T> metric(const Parameters& parameters, const Observations& data) {
    return metric_of<T>({"GaussianProcess with neighbors", parameters.kernel, data.x.cols()},
                        data.x);
  }

  /// The sample's likelihood is exact even under `neighbors`, since the sample is small.
  Likelihood evaluate(const Vector<double>& values, Wanted wanted) {
    const Parameters trial = unravel(like_, values);
    if (wanted.extent == Extent::sample) {
      return condition<S>(erase_kernel<S>(trial.kernel), sample_, trial.noise, on_sample_)
          .likelihood(wanted.gradient);
    }
    if (!all_.sets) refresh(trial);
    const Groundwork& start = wanted.extent == Extent::all ? all_ : thinned_;
    return condition<S>(erase_kernel<S>(trial.kernel), data_, trial.noise, options_, start)
        .likelihood(wanted.gradient);
  }

  /// Chooses the neighbours again, unless the kernel's metric is within a fifth of the one that
  /// they were chosen by, on each column that matters.
  bool refresh(const Parameters& parameters) {
    if (options_.neighbors == 0) return false;
    const Vector<T> wanted = metric(parameters, *data_);
    if (all_.sets) {
      const Matrix<T>& x = data_->x;
      const Vector<T> ranges = (x.colwise().maxCoeff() - x.colwise().minCoeff()).transpose();
      const Vector<T> now = wanted.cwiseProduct(ranges);
      const Vector<T> change = now - all_.sets->metric.cwiseProduct(ranges);
      if ((change.array().abs() <= (now.array() / 5) + (1e-3 * now.maxCoeff())).all()) return false;
    }
    all_.sets = nullptr;
    all_.sets = conditioning_sets<T>(data_->x, wanted, options_.neighbors, options_.solve);
    thinned_.sets = thinned<T>(*all_.sets);
    return true;
  }

  Parameters like_;
  std::shared_ptr<const Observations> data_;
  std::shared_ptr<const Observations> sample_;
  GpOptions options_;
  GpOptions on_sample_;
  Groundwork all_;  // The neighbours among all the rows.
  Groundwork thinned_;
};

}  // namespace pleach::detail
