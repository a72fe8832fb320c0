// Vecchia's approximation: p(y) is the product of p(y_i | y at a few earlier neighbours).
//
// If row i's regression on its neighbours has the weights w_i and the variance v_i, that is the
// normal law whose precision, which stands in for A^-1, is the sum of w_i w_i' / v_i.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>
#include <pleach/gp/posterior/exact.hpp>
#include <pleach/gp/posterior/kriging.hpp>
#include <pleach/gp/vecchia/local.hpp>
#include <pleach/gp/vecchia/sets.hpp>
#include <pleach/gp/vecchia/systems.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <memory>
#include <mutex>
#include <numbers>
#include <string_view>
#include <utility>
#include <vector>

namespace pleach::detail {

/// T is double, whatever the type of the data.
template <class T>
class VecchiaKriging final : public Kriging {
 public:
  /// If `sets` is null, the conditioning sets are chosen here.
  VecchiaKriging(const AnyKernel& kernel, std::shared_ptr<const Targets> given,
                 const SolveOptions& options, Index neighbors,
                 std::shared_ptr<const ConditioningSets> sets)
      : model_("GaussianProcess with neighbors", kernel, std::move(given), options),
        for_queries_(2 * std::min(neighbors, rows())),
        sets_(sets ? std::move(sets)
                   : conditioning_sets(model_.x(), model_.metric, neighbors, model_.options)),
        kernel_(kernel) {
    const Matrix<T>& Z = targets().columns;
    const Index c = targets().count();
    const Totals zero{Matrix<T>::Zero(targets().basis, Z.cols())};
    totals_ = zero;
    const auto add = [&](Totals& sums, LocalSystems<T>& systems, Index first, Index lanes) {
      for (Index lane = 0; lane < lanes; ++lane) {
        const T variance = systems.variance(lane);
        const T share = sets_->share(first + lane);
        const Index row = systems.row(count(), lane);
        require(is_finite(variance) && variance > 0,
                "GaussianProcess: the kernel is not positive definite on row {} and its neighbours",
                row);
        sums.misses.resize(Z.cols());
        for (Index j = 0; j < Z.cols(); ++j) {
          sums.misses[j] = Z(row, j) - systems.predicted(lane, &Z(0, j));
        }
        for (Index j = 0; j < Z.cols(); ++j) {
          const T weighted = share / variance * sums.misses[j];
          if (j < c) sums.misfit += weighted * sums.misses[j];
          for (Index k = c; k < Z.cols(); ++k) sums.products(k - c, j) += weighted * sums.misses[k];
        }
        sums.log_determinant += share * std::log(variance);
        sums.precision += share / variance;
        sums.jitter = std::max(sums.jitter, systems.jitter(lane));
        sums.largest = std::max(sums.largest, systems.prior(lane));
      }
    };
    for (const Totals& part : regress_all(zero, add)) {
      totals_.products += part.products;
      totals_.misfit += part.misfit;
      totals_.log_determinant += part.log_determinant;
      totals_.precision += part.precision;
      totals_.jitter = std::max(totals_.jitter, part.jitter);
      totals_.largest = std::max(totals_.largest, part.largest);
    }
  }

  [[nodiscard]] SolveSummary summary() const override {
    return {SolveMethod::cholesky, 0, totals_.jitter, targets().tolerates(totals_.jitter)};
  }

  [[nodiscard]] Matrix<double> basis_products() const override { return totals_.products; }

  [[nodiscard]] Likelihood likelihood(const Matrix<double>& beta,
                                      bool with_gradient) const override {
    const auto c = static_cast<T>(beta.cols());
    const auto n = static_cast<T>(rows());
    const T normaliser = -c / 2 * (totals_.log_determinant + (n * std::log(2 * std::numbers::pi)));
    const T misfit =
        totals_.misfit - totals_.products.leftCols(beta.cols()).cwiseProduct(beta).sum();
    Likelihood result{
        {Internal{}, normaliser - (misfit / 2), 0, totals_.jitter == 0, totals_.jitter},
        normaliser,
        misfit,
        totals_.largest};
    if (!with_gradient) return result;
    result.gradient = gradient(less_trend(targets().columns, beta));
    // Rounding acts as a change in the noise.
    const T by_noise = std::abs(result.gradient[result.gradient.size() - 1]);
    result.rounding =
        std::numeric_limits<T>::epsilon() * totals_.largest * (by_noise + (c * totals_.precision));
    return result;
  }

  [[nodiscard]] Kriged predict(std::string_view operation, const Matrix<double>& queries,
                               PredictionParts wanted) const override {
    return local()->predict(operation, queries, or_default(wanted.neighbors));
  }

