// This rank's rows of a solved plan, a block of targets at a time, and draws from the whole plan.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/mpi/communicator.hpp>
#include <pleach/mpi/parcel.hpp>
#include <pleach/mpi/problem.hpp>
#include <pleach/mpi/ring.hpp>
#include <pleach/mpi/sharded_cost.hpp>
#include <pleach/ot/entropic/geometry.hpp>
#include <pleach/ot/entropic/sampling.hpp>
#include <pleach/pairwise/softmax_rows.hpp>
#include <pleach/pairwise/softmin.hpp>

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

namespace pleach::detail {

/// `count` things shared out in proportion to `like`.
inline Shards in_proportion(Index count, const Shards& like) {
  const Index n = like.total();
  Shards shards;
  Index before = 0;
  Index given = 0;
  for (const Index size : like.counts) {
    before += size;
    // count * before / n, in parts that cannot overflow.
    const double rest =
        static_cast<double>(count % n) * static_cast<double>(before) / static_cast<double>(n);
    const Index end = before == n ? count : (count / n * before) + static_cast<Index>(rest);
    shards.counts.push_back(end - std::exchange(given, end));
  }
  return shards;
}

/// One block of a plan's columns.
struct PlanBlock {
  Index first = 0;         ///< The number of its first target.
  Eigen::MatrixXd values;  ///< Its targets' rows of the values given to `pass`.
  Eigen::VectorXd share;   ///< The share of each row's mass that lies in this block.
};

/// The PlanGeometry of a sharded plan.
template <class S>
class ShardedPlanRows : public ManyProcesses {
 public:
  ShardedPlanRows(ShardedCost<S> cost, TransportSolution solution)
      : ManyProcesses(cost.comm()), cost_(std::move(cost)), solution_(std::move(solution)) {
    if (!cost_.gathered()) measure_rows();
  }

  [[nodiscard]] const ShardedCost<S>& cost() const { return cost_; }
  [[nodiscard]] const TransportSolution& solution() const { return solution_; }

  /// As `ShardedCost::pass`, with `visit(rows, block)` for the SoftmaxRows of each block alone.
  template <class Visit>
  void pass(const Eigen::MatrixXd& values, const Visit& visit,
            const typename ShardedCost<S>::Reply& reply = {}) const {
    Eigen::MatrixXd mine(values.rows(), values.cols() + 1);
    mine.leftCols(values.cols()) = values;
    mine.col(values.cols()) = solution_.col_offsets;
    const auto on_block = [&](const auto& cost, Index first, const Eigen::MatrixXd& theirs) {
      const Eigen::VectorXd offsets = theirs.col(values.cols());
      const PlanBlock block{first, theirs.leftCols(values.cols()), shares(cost, offsets)};
      const Eigen::VectorXd mass = solution_.row_mass.cwiseProduct(block.share);
      return visit(SoftmaxRows(cost, offsets, solution_.epsilon, mass), block);
    };
    cost_.pass(mine, on_block, reply);
  }

  /// The sum of `term(rows)` over all blocks and ranks.
  template <class Term>
  [[nodiscard]] double sum(const Term& term) const {
    double total = 0;
    pass(cost_.no_values(),
         [&](const auto& rows, const PlanBlock& /*block*/) { total += term(rows); });
    return cost_.comm().reduced(total);
  }

  /// <P, C>, in the geometry's units.
  [[nodiscard]] double transport_cost() const {
    if (!cost_.gathered()) return cost_.comm().reduced(own_cost_);
    return sum([](const auto& part) { return part.transport_cost(); });
  }

  /// Each rank gets a share of the pairs in proportion to the rows that it had to draw from.
  [[nodiscard]] Pairs complete(const Draws& own) const {
    const Shards owners = in_proportion(own.count, {cost_.comm().gather(own.candidates)});
    const Indices cols = draw_cols(own.rows, own.shares);
    const std::vector<Index>& numbers = own.places;
    const Communicator& comm = cost_.comm();
    const Index first_row = cost_.sources().first(comm.rank());
    const auto send = [&](int to) {
      const Index first = owners.first(to);
      const auto place = [&](Index k) {
        return std::lower_bound(numbers.begin(), numbers.end(), k) - numbers.begin();
      };
      Matrix<Index> draws(3, place(first + owners.counts[to_size(to)]) - place(first));
      for (Index c = 0, k = place(first); c < draws.cols(); ++c, ++k) {
        draws(0, c) = numbers[to_size(k)] - first;
        draws(1, c) = first_row + own.rows[k];
        draws(2, c) = cols[k];
      }
      return Parcel::of(draws);
    };
    const Index count = owners.counts[to_size(comm.rank())];
    Pairs pairs{Indices(count), Indices(count)};
    exchange_parcels(comm, send, [&](int /*from*/, Parcel& parcel) {
      const auto draws = parcel.take<Matrix<Index>>();
      for (Index c = 0; c < draws.cols(); ++c) {
        pairs.rows[draws(0, c)] = draws(1, c);
        pairs.cols[draws(0, c)] = draws(2, c);
      }
    });
    return pairs;
  }

