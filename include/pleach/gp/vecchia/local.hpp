// Predictions from the rows that are nearest to each query.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/progress.hpp>
#include <pleach/core/types.hpp>
#include <pleach/gp/posterior/kriging.hpp>
#include <pleach/gp/posterior/places.hpp>
#include <pleach/gp/vecchia/systems.hpp>
#include <pleach/kernel/evaluation/pair_kernel.hpp>
#include <pleach/kernel/matrix/selection.hpp>
#include <pleach/linalg/products.hpp>
#include <pleach/pairwise/fast/neighbors.hpp>
#include <pleach/pairwise/fast/tree.hpp>

#include <algorithm>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>

namespace pleach::detail {

/// The most points in a leaf of a tree that is searched for neighbours.
inline constexpr Index neighbor_leaf_size = 16;

/// Kriging on each query's nearest rows. T is double.
template <class T>
class LocalKriging {
 public:
  /// One thread's working memory.
  class Worker {
   public:
    LocalSystems<T> systems;

    Worker(const LocalKriging& local, Index neighbors)
        : systems(local.model, neighbors),
          local_(&local),
          neighbors_(neighbors),
          search_(local.tree_, neighbors),
          scaled_(local.tree_.dim()) {}

    /// Gives a lane a query, and its nearest rows other than `skipped`.
    void set(Index lane, const T* point, Index stride, Index skipped = -1) {
      for (Index k = 0; k < scaled_.size(); ++k) {
        scaled_[k] = point[k * stride] * local_->model.metric[k];
      }
      const auto found = search_.find(scaled_.data(), [=](Index row) { return row != skipped; });
      systems.set_query(lane, point, stride);
      for (Index slot = 0; slot < neighbors_; ++slot) {
        const bool there = slot < std::ssize(found);
        systems.set_row(slot, lane, there ? found[to_size(slot)].second : systems.absent);
      }
    }

    /// After the regression: writes the mean of each column of Z, and returns the variance.
    T read(Index lane, T* means, Index stride) const {
      const Matrix<T>& Z = local_->model.targets->columns;
      for (Index j = 0; j < Z.cols(); ++j) means[j * stride] = systems.predicted(lane, &Z(0, j));
      return std::max(systems.variance(lane), T{0});
    }

    /// After the regression: a lane's neighbours, as the targets of a process of their own.
    [[nodiscard]] std::shared_ptr<const Targets> neighborhood(Index lane) const {
      const Targets& all = *local_->model.targets;
      Observations few{Matrix<T>(neighbors_, scaled_.size()), {}, Vector<T>(neighbors_)};
      Matrix<T> columns(neighbors_, all.columns.cols());
      for (Index slot = 0; slot < neighbors_; ++slot) {
        const Index row = systems.row(slot, lane);
        few.x.row(slot) = all.data->x.row(row);
        few.row_noise[slot] = all.noise_at(row) + systems.jitter(lane);
        columns.row(slot) = all.columns.row(row);
      }
      return std::make_shared<const Targets>(
          Targets{std::make_shared<const Observations>(std::move(few)), 0, 1, std::move(columns),
                  all.basis});
    }

   private:
    const LocalKriging* local_;
    Index neighbors_;
    NeighborSearch<T> search_;
    Vector<T> scaled_;
  };

  LocalModel<T> model;

  explicit LocalKriging(LocalModel<T> given)
      : model(std::move(given)), tree_(model.x() * model.metric.asDiagonal(), neighbor_leaf_size) {}

  /// Pools repeated rows first, so that they do not take up a query's neighbours.
  static std::shared_ptr<const LocalKriging> by_place(LocalModel<T> model) {
    model.targets = pooled<T>(model.targets);
    return std::make_shared<const LocalKriging>(std::move(model));
  }

  /// `neighbors`, or the number of rows if that is less.
  [[nodiscard]] Index at_most(Index neighbors) const {
    return std::min(neighbors, model.x().rows());
  }

