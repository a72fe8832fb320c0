// A transport problem of which each rank passes its own rows, checked as a whole.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/types.hpp>
#include <pleach/mpi/communicator.hpp>
#include <pleach/mpi/ring.hpp>
#include <pleach/mpi/sharded_points.hpp>
#include <pleach/ot/problem/options.hpp>
#include <pleach/ot/problem/problem.hpp>
#include <pleach/ot/problem/processes.hpp>
#include <pleach/ot/problem/weights.hpp>

#include <fmt/format.h>
#include <mpi.h>

#include <array>
#include <numeric>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace pleach::detail {

/// The ranks of a communicator, as Processes.
class ManyProcesses {
 public:
  explicit ManyProcesses(Communicator comm) : comm_(std::move(comm)) {}

  void reduce(std::span<double> values, Combine how) const {
    comm_.reduce(values, how == Combine::sum ? MPI_SUM : MPI_MAX);
  }

  [[nodiscard]] Span span_of(double amount) const {
    std::vector<double> ends = comm_.gather(amount);
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    const auto rank = to_size(comm_.rank());
    return {rank == 0 ? 0 : ends[rank - 1], ends[rank], ends.back()};
  }

  template <class Step>
  void collectively(const Step& step) const {
    comm_.together(step);
  }

 private:
  Communicator comm_;
};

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

/// This rank's share of one side. A rank with no rows need not pass weights or labels.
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
    const Index total = check_side(ManyProcesses(comm), operation, side, cloud.weights, count);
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
    if (everywhere(cloud.labels.has_value(), "labels")) {
      labels = comm.checked_rows(operation, fmt::format("the {}'s matrix of labels", side),
                                 cloud.labels.value_or(Eigen::MatrixXd()), count);
    }
  }
};

/// The sharded counterpart of `Problem`.
template <class S>
struct ShardedProblem {
  ShardedCloud<S> source;
  ShardedCloud<S> target;
  std::optional<Classes> classes;  ///< Numbered alike on all ranks.

  ShardedProblem(const Communicator& comm, std::string_view operation, const Clouds<S>& mine,
                 const SinkhornOptions& options)
      : source(comm, operation, "source", mine[0]), target(comm, operation, "target", mine[1]) {
    require_labels_on_both(operation, source.labels.has_value(), target.labels.has_value());
    if (!source.labels) return;
    classes = shared_classes(comm, operation, *source.labels, *target.labels);
    share_masses(
        ManyProcesses(comm), operation, *classes,
        {{{*source.labels, source.weights, softness_of(options)[0] > 0, false},
          {*target.labels, target.weights, softness_of(options)[1] > 0, !target.weighted}}});
  }

 private:
  /// Each rank sends the others one label of each of its classes.
  static Classes shared_classes(const Communicator& comm, std::string_view operation,
                                const Eigen::MatrixXd& x, const Eigen::MatrixXd& y) {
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
};

}  // namespace pleach::detail