 private:
  /// Finds each whole row's soft-min and its mean cost, in one pass round the ring.
  void measure_rows() {
    softmins_ = Eigen::VectorXd::Constant(cost_.rows(), forbidden<double>);
    Eigen::VectorXd means = Eigen::VectorXd::Zero(cost_.rows());
    cost_.pass(solution_.col_offsets, [&](const auto& cost, Index, const Eigen::MatrixXd& h) {
      this->add_block(cost, h, means);
    });
    own_cost_ = means.dot(solution_.row_mass);
  }

  /// Updates `softmins_` and the rows' mean costs with a block whose offsets are h.
  template <class W>
  void add_block(const CostRows<W>& cost, const Eigen::VectorXd& h, Eigen::VectorXd& means) {
    const double epsilon = solution_.epsilon;
    const Vector<W> offsets = padded_offsets<W>(h, cost.width());
    StripLoop<W>(cost.layout())(cost.entry_cost() + 16, [&](const Strip& strip, W* room) {
      const W* costs = cost.read(strip, room);
      W* const entries = room + (strip.rows * cost.width());
      SoftmaxRow<W> row(offsets, epsilon);
      for (Index i = strip.first; i < strip.first + strip.rows; ++i, costs += cost.width()) {
        row.compute(costs, entries);
        if (row.sum() == 0) continue;
        double dot = 0;
        dot_rows(entries, 1, cost.width(), costs, &dot);
        const double gap = std::clamp(row.softmin() - softmins_[i], -300 * epsilon, 300 * epsilon);
        const double odds = std::exp(gap / epsilon);  // Of the earlier blocks against this one.
        const double share = has_partner(-softmins_[i]) ? 1 / (1 + odds) : 1;
        means[i] = (share * dot / row.sum()) + (share * odds * means[i]);
        softmins_[i] = softmin_of(softmins_[i], row.softmin(), epsilon);
      }
    });
  }

  template <class W>
  [[nodiscard]] Eigen::VectorXd shares(const CostRows<W>& cost, const Eigen::VectorXd& h) const {
    if (cost_.gathered()) return Eigen::VectorXd::Ones(cost.rows());
    Eigen::VectorXd share = softmin_rows(cost, h, solution_.epsilon);
    for (Index i = 0; i < share.size(); ++i) {
      const double gap = share[i] - softmins_[i];
      const bool some = has_partner(-share[i]) && gap < 300 * solution_.epsilon;
      share[i] = some ? std::exp(-gap / solution_.epsilon) : 0;
    }
    return share;
  }

  /// The column at each quantile in `left`. Blocks subtract their shares from a quantile until it
  /// falls within one. If rounding leaves some over, the last block with a share is taken.
  [[nodiscard]] Indices draw_cols(const Indices& rows, std::vector<double> left) const {
    Indices cols(rows.size());
    pass(cost_.no_values(), [&](const auto& plan, const PlanBlock& block) {
      const auto draw = [&](Index i, std::span<const Index> draws, const auto* cost, auto* spare,
                            auto& softmax) {
        const double share = block.share[i];
        if (share == 0) return;
        softmax.compute(cost, spare);
        for (const Index k : draws) {
          double& quantile = left[to_size(k)];
          if (quantile < 0) continue;
          cols[k] = block.first + softmax.quantile(std::min(quantile / share, 1.0));
          quantile -= share;
        }
      };
      plan.for_each_listed_row(rows, draw);
    });
    return cols;
  }

  ShardedCost<S> cost_;
  TransportSolution solution_;
  Eigen::VectorXd softmins_;  // Of each whole row. Unused if the targets are gathered.
  double own_cost_ = 0;       // <P, C> over this rank's rows. Likewise.
};

}  // namespace pleach::detail
