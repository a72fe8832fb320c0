// One Sinkhorn iteration with one exponential per entry, where no rank can hold all the targets.
// Each rank keeps its own targets, and all take the same slab of sources at a time.
//
// A rank builds K(i, j) = exp((h[j] - C(i, j) - peak[i]) / epsilon) for a slab of sources and its
// own targets, and sums the rows. The slab waits in the cache while the ranks join those sums, and
// is then added to the column sums, each row by the factor u[i] of its new offset.
#pragma once

#include <pleach/core/parallel.hpp>
#include <pleach/core/types.hpp>
#include <pleach/mpi/communicator.hpp>
#include <pleach/mpi/ring.hpp>
#include <pleach/mpi/sharded_cost.hpp>
#include <pleach/ot/entropic/geometry.hpp>
#include <pleach/ot/entropic/gibbs.hpp>
#include <pleach/pairwise/memory.hpp>
#include <pleach/pairwise/rows.hpp>
#include <pleach/pairwise/strips.hpp>

#include <mpi.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <span>
#include <variant>
#include <vector>

namespace pleach::detail {

/// A slab is a run of units. Sums depend on the units alone, and so not on the threads.
struct SlabShape {
  Index unit;  ///< Rows; a divisor of `tile_size`.
  Index units;

  [[nodiscard]] Index rows() const { return unit * units; }
};

template <class W>
class SlabKernel {
 public:
  /// `h` has the offsets of this rank's targets, of which there must be some.
  SlabKernel(const Eigen::VectorXd& h, double epsilon, SlabShape shape)
      : shape_(shape),
        epsilon_(epsilon),
        cols_(h.size()),
        width_(round_up(cols_, tile_size)),
        rounded_(padded_offsets<W>(h, width_)),
        v_(Vector<W>::Zero(width_)),
        part_(Vector<W>::Zero(width_)),
        sums_(Eigen::VectorXd::Zero(width_)),
        kernel_(allocate_aligned<W>(shape.rows() * width_)),
        peaks_(shape.rows()) {
    const double reach = Range::drift * epsilon;
    for (Index j = 0; j < cols_; ++j) {
      v_[j] = static_cast<W>(std::clamp(h[j] - rounded_[j], -reach, reach) / epsilon);
    }
    exp_in_place(v_.data(), cols_);
  }

  /// Builds the slab of the rows from `first` on, and gives their soft-mins over these targets.
  void build(const CostRows<W>& cost, Index first, std::span<double> softmins) {
    const Index count = std::ssize(softmins);
    const Index height = std::min(shape_.unit, cost.layout().strip_rows);
    const bool threaded = worth_threads((cost.entry_cost() + 16) * entry_count(count, cols_));
    parallel_for(ceil_div(count, height), threaded, [&](Index strip) {
      const Index top = strip * height;
      const Index rows = std::min(height, count - top);
      const W* entries = cost.read({0, first + top, rows}, row(top));
      for (Index i = top; i < top + rows; ++i, entries += width_) {
        peaks_[i] = row_peak(entries, rounded_.data(), width_);
        gibbs_row(entries, rounded_.data(), peaks_[i], static_cast<W>(1 / epsilon_), width_,
                  row(i));
      }
      dot_rows(row(top), rows, width_, v_.data(), softmins.data() + top);
    });
    log_in_place(softmins.data(), count);
    for (Index i = 0; double& value : softmins) {
      const W peak = peaks_[i++];
      value = has_partner(peak) ? -(peak + (epsilon_ * value)) : forbidden<double>;
    }
  }

  /// Adds the slab to the column sums, under its rows' offsets.
  void add(std::span<const double> offsets) {
    const Index count = std::ssize(offsets);
    Eigen::VectorXd z(count);  // log u
    for (Index i = 0; const double offset : offsets) {
      const bool counts = has_partner(offset) && has_partner(peaks_[i]);
      z[i] = counts ? std::clamp((offset + peaks_[i]) / epsilon_, no_mass, 600.0) : no_mass;
      ++i;
    }
    std::vector<std::optional<double>> drains;  // The scale of a drain before each unit, if any.
    for (Index top = 0; top < count; top += shape_.unit) {
      drains.push_back(level_off({z.data() + top, to_size(std::min(shape_.unit, count - top))}));
    }
    exp_in_place(z.data(), count);
    const Vector<W> u = z.cast<W>();

    const Index run = round_up(ceil_div(width_, Index{thread_count()}), tile_size);
    const bool threaded = worth_threads(entry_count(count, cols_));
    parallel_for(ceil_div(width_, run), threaded, [&](Index task) {
      const Index j = task * run;
      const Index length = std::min(run, width_ - j);
      for (Index top = 0; const std::optional<double>& scale : drains) {
        if (scale) drain_into(&part_[j], *scale, length, &sums_[j]);
        add_rows(row(top) + j, std::min(shape_.unit, count - top), width_, length, &u[top],
                 &part_[j]);
        top += shape_.unit;
      }
    });
  }

