// Checks a process's data, and chooses its posterior: Vecchia's, or the exact one in float where
// that is accurate and else in double.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>
#include <pleach/gp/options.hpp>
#include <pleach/gp/posterior/conditioned.hpp>
#include <pleach/gp/posterior/exact.hpp>
#include <pleach/gp/posterior/kriging.hpp>
#include <pleach/gp/posterior/trend.hpp>
#include <pleach/gp/vecchia/vecchia.hpp>
#include <pleach/kernel.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace pleach::detail {

/// The data as a process whose points are of type S keeps it. Fails on a bad row.
template <class S, class X, class Y>
std::shared_ptr<const Observations> observe(std::string_view operation, const X& x, const Y& y,
                                            const Vector<double>& row_noise) {
  const auto data = std::make_shared<const Observations>(Observations{
      x.template cast<S>().template cast<double>(), y.template cast<double>(), row_noise});
  require_finite(operation, "X", data->x);
  require_finite(operation, "y", data->y);
  require(y.cols() > 0, "{}: y has no columns", operation);
  require(y.rows() == x.rows(), "{}: X has {} rows, but y has {}", operation, x.rows(), y.rows());
  require(row_noise.size() == 0 || row_noise.size() == x.rows(),
          "{}: X has {} rows, but row_noise has {}", operation, x.rows(), row_noise.size());
  for (Index i = 0; i < row_noise.size(); ++i) {
    require(is_finite(row_noise[i]) && row_noise[i] >= 0,
            "{}: row_noise must be finite and not negative, but is {} at row {}", operation,
            row_noise[i], i);
  }
  return data;
}

/// The rows of `data`, and then those of `more`.
template <class T>
std::shared_ptr<const Observations> appended(const Observations& data, const Observations& more) {
  require(more.x.cols() == data.x.cols() && more.y.cols() == data.y.cols(),
          "condition: X and y have {} and {} columns, but the new rows have {} and {}",
          data.x.cols(), data.y.cols(), more.x.cols(), more.y.cols());
  const Index n = data.x.rows();
  const auto joined = [&](const Matrix<T>& top, const Matrix<T>& bottom) {
    Matrix<T> both = Matrix<T>::Zero(n + more.x.rows(), top.cols());
    both.topRows(top.rows()) = top;
    both.middleRows(n, bottom.rows()) = bottom;
    return both;
  };
  Observations all{joined(data.x, more.x), joined(data.y, more.y), {}};
  if (data.row_noise.size() + more.row_noise.size() > 0) {
    all.row_noise = joined(data.row_noise, more.row_noise);
  }
  return std::make_shared<const Observations>(std::move(all));
}

template <class T>
std::shared_ptr<const Observations> rows_of(const Observations& data,
                                            const std::vector<Index>& rows) {
  const auto take = [&](const Matrix<T>& table) {
    Matrix<T> taken(table.rows() > 0 ? std::ssize(rows) : 0, table.cols());
    for (Index i = 0; i < taken.rows(); ++i) taken.row(i) = table.row(rows[to_size(i)]);
    return taken;
  };
  return std::make_shared<const Observations>(
      Observations{take(data.x), take(data.y), take(data.row_noise)});
}

/// The kernel's outputs for a point. Fails unless it suits the data.
template <class S>
Index outputs_of(const AnyKernel& kernel, const Observations& data) {
  const auto matrix = kernel_matrix(kernel, Matrix<S>(Matrix<S>::Zero(1, data.x.cols())));
  const Index n = data.x.rows();
  require(matrix.rows() == matrix.cols(),
          "GaussianProcess: the kernel's matrix must be square, not {} x {}", n * matrix.rows(),
          n * matrix.cols());
  require(matrix.rows() == 1 || matrix.rows() == data.y.cols(),
          "GaussianProcess: the kernel has {} outputs, but y has {} columns", matrix.rows(),
          data.y.cols());
  return matrix.rows();
}

