// The geometry of a problem whose sources and targets are spread over ranks, and its solve.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/mpi/communicator.hpp>
#include <pleach/mpi/plan_rows.hpp>
#include <pleach/mpi/problem.hpp>
#include <pleach/mpi/sharded_cost.hpp>
#include <pleach/mpi/slabs.hpp>
#include <pleach/ot/entropic/geometry.hpp>
#include <pleach/ot/entropic/gibbs.hpp>
#include <pleach/ot/entropic/local_geometry.hpp>
#include <pleach/ot/entropic/loop.hpp>
#include <pleach/pairwise/softmin.hpp>

#include <memory>
#include <string_view>
#include <utility>
#include <variant>

namespace pleach::detail {

/// All ranks call `widen` together, because the loop decides it from numbers that they share.
template <class S>
class ShardedGeometry : public ManyProcesses {
 public:
  ShardedGeometry(std::string_view operation, ShardedCost<S> cost)
      : ManyProcesses(cost.comm()), operation_(operation), cost_(std::move(cost)) {
    make_kernel();
  }

  [[nodiscard]] const ShardedCost<S>& cost() const { return cost_; }
  [[nodiscard]] bool in_double() const { return cost_.wide(); }

  void widen() {
    kernel_.reset();
    cost_.widen();
    make_kernel();
  }

  CostSurvey survey(const Eigen::VectorXd& a, const Eigen::VectorXd& b) {
    CostMoments own;
    CostSurvey all{{}, Eigen::VectorXd::Constant(a.size(), forbidden<double>), {}};
    const auto visit = [&](const auto& cost, Index /*first*/, const Eigen::MatrixXd& weights) {
      CostSurvey part = survey_of(operation_, cost, a, weights);
      own.merge(part.moments);
      all.row_least = all.row_least.cwiseMin(part.row_least);
      return part.col_least;
    };
    all.col_least = merged_softmins(b, 0, visit);
    for (const CostMoments& part : cost_.comm().gather(own)) all.moments.merge(part);
    if (!cost_.gathered()) {
      // `col_least` depends on each whole row's least cost, which no single block had.
      const Eigen::VectorXd offsets = all.row_offsets(a);
      all.col_least = merged_softmins(cost_.no_values(), 0, [&](const auto& cost, const auto&...) {
        return least_of_cols(cost, offsets);
      });
    }
    return all;
  }

  Eigen::VectorXd softmin_rows(const Eigen::VectorXd& h, double epsilon) {
    release_kernel();
    Eigen::VectorXd softmins = Eigen::VectorXd::Constant(cost_.rows(), forbidden<double>);
    cost_.pass(h, [&](const auto& cost, Index /*first*/, const Eigen::MatrixXd& offsets) {
      merge_into(softmins.data(), detail::softmin_rows(cost, offsets, epsilon), epsilon);
    });
    return softmins;
  }

  Eigen::VectorXd softmin_cols(const Eigen::VectorXd& h, double epsilon) {
    release_kernel();
    return merged_softmins(cost_.no_values(), epsilon, [&](const auto& cost, const auto&...) {
      return detail::softmin_cols(cost, h, epsilon);
    });
  }

  [[nodiscard]] bool has_whole_rows() const { return cost_.gathered() || slabs_pay(cost_); }

  Eigen::VectorXd half_steps(const Eigen::VectorXd& h, double epsilon, const Respond& respond) {
    if (!cost_.gathered()) {
      return in_double() ? slab_steps<double>(cost_, h, epsilon, respond)
                         : slab_steps<S>(cost_, h, epsilon, respond);
    }
    const auto step = [&]<class W>(const CostRows<W>&, Index, const Eigen::MatrixXd& all) {
      return std::get<GibbsKernel<W>>(*kernel_).half_steps(all, epsilon, respond);
    };
    return merged_softmins(h, epsilon, step);
  }

 private:
  /// Adds further terms to some soft-mins. `part` has the soft-mins of those terms alone.
  static void merge_into(double* softmins, const Dense auto& part, double epsilon) {
    for (Index k = 0; k < part.size(); ++k) softmins[k] = softmin_of(softmins[k], part(k), epsilon);
  }

  /// The soft-min of each of this rank's targets, where `visit` gives that over one rank's sources.
  template <class Visit>
  Eigen::VectorXd merged_softmins(const Eigen::MatrixXd& mine, double epsilon, const Visit& visit) {
    Eigen::VectorXd softmins = Eigen::VectorXd::Constant(mine.rows(), forbidden<double>);
    cost_.pass(mine, visit, [&](Index first, const Eigen::MatrixXd& part) {
      merge_into(softmins.data() + first, part, epsilon);
    });
    return softmins;
  }

  void make_kernel() {
    collectively([&] {
      if (!cost_.whole) return;
      kernel_ = kernel_of<S>(*cost_.whole, cost_.allowance());
      // The kernel may have stored rows of the cost, which other passes can then read too.
      std::visit([&](const auto& kernel) { cost_.whole = kernel.cost(); }, *kernel_);
    });
  }

  void release_kernel() {
    if (kernel_) std::visit([](auto& kernel) { kernel.release(); }, *kernel_);
  }

  std::string_view operation_;
  ShardedCost<S> cost_;
  std::unique_ptr<Refinable<GibbsKernel, S>> kernel_;  // Of `cost_.whole`.
};

/// Checks and solves the problem of which `mine` is this rank's sources and targets.
template <class S, class Cost>
ShardedPlanRows<S> solve_sharded(const Communicator& comm, std::string_view operation,
                                 const Clouds<S>& mine, const Cost& cost,
                                 const SinkhornOptions& options) {
  static_assert(!is_cost_matrix<Cost>,
                "pleach: a cost matrix cannot be sharded: give a function of two points");
  check_options(comm, operation, options);
  const ShardedProblem<S> problem(comm, operation, mine, options);
  const auto none_of = [](const ShardedCloud<S>& side) {
    return Points<S>(Matrix<S>(0, side.points.dim()));
  };
  ErasedCost<S> erased = comm.together([&] {
    return erase_cost(operation, cost, none_of(problem.source), none_of(problem.target));
  });
  ShardedGeometry<S> geometry(operation, ShardedCost<S>(comm, problem, std::move(erased), options));
  TransportSolution solution =
      SinkhornLoop(operation, geometry, {problem.source.weights, problem.target.weights}, options,
                   geometry.cost().allowance())
          .run();
  return {geometry.cost(), std::move(solution)};
}

}  // namespace pleach::detail
