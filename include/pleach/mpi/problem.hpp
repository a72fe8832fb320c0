// A transport problem of which each rank passes its own rows, checked as a whole.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/types.hpp>
#include <pleach/mpi/communicator.hpp>
#include <pleach/mpi/ring.hpp>
#include <pleach/mpi/sharded_points.hpp>
#include <pleach/ot/marginal.hpp>
#include <pleach/ot/options.hpp>
#include <pleach/ot/problem.hpp>

#include <fmt/format.h>

#include <array>
#include <optional>
#include <string_view>
#include <utility>

namespace pleach::detail {

/// Fails unless the options are valid, and all ranks agree on those that steer the loop.
inline void check_options(const Communicator& comm, std::string_view operation,
                          const SinkhornOptions& options) {
  comm.together([&] { check_options(operation, options); });
  const auto number = [](const auto& value) { return value ? static_cast<double>(*value) : -1; };
  comm.require_same<double>(
      operation, "the options",
      std::array{number(options.epsilon), number(options.relative_epsilon), options.threshold,
                 static_cast<double>(options.max_iterations), number(options.scale_cost),
                 number(options.rho), number(options.source_rho), number(options.target_rho),
                 options.warm_start ? 1.0 : 0.0, options.accelerate ? 1.0 : 0.0});
}

/// This rank's share of one side. A rank with no rows has no say in what the side is like.
template <class S>
struct ShardedCloud {
  ShardedPoints<S> points;
  bool weighted = false;
  Eigen::VectorXd weights;
  std::optional<Eigen::MatrixXd> labels;

  ShardedCloud(const Communicator& comm, std::string_view operation, std::string_view side,
               const Cloud<S>& cloud)
      : points(comm, operation, fmt::format("the {}", side), cloud.points.matrix()) {
    const Index count = cloud.points.size();
    const Index total = points.shards.total();
    require(total > 0, "{}: the {} has no rows", operation, side);
    const auto everywhere = [&](bool here, std::string_view what) {
      const bool anywhere = comm.reduced(here && count > 0 ? 1 : 0) > 0;
      comm.together([&] {
        require(here || !anywhere || count == 0, "{}: the {} has {} on some ranks, but not on all",
                operation, side, what);
      });
      return anywhere;
    };
    weighted = everywhere(cloud.weights.has_value(), "weights");
    weights = cloud.weights ? *cloud.weights
                            : Eigen::VectorXd::Constant(count, 1 / static_cast<double>(total));
    comm.together([&] { check_weights(operation, side, weights, count); });
    require(comm.reduced(weights.sum()) > 0, "{}: the {}'s weights are all zero", operation, side);
    if (everywhere(cloud.labels.has_value(), "labels")) {
      labels = comm.checked_rows(operation, fmt::format("the {}'s matrix of labels", side),
                                 cloud.labels.value_or(Eigen::MatrixXd()), count);
    }
  }
};

/// What `Problem` is to one process.
template <class S>
struct ShardedProblem {
  Communicator comm;
  std::string_view operation;
  ShardedCloud<S> source;
  ShardedCloud<S> target;
  std::optional<Classes> classes;  ///< Numbered alike on all ranks.

  ShardedProblem(const Communicator& ranks, std::string_view name,
                 const std::pair<Cloud<S>, Cloud<S>>& mine, bool balanced)
      : comm(ranks),
        operation(name),
        source(comm, operation, "source", mine.first),
        target(comm, operation, "target", mine.second) {
    require(source.labels.has_value() == target.labels.has_value(),
            "{}: only the {} has labels; give them to both sides or to neither", operation,
            source.labels ? "source" : "target");
    if (!source.labels) return;
    classes = shared_classes(*source.labels, *target.labels);
    if (balanced || !target.weighted) balance(*classes);
  }

 private:
  /// Each rank shows the others one label of each of its classes.
  [[nodiscard]] Classes shared_classes(const Eigen::MatrixXd& x, const Eigen::MatrixXd& y) const {
    Classes own = comm.together([&] { return number_classes(operation, x, y); });
    Eigen::MatrixXd distinct(own.count, x.cols());
    for (Index i = 0; i < x.rows(); ++i) distinct.row(own.source[i]) = x.row(i);
    for (Index j = 0; j < y.rows(); ++j) distinct.row(own.target[j]) = y.row(j);
    const Eigen::MatrixXd all = Shards{comm.gather(own.count)}.join(comm, distinct);
    const Classes shared = number_classes(operation, all, distinct);
    for (Index& c : own.source) c = shared.target[c];
    for (Index& c : own.target) c = shared.target[c];
    own.count = shared.count;
    return own;
  }

  /// Gives each class's targets the mass of its sources.
  void balance(const Classes& of) {
    const Eigen::VectorXd& a = source.weights;
    Eigen::VectorXd& b = target.weights;
    Eigen::MatrixXd mass = Eigen::MatrixXd::Zero(2, of.count);
    for (Index i = 0; i < a.size(); ++i) mass(0, of.source[i]) += a[i];
    for (Index j = 0; j < b.size(); ++j) mass(1, of.target[j]) += b[j];
    comm.reduce({mass.data(), to_size(mass.size())});
    comm.together([&] {
      for (Index i = 0; i < a.size(); ++i) {
        require(a[i] == 0 || mass(1, of.source[i]) > 0,
                "{}: row {} of the source has a label that no target with weight has", operation,
                i);
      }
      for (Index j = 0; j < b.size(); ++j) {
        const double supply = mass(0, of.target[j]);
        const double demand = mass(1, of.target[j]);
        require(!target.weighted || same_mass(supply, demand),
                "{}: the label of target row {} has mass {} in the source but {} in the target",
                operation, j, supply, demand);
        if (b[j] > 0) b[j] *= supply / demand;
      }
    });
  }
};

}  // namespace pleach::detail