  /// The columns' soft-mins, once all `rows` sources have been added.
  [[nodiscard]] Eigen::VectorXd column_softmins(Index rows) {
    drain_into(part_.data(), std::exp(level_ - Range::lift), width_, sums_.data());
    return Range::column_softmins({sums_.data(), to_size(cols_)}, rows, top_, rounded_.data(), 0,
                                  epsilon_);
  }

 private:
  using Range = GibbsRange<W>;
  static constexpr double no_mass = Range::no_mass;

  [[nodiscard]] W* row(Index i) const { return kernel_.get() + (i * width_); }

  /// Brings a unit's log u into W's range. If `part_` must be drained first, returns its scale.
  std::optional<double> level_off(std::span<double> z) {
    const double highest = *std::max_element(z.begin(), z.end());
    top_ = std::max(top_, highest);
    std::optional<double> scale;
    if (gathered_rows_ >= tile_size || highest > level_ + Range::headroom) {
      scale = std::exp(level_ - Range::lift);
      level_ = highest;
      gathered_rows_ = 0;
    }
    gathered_rows_ += std::ssize(z);
    Range::bring_to_level(z, level_);
    return scale;
  }

  SlabShape shape_;
  double epsilon_;
  Index cols_;
  Index width_;
  Vector<W> rounded_;  // h, as W holds it.
  Vector<W> v_;        // exp((h - rounded_) / epsilon).
  Vector<W> part_;     // The sums over `gathered_rows_` rows, in units of exp(level_ - lift).
  Eigen::VectorXd sums_;
  std::shared_ptr<W> kernel_;
  Vector<W> peaks_;
  Index gathered_rows_ = 0;
  double level_ = no_mass;
  double top_ = no_mass;  // The largest log u.
};

/// With slabs, a rank's work grows with its targets, and on the ring with its sources. The ring
/// takes three passes, so it is quicker only if the targets are shared out far less evenly.
template <class S>
bool slabs_pay(const ShardedCost<S>& cost) {
  return entry_count(cost.sources().total(), cost.targets().shards.largest()) <=
         3 * entry_count(cost.sources().largest(), cost.cols());
}

/// All ranks get the same shape. A slab is taller with more threads, or more ranks to wait for.
template <class W, class S>
SlabShape slab_shape(const ShardedCost<S>& cost) {
  const StripLayout widest{.cols = cost.targets().shards.largest()};
  const Index unit = std::min(widest.tall_rows<W>(cost.targets().dim() / 2), mpi_limits.unit_rows);
  const double fit = (cost.allowance().scratch / bytes_of<W>(unit, widest.width())) - 1;
  const double wanted = std::max(thread_count(), cost.comm().size() / 2);
  const double units = cost.comm().reduced(std::clamp(fit, 1.0, wanted), MPI_MIN);
  return {unit, static_cast<Index>(units)};
}

/// Turns each rank's soft-mins of some rows into those over all ranks.
inline void join_softmins(const Communicator& comm, std::span<double> values, double epsilon) {
  std::vector<double> least(values.begin(), values.end());
  comm.reduce(least, MPI_MIN);
  for (auto low = least.begin(); double& value : values) {
    const double gap = value - *low++;
    value = gap < 40 * epsilon ? std::exp(-gap / epsilon) : 0;
  }
  comm.reduce(values);
  for (auto low = least.begin(); double& value : values) {
    value = has_partner(-*low) ? *low - (epsilon * std::log(value)) : forbidden<double>;
    ++low;
  }
}

/// `half_steps` in the scalar W. If the cost throws on one rank, all ranks throw at the end.
template <class W, class S>
Eigen::VectorXd slab_steps(const ShardedCost<S>& cost, const Eigen::VectorXd& h, double epsilon,
                           const Respond& respond) {
  const Communicator& comm = cost.comm();
  const SlabShape shape = slab_shape<W>(cost);
  std::optional<SlabKernel<W>> kernel;  // Empty on a rank with no targets.
  Attempts attempt;
  const auto with_kernel = [&](const auto& step) {
    if (kernel && !attempt.error) attempt([&] { step(*kernel); });
  };
  if (h.size() > 0) attempt([&] { kernel.emplace(h, epsilon, shape); });

  std::vector<double> values;
  cost.broadcast_sources(attempt, [&](const RingBlock& block, const auto& rows) {
    for (Index top = 0; top < block.count; top += shape.rows()) {
      values.assign(to_size(std::min(shape.rows(), block.count - top)), forbidden<double>);
      with_kernel([&](auto& slab) { slab.build(std::get<CostRows<W>>(*rows), top, values); });
      join_softmins(comm, values, epsilon);
      if (comm.rank() == block.owner) attempt([&] { respond(block.first + top, values); });
      comm.broadcast<double>(values, block.owner);
      with_kernel([&](auto& slab) { slab.add(values); });
    }
  });
  Eigen::VectorXd softmins;
  with_kernel([&](auto& slab) { softmins = slab.column_softmins(cost.sources().total()); });
  comm.agree(attempt.error);
  return softmins;
}

}  // namespace pleach::detail