/// Whether float is accurate enough. The noise bounds the eigenvalues from below, and must be far
/// above their rounding error. The products of the weights must also stay within float's range.
template <class S>
bool float_suffices(const Vector<S>& diagonal, const Targets& targets) {
  if (diagonal.size() == 0 || !all_finite(diagonal)) return false;
  const double noise = targets.least_noise();
  double largest = 0;
  double target = 0;
  for (Index i = 0; i < diagonal.size(); ++i) {
    largest = std::max(largest, diagonal[i] + targets.noise_at(i));
    for (Index j = 0; j < targets.count(); ++j) {
      target = std::max(target, std::abs(targets.columns(i, j)));
    }
  }
  const double weight = noise > 0 ? target / noise : 0;
  return noise >= 300 * eigenvalue_rounding<S>(diagonal.size(), diagonal.maxCoeff() + noise) &&
         largest > 1e-20 && largest < 1e20 && weight > 1e-15 && weight < 1e15;
}

template <class S>
std::shared_ptr<const Kriging> exact_kriging(const AnyKernel& kernel,
                                             const std::shared_ptr<const Targets>& targets,
                                             const SolveOptions& options, const Groundwork& start) {
  const auto& [narrow_factor, wide_factor] = start.factor;
  if constexpr (std::is_same_v<S, float>) {
    const Vector<S> diagonal = kernel_matrix(kernel, targets->data->x.cast<S>()).diagonal();
    // The dense method, if it was asked for, may fit the budget in float alone.
    const auto budget = static_cast<double>(budget_of(options));
    const bool confined = options.method == SolveMethod::cholesky &&
                          bytes_of<double>(diagonal.size(), diagonal.size()) > budget;
    const bool widened = wide_factor && wide_factor->rows() > 0;
    if (confined || (!widened && float_suffices(diagonal, *targets))) {
      auto narrow =
          std::make_shared<const ExactKriging<S>>(kernel, targets, options, narrow_factor);
      if (confined || narrow->summary().converged) return narrow;
    }
  }
  return std::make_shared<const ExactKriging<Deferred<double, S>>>(kernel, targets, options,
                                                                   wide_factor);
}

/// Conditions on checked data, whose points came in type S. The row noise is that of the data.
template <class S, class T = Deferred<double, S>>
Conditioned<T> condition(const AnyKernel& kernel, const std::shared_ptr<const Observations>& data,
                         double noise, const GpOptions& options, const Groundwork& start = {}) {
  require_nonnegative("GaussianProcess", "the noise", noise);
  require(options.neighbors >= 0, "GaussianProcess: neighbors is negative: {}", options.neighbors);
  const auto krige = [&](const auto& targets) -> std::shared_ptr<const Kriging> {
    if (options.neighbors == 0 || targets->rows() == 0) {
      return exact_kriging<S>(kernel, targets, options.solve, start);
    }
    return std::make_shared<const VecchiaKriging<T>>(kernel, targets, options.solve,
                                                     options.neighbors, start.sets);
  };
  return Conditioned<T>({data, noise, outputs_of<S>(kernel, *data)},
                        {options.trend, data->x, std::numeric_limits<S>::epsilon()},
                        budget_of(options.solve), krige);
}

#ifdef PLEACH_COMPILED
PLEACH_EXTERN template Index outputs_of<float>(const AnyKernel&, const Observations&);
PLEACH_EXTERN template Index outputs_of<double>(const AnyKernel&, const Observations&);
PLEACH_EXTERN template Conditioned<double> condition<float>(
    const AnyKernel&, const std::shared_ptr<const Observations>&, double, const GpOptions&,
    const Groundwork&);
PLEACH_EXTERN template Conditioned<double> condition<double>(
    const AnyKernel&, const std::shared_ptr<const Observations>&, double, const GpOptions&,
    const Groundwork&);
#endif

}  // namespace pleach::detail