  /// Each query keeps its neighbours, and so has the slopes of the exact process on them.
  [[nodiscard]] Kriged slopes(std::string_view operation, const Matrix<double>& queries,
                              bool with_variances) const override {
    const Index d = queries.cols();
    Kriged result{Matrix<T>(queries.rows(), targets().columns.cols() * d),
                  Matrix<T>(queries.rows(), d)};
    const auto of_query = [&](const Worker& worker, Index lane, Index i) {
      const Kriged one = ExactKriging<T>(kernel_, worker.neighborhood(lane), {})
                             .slopes(operation, queries.row(i), with_variances);
      result.means.row(i) = one.means;
      if (with_variances) result.variances.row(i) = one.variances;
    };
    local()->for_each_query(operation, queries, local()->at_most(for_queries_), false, of_query);
    return result;
  }

  [[nodiscard]] Matrix<double> covariance(std::string_view operation,
                                          const Matrix<double>& queries) const override {
    return error_covariance(operation, *local(), queries, local()->at_most(for_queries_));
  }

  [[nodiscard]] Kriged left_out() const override {
    return LocalKriging<T>(model_).predict("leave_one_out", model_.x(), for_queries_, true);
  }

  [[nodiscard]] PointKriging at_points(Index neighbors) const override {
    return at_point(local(), or_default(neighbors));
  }

 private:
  using Worker = typename LocalKriging<T>::Worker;

  struct Totals {
    Matrix<T> products;  // H' A^-1 Z
    T misfit = 0;        // tr(Y' A^-1 Y)
    T log_determinant = 0;
    T precision = 0;  // The sum of 1 / v.
    T jitter = 0;
    T largest = 0;
    Vector<T> misses{};  // Of the latest row.
  };

  [[nodiscard]] const Targets& targets() const { return *model_.targets; }
  [[nodiscard]] Index rows() const { return targets().rows(); }
  [[nodiscard]] Index count() const { return sets_->rows.rows() - 1; }
  [[nodiscard]] Index or_default(Index neighbors) const {
    return neighbors > 0 ? neighbors : for_queries_;
  }

  /// The tree of all the rows is built by the first prediction, since a fit has no use for it.
  [[nodiscard]] const std::shared_ptr<const LocalKriging<T>>& local() const {
    const std::scoped_lock lock(building_);
    if (!local_) local_ = LocalKriging<T>::by_place(model_);
    return local_;
  }

  /// Regresses every row on its set, and calls `add(sums, systems, first, lanes)` for each group
  /// of sets. Returns the sums of each chunk. Lanes beyond the last row repeat it.
  template <class Part, class Add>
  [[nodiscard]] std::vector<Part> regress_all(const Part& zero, const Add& add) const {
    const Index total = sets_->rows.cols();
    std::vector<Part> parts(to_size(ceil_div(total, model_.chunk)));
    model_.for_each_chunk("vecchia", total, count(), [&](Index begin, Index size) {
      LocalSystems<T> systems(model_, count());
      Part sums = zero;
      for (Index first = begin; first < begin + size; first += pair_lanes) {
        const Index lanes = std::min(pair_lanes, begin + size - first);
        for (Index lane = 0; lane < pair_lanes; ++lane) {
          const std::int32_t* const set = &sets_->rows(0, first + std::min(lane, lanes - 1));
          for (Index slot = count(); slot >= 0; --slot) systems.set_row(slot, lane, set[slot]);
        }
        systems.regress();
        add(sums, systems, first, lanes);
      }
      parts[to_size(begin / model_.chunk)] = std::move(sums);
    });
    return parts;
  }

  /// A row's term is -sum_j (log v + e_j^2 v) / 2, with e_j = w' r_j / v for each column r_j of R.
  /// As its covariance B changes, that changes by g' dB w, where
  /// g = [A^-1 sum_j e_j r_j, 0] + sum_j (e_j^2 - 1 / v) w / 2.
  [[nodiscard]] Vector<T> gradient(const Matrix<T>& R) const {
    const auto add = [&](Vector<T>& sums, LocalSystems<T>& systems, Index first, Index lanes) {
      Slots g(count() + 1);
      for (Index lane = 0; lane < lanes; ++lane) {
        const T share = sets_->share(first + lane);
        const T precision = 1 / systems.variance(lane);
        for (Index j = 0; j < R.cols(); ++j) {
          const T* const r = &R(0, j);
          const T e = precision * (r[systems.row(count(), lane)] - systems.predicted(lane, r));
          for (Index slot = 0; slot < count(); ++slot)
            g[slot][lane] += share * e * r[systems.row(slot, lane)];
          g[count()][lane] += share * ((e * e) - precision) / 2;
        }
      }
      systems.pull_back(g, sums.data());
    };
    Vector<T> total = Vector<T>::Zero(model_.kernel.parameters() + 1);
    for (const Vector<T>& part : regress_all(total, add)) total += part;
    return total;
  }

  LocalModel<T> model_;
  Index for_queries_;  // The neighbours of a query.
  std::shared_ptr<const ConditioningSets> sets_;
  AnyKernel kernel_;
  Totals totals_;
  mutable std::mutex building_;
  mutable std::shared_ptr<const LocalKriging<T>> local_;
};

}  // namespace pleach::detail