  /// Calls `visit(worker, lane, i)` on threads, once query i has been regressed on its neighbours.
  /// If `own`, query i is row i of the data, and is not its own neighbour.
  void for_each_query(std::string_view operation, const Matrix<T>& queries, Index neighbors,
                      bool own,
                      const std::function<void(const Worker&, Index, Index)>& visit) const {
    model.for_each_chunk(operation, queries.rows(), neighbors, [&](Index begin, Index count) {
      Worker worker(*this, neighbors);
      for (Index first = begin; first < begin + count; first += pair_lanes) {
        const Index lanes = std::min(pair_lanes, begin + count - first);
        for (Index lane = 0; lane < lanes; ++lane) {
          worker.set(lane, queries.data() + first + lane, queries.rows(), own ? first + lane : -1);
        }
        worker.systems.regress();
        for (Index lane = 0; lane < lanes; ++lane) {
          require(is_finite(worker.systems.variance(lane)),
                  "{}: the kernel is not positive definite on the neighbours of row {}", operation,
                  first + lane);
          visit(worker, lane, first + lane);
        }
      }
    });
  }

  [[nodiscard]] Kriged predict(std::string_view operation, const Matrix<T>& queries,
                               Index neighbors, bool own = false) const {
    const Index m = queries.rows();
    Kriged result{Matrix<T>(m, model.targets->columns.cols()), Matrix<T>(m, 1)};
    const auto read = [&](const Worker& worker, Index lane, Index i) {
      result.variances(i) = worker.read(lane, &result.means(i, 0), m);
    };
    for_each_query(operation, queries, at_most(neighbors), own, read);
    return result;
  }

  friend PointKriging at_point(const std::shared_ptr<const LocalKriging>& local, Index neighbors) {
    local->model.room_for("predictor", local->at_most(neighbors));
    return [local, worker = Worker(*local, local->at_most(neighbors))](const T* point,
                                                                       T* means) mutable {
      worker.set(0, point, 1);
      worker.systems.regress();
      return worker.read(0, means, 1);
    };
  }

 private:
  SpatialTree<T> tree_;  // Of the points, scaled by the metric.
};

/// The joint covariance of the predictions' errors.
///
/// The errors at queries i and j have the covariance w_i' B w_j, where B is the kernel's own
/// covariance of the two queries and their neighbours. So the result is never indefinite, and its
/// diagonal holds the predicted variances.
template <class T>
Matrix<T> error_covariance(std::string_view operation, const LocalKriging<T>& local,
                           const Matrix<T>& queries, Index neighbors) {
  const LocalModel<T>& model = local.model;
  const Index n = model.x().rows();
  const Index m = queries.rows();
  Matrix<T> weights(neighbors + 1, m);
  Matrix<Index> places(neighbors + 1, m);  // Rows of the data, with the queries after those.
  local.for_each_query(
      operation, queries, neighbors, false, [&](const auto& worker, Index lane, Index i) {
        for (Index slot = 0; slot <= neighbors; ++slot) {
          weights(slot, i) = worker.systems.weight(slot, lane);
          places(slot, i) = slot < neighbors ? worker.systems.row(slot, lane) : n + i;
        }
      });

  // Near queries share neighbours, so each point is listed once.
  const Footprint used({places.size(), n + m, [&](Index e) { return places(e); }}, 1);
  for (Index e = 0; e < places.size(); ++e) places(e) = used.outputs[e];
  Matrix<T> points(queries.cols(), used.points.size());
  PointAgainstAll<T> listed(model.kernel, points.cols());
  for (Index place = 0; place < points.cols(); ++place) {
    const Index row = used.points[place];
    points.col(place) = (row < n ? model.x().row(row) : queries.row(row - n)).transpose();
    listed.place(place, &points(0, place), 1);
  }

  Matrix<T> result = Matrix<T>::Zero(m, m);
  const auto fill_column = [&](PointAgainstAll<T>& kernel, Index j) {
    Vector<T> product = Vector<T>::Zero(points.cols());  // B w_j
    for (Index slot = 0; slot <= neighbors; ++slot) {
      const Index place = places(slot, j);
      product += weights(slot, j) * kernel.against(&points(0, place), 1);
      if (slot == neighbors) break;
      product[place] += weights(slot, j) * model.targets->noise_at(used.points[place]);
    }
    for (Index i = 0; i < m; ++i) {
      for (Index slot = 0; slot <= neighbors; ++slot) {
        result(i, j) += weights(slot, i) * product[places(slot, i)];
      }
    }
  };
  for (Index begin = 0; begin < m; begin += 256) {
    const Index size = std::min<Index>(256, m - begin);
    for_each_run(size, 8, 32 * neighbors * points.cols(), [&](Index first, Index count) {
      PointAgainstAll<T> kernel = listed;
      for (Index j = first; j < first + count; ++j) fill_column(kernel, begin + j);
    });
    report(model.options.progress, {.operation = operation, .done = begin + size, .total = m});
  }
  return result;
}

}  // namespace pleach::detail
