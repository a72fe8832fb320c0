// This rank's rows of a cost, against the targets of all ranks.
#pragma once

#include <pleach/core/progress.hpp>
#include <pleach/core/types.hpp>
#include <pleach/mpi/communicator.hpp>
#include <pleach/mpi/parcel.hpp>
#include <pleach/mpi/problem.hpp>
#include <pleach/mpi/ring.hpp>
#include <pleach/mpi/sharded_points.hpp>
#include <pleach/ot/entropic/geometry.hpp>
#include <pleach/ot/problem/cost_rows.hpp>
#include <pleach/pairwise/points.hpp>
#include <pleach/pairwise/strips.hpp>

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <thread>
#include <type_traits>
#include <utility>
#include <variant>

namespace pleach::detail {

/// The soft-min over the union of two sets of terms, whose own soft-mins are a and b.
inline double softmin_of(double a, double b, double epsilon) {
  const double gap = std::abs(a - b);
  return std::min(a, b) - (gap < 40 * epsilon ? epsilon * std::log1p(std::exp(-gap / epsilon)) : 0);
}

/// If all the targets fit in half of the memory budget, every rank gathers them once, as one block,
/// and a `pass` sees whole rows. Otherwise they go round the ring in each pass, a block at a time.
template <class S>
class ShardedCost {
 public:
  /// The cost between this rank's sources and a block of targets.
  using Rows = Refinable<CostRows, S>;
  /// Takes some rank's answer for this rank's targets from `first` on.
  using Reply = std::function<void(Index first, const Eigen::MatrixXd&)>;

  /// The cost against all targets. It is empty unless they are gathered and this rank has sources.
  std::optional<Rows> whole;

  ShardedCost(const Communicator& comm, const ShardedProblem<S>& problem, ErasedCost<S> cost,
              const SinkhornOptions& options)
      : comm_(comm),
        sources_(*problem.source.points.mine),
        source_shards_(problem.source.points.shards),
        targets_(problem.target.points),
        classes_(problem.classes),
        cost_(std::move(cost)),
        gathered_(2 * gathered_bytes() <=
                  comm_.reduced(static_cast<double>(options.memory_budget), MPI_MIN)),
        allowance_(options, rows(), targets_.mine->rows(), gathered_ ? gathered_bytes() : 0) {
    // `gathered_bytes` includes the threads' rows and sums, which belong to the scratch memory.
    if (gathered_ && comm_.size() > 1) allowance_.scratch += bytes_of<double>(cols(), 176);
    gather();
  }

  [[nodiscard]] const Communicator& comm() const { return comm_; }
  [[nodiscard]] const Shards& sources() const { return source_shards_; }
  [[nodiscard]] const ShardedPoints<S>& targets() const { return targets_; }
  [[nodiscard]] Index rows() const { return sources_.size(); }
  [[nodiscard]] Index cols() const { return targets_.shards.total(); }

  /// Whether every rank holds all the targets. It is the same on all ranks.
  [[nodiscard]] bool gathered() const { return gathered_; }
  [[nodiscard]] const Allowance& allowance() const { return allowance_; }
  [[nodiscard]] bool wide() const { return wide_; }

  /// Moves from float to double.
  void widen() {
    wide_ = true;
    gather();
  }

  /// Calls `visit(cost, first, values)` on each block of targets that is not empty. `first` numbers
  /// its first target, and `values` are its rows of its owner's `mine`. If `visit` returns a matrix
  /// with a row for each target, the owner's `reply` receives it.
  template <class OnBlock>
  void pass(const Eigen::MatrixXd& mine, const OnBlock& visit, const Reply& reply = {}) const {
    const Visit on_rows = [&](const Rows& rows, Index first, const Eigen::MatrixXd& values) {
      const auto call = [&](const auto& cost) -> Eigen::MatrixXd {
        if constexpr (std::is_void_v<decltype(visit(cost, first, values))>) {
          visit(cost, first, values);
          return {};
        } else {
          return visit(cost, first, values);
        }
      };
      return std::visit(call, rows);
    };
    return gathered_ ? pass_gathered(mine, on_rows, reply) : pass_round_ring(mine, on_rows, reply);
  }

  /// Broadcasts each block of sources in turn. `visit(block, rows)` may communicate. It gets the
  /// block's cost against this rank's targets, or none if there are none or `attempt` has failed.
  template <class OnBlock>
  void broadcast_sources(Attempts& attempt, const OnBlock& visit) const {
    std::optional<Points<S>> targets;
    if (targets_.mine->rows() > 0) attempt([&] { targets.emplace(*targets_.mine); });
    for (int owner = 0; owner < comm_.size(); ++owner) {
      const Index count = source_shards_.counts[to_size(owner)];
      for (Index first = 0; first < count; first += mpi_limits.block_points) {
        const RingBlock block{owner, first, std::min(mpi_limits.block_points, count - first)};
        Matrix<S> points(block.count, targets_.dim());
        Indices classes(classes_ ? block.count : 0);
        for (Index i = 0; owner == comm_.rank() && i < block.count; ++i) {
          for (Index k = 0; k < points.cols(); ++k) points(i, k) = sources_(first + i, k);
          if (classes_) classes[i] = classes_->source[first + i];
        }
        comm_.broadcast<S>({points.data(), to_size(points.size())}, owner);
        comm_.broadcast<Index>({classes.data(), to_size(classes.size())}, owner);
        std::optional<Rows> rows;
        const auto label = [&](auto& cost) { cost = cost.within(classes, classes_->target); };
        attempt([&] {
          if (targets && !attempt.error) rows = cost_(Points<S>(points), *targets, wide_);
          if (rows && classes_) std::visit(label, *rows);
        });
        visit(block, rows);
      }
    }
  }

  /// For a pass that needs nothing of the targets but their points.
  [[nodiscard]] Eigen::MatrixXd no_values() const {
    return Eigen::MatrixXd::Zero(targets_.mine->rows(), 0);
  }

 private:
  using Visit = std::function<Eigen::MatrixXd(const Rows&, Index first, const Eigen::MatrixXd&)>;

  /// A gathered target takes two copies of its point, and its part of the threads' rows and sums.
  [[nodiscard]] double gathered_bytes() const {
    return comm_.size() == 1
               ? 0
               : bytes_of<double>(cols(), 192) + bytes_of<S>(cols(), 2 * targets_.dim());
  }

  [[nodiscard]] Matrix<Index> target_classes(Index first, Index count) const {
    if (!classes_) return Matrix<Index>::Zero(count, 0);
    return classes_->target.segment(first, count);
  }

  [[nodiscard]] Rows costs_against(const Matrix<S>& targets, const Matrix<Index>& classes) const {
    Rows block = cost_(sources_, Points<S>(targets), wide_);
    const auto prepare = [&](auto& cost) {
      if (classes_) cost = cost.within(classes_->source, classes);
      cost.set_scratch(allowance_.scratch);
    };
    std::visit(prepare, block);
    return block;
  }

  void gather() {
    if (!gathered_) return;
    whole.reset();
    const Matrix<S> points = targets_.shards.join(comm_, *targets_.mine);
    const auto classes = targets_.shards.join(comm_, target_classes(0, targets_.mine->rows()));
    comm_.together([&] {
      if (rows() > 0) whole = costs_against(points, classes);
    });
  }

  void pass_gathered(const Eigen::MatrixXd& mine, const Visit& visit, const Reply& reply) const {
    const Shards& shards = targets_.shards;
    const Eigen::MatrixXd all = shards.join(comm_, mine);
    const Eigen::MatrixXd answer =
        comm_.together([&] { return whole ? visit(*whole, 0, all) : Eigen::MatrixXd(); });
    if (!reply) return;
    exchange_parcels(
        comm_, [&](int to) { return whole ? Parcel::of(shards.rows_of(to, answer)) : Parcel(); },
        [&](int /*from*/, Parcel& parcel) { reply(0, parcel.take<Eigen::MatrixXd>()); });
  }

  /// The same rows, which call `poll` whenever this thread computes a strip of them.
  template <class W>
  static CostRows<W> polling(const CostRows<W>& cost, const ProgressCallback& poll) {
    return cost.then([&poll, caller = std::this_thread::get_id()](const Strip&, Index, W*) {
      if (poll && std::this_thread::get_id() == caller) poll({});
    });
  }

  void pass_round_ring(const Eigen::MatrixXd& mine, const Visit& visit, const Reply& reply) const {
    const auto pack = [&](const RingBlock& block) {
      Parcel parcel = Parcel::of<Matrix<S>>(targets_.mine->middleRows(block.first, block.count));
      parcel.put(target_classes(block.first, block.count));
      parcel.put<Eigen::MatrixXd>(mine.middleRows(block.first, block.count));
      return parcel;
    };
    const auto work = [&](const RingBlock& block, Parcel& parcel, const ProgressCallback& poll) {
      if (rows() == 0) return Parcel();
      const auto points = parcel.take<Matrix<S>>();
      Rows costs = costs_against(points, parcel.take<Matrix<Index>>());
      std::visit([&](auto& cost) { cost = polling(cost, poll); }, costs);
      const Index first = targets_.shards.first(block.owner) + block.first;
      return Parcel::of(visit(costs, first, parcel.take<Eigen::MatrixXd>()));
    };
    const auto answered = [&](const RingBlock& block, Parcel& answer) {
      reply(block.first, answer.take<Eigen::MatrixXd>());
    };
    const auto at_home = [&](const ProgressCallback& poll) {
      const Index step = mpi_limits.block_points;
      for (Index first = 0; first < mine.rows() && rows() > 0; first += step) {
        const RingBlock block{comm_.rank(), first, std::min(step, mine.rows() - first)};
        Parcel parcel = pack(block);
        Parcel answer = work(block, parcel, poll);
        if (reply) answered(block, answer);
      }
    };
    RingWork trip{pack, at_home, work};
    if (reply) trip.reply = answered;
    go_round(comm_, targets_.shards, trip);
  }

  Communicator comm_;
  Points<S> sources_;
  Shards source_shards_;
  ShardedPoints<S> targets_;
  std::optional<Classes> classes_;
  ErasedCost<S> cost_;
  bool wide_ = std::is_same_v<S, double>;
  bool gathered_;
  Allowance allowance_;
};

}  // namespace pleach::detail
