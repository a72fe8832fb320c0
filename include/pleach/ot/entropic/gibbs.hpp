// Both half-steps of Sinkhorn in one pass over a Gibbs kernel, with no exponential per entry.
//
// At some earlier offsets h0 the kernel K(i, j) = exp((h0[j] - C(i, j) - peak[i]) / epsilon) was
// built, with each row's largest entry 1. For offsets h near h0, let v = exp((h - h0) / epsilon).
// A row's soft-min then comes from (K v)[i], and at once, while the row is in the cache, its new
// offset gives a factor u[i] with which it joins the column sums K' u. When h has drifted too far
// it is absorbed: it becomes h0, and K is built again.
//
// Rows of K that the budget cannot hold are built in every pass, to the same bits. So there is one
// path for a kernel that is stored, streamed or partly each.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/ot/entropic/geometry.hpp>
#include <pleach/pairwise/rows.hpp>
#include <pleach/pairwise/strips.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

namespace pleach::detail {

/// The exponents of a pass in the scalar S. v lies within +-drift, and u within
/// [lift - depth, lift + headroom] or is zero. So no product is subnormal, and what the zeros in K
/// and u leave out is below S's precision.
template <class S>
struct GibbsRange {
  static constexpr double depth = gibbs_depth<S>;
  static constexpr double drift = std::is_same_v<S, float> ? 15 : 60;
  static constexpr double lift = std::is_same_v<S, float> ? 54 : 0;
  static constexpr double headroom = 8;
  static constexpr double no_mass = -2000;

  /// Brings some log u into range, for sums that are kept in units of exp(level - lift).
  static void bring_to_level(std::span<double> z, double level) {
    for (double& e : z) e = e > std::max(level - depth, no_mass) ? e - level + lift : no_mass;
  }

  /// The columns' soft-mins, from their sums over `rows` rows whose largest log u was `top`, under
  /// the offsets `absorbed + shift`. Each sum is raised by the most that the zeros in K and u can
  /// have left out. A starved column then takes a long step towards its soft-min, never one past
  /// it.
  static Eigen::VectorXd column_softmins(std::span<const double> sums, Index rows, double top,
                                         const S* absorbed, double shift, double epsilon) {
    const double floor = std::max(static_cast<double>(rows) * std::exp(top - depth),
                                  std::numeric_limits<double>::min());
    Eigen::VectorXd softmins(std::ssize(sums));
    for (Index j = 0; j < softmins.size(); ++j) softmins[j] = sums[to_size(j)] + floor;
    log_in_place(softmins.data(), softmins.size());
    for (Index j = 0; j < softmins.size(); ++j)
      softmins[j] = absorbed[j] + shift - (epsilon * softmins[j]);
    return softmins;
  }
};

template <class S>
class GibbsKernel {
 public:
  /// Shares the allowance between K, which every iteration reads, and the cost, which is read a few
  /// times. A cheap cost is not kept at all, and a dear one comes first.
  GibbsKernel(CostRows<S> cost, const Allowance& allowance) : cost_(std::move(cost)) {
    cost_.set_scratch(allowance.scratch);
    const StripLayout layout = cost_.layout();
    const double budget = std::min(allowance.matrices, allowance.scratch - make_loop().bytes());
    if (!cost_.is_cheap()) {
      const double reserved =
          cost_.entry_cost() < 100 ? bytes_of<S>(layout.rows, layout.width()) : 0;
      cost_.keep(layout.rows_within<S>(budget - reserved));
    }
    stored_rows_ = layout.rows_within<S>(budget - cost_.kept_bytes());
  }

  [[nodiscard]] const CostRows<S>& cost() const { return cost_; }

  /// Frees K and the accumulators for another kind of pass. The next iteration makes them again.
  void release() { work_.reset(); }

  Eigen::VectorXd half_steps(const Eigen::VectorXd& h, double epsilon, const Respond& respond) {
    const bool fresh = !work_;
    if (fresh) work_ = std::make_unique<Work>(make_loop(), cost_, stored_rows_);
    const bool stale = fresh || epsilon != epsilon_ || !set_scaling(h);
    if (stale) {
      epsilon_ = epsilon;
      work_->absorbed = padded_offsets<S>(h, cost_.width());
      set_scaling(h);
    }
    std::fill_n(work_->sums.total(), cost_.width(), 0.0);
    const auto visit = [&](const Strip& strip, S* room) {
      const bool stored = strip.first < stored_rows_;
      S* const kernel = stored ? work_->stored.get() + (strip.first * cost_.width()) : room;
      const S* const cost = stale || !stored ? cost_.read(strip, kernel) : nullptr;
      step_strip(strip, cost, stale, kernel, respond);
    };
    double top = no_mass;
    work_->loop(stale || stored_rows_ < cost_.rows() ? 16 : 2, visit, [&](Index slot) {
      work_->sums.merge(slot);
      top = std::max(top, std::exchange(work_->levels[to_size(slot)].top, no_mass));
    });
    return Range::column_softmins({work_->sums.total(), to_size(cost_.cols())}, cost_.rows(), top,
                                  work_->absorbed.data(), shift_, epsilon_);
  }

 private:
  using Range = GibbsRange<S>;
  static constexpr double no_mass = Range::no_mass;

  /// Of a chunk.
  struct Levels {
    double top = no_mass;   // The largest log u.
    double part = no_mass;  // The sums in `part` are in units of exp(this - lift).
  };

  /// What the iterations need besides the cost.
  struct Work {
    StripLoop<S> loop;
    std::shared_ptr<S> stored;
    std::shared_ptr<S> vectors;  // v, then each slot's column sums over its present panel.
    ColumnSums<double> sums;
    std::vector<Levels> levels;
    Vector<S> peaks;
    Vector<S> absorbed{};  // h0

    Work(StripLoop<S> strips, const CostRows<S>& cost, Index stored_rows)
        : loop(std::move(strips)),
          stored(allocate_aligned<S>(stored_rows * cost.width())),
          vectors(allocate_aligned<S>((loop.slots() + 1) * cost.width())),
          sums(loop.slots(), cost.width()),
          levels(to_size(loop.slots())),
          peaks(cost.rows()) {
      std::fill_n(vectors.get(), (loop.slots() + 1) * cost.width(), S{0});
    }
  };

  [[nodiscard]] StripLoop<S> make_loop() const {
    return StripLoop<S>(cost_.layout(), sizeof(S) + sizeof(double));
  }
  [[nodiscard]] S* v() const { return work_->vectors.get(); }
  [[nodiscard]] S* part(Index slot) const { return v() + ((slot + 1) * cost_.width()); }

  /// Sets v = exp((h - h0 - shift) / epsilon), and returns whether that is within range.
  bool set_scaling(const Eigen::VectorXd& h) {
    double* const exponents = work_->sums.total();
    double low = forbidden<double>;
    double high = -forbidden<double>;
    for (Index j = 0; j < h.size(); ++j) {
      exponents[j] = h[j] - work_->absorbed[j];
      // Branches, because they are seldom taken, and a running minimum would wait on itself.
      if ((exponents[j] < low || exponents[j] > high) && has_partner(h[j])) [[unlikely]] {
        low = std::min(low, exponents[j]);
        high = std::max(high, exponents[j]);
      }
    }
    shift_ = (low + high) / 2;
    const double reach = Range::drift * epsilon_;
    map_in_place(exponents, h.size(),
                 [reach, shift = shift_, sharpness = 1 / epsilon_]<class P>(const P& x) {
                   return exp(min(max(x - shift, P(-reach)), P(reach)) * sharpness);
                 });
    for (Index j = 0; j < h.size(); ++j) v()[j] = static_cast<S>(exponents[j]);
    return high - low <= 2 * reach;
  }

  /// Builds the strip's kernel from `cost`, unless that is null, and takes both half-steps on it.
  void step_strip(const Strip& strip, const S* cost, bool stale, S* kernel,
                  const Respond& respond) {
    const Index width = cost_.width();
    Levels& levels = work_->levels[to_size(strip.slot)];
    // The column sums of a panel's rows gather in S, and those of the panels in double.
    double& level = levels.part;
    const auto drain = [&] {
      if (level == no_mass) return;
      drain_into(part(strip.slot), std::exp(level - Range::lift), width,
                 work_->sums.of(strip.slot));
      level = no_mass;
    };
    const Index group = cost_.layout().template cached_rows<S>();
    for (Index first = 0; first < strip.rows; first += group) {
      const Index count = std::min(group, strip.rows - first);
      S* const rows = kernel + (first * width);
      if (cost != nullptr) build(strip.first + first, count, cost + (first * width), stale, rows);

      std::array<double, tile_size> z;  // NOLINT(*-member-init)
      const double highest = update_rows(strip.first + first, count, rows, respond, z.data());
      if (highest > level + Range::headroom) {
        drain();
        level = highest;
      }
      levels.top = std::max(levels.top, highest);
      Range::bring_to_level({z.data(), to_size(count)}, level);
      exp_in_place(z.data(), count);
      std::array<S, tile_size> u;  // NOLINT(*-member-init)
      std::transform(z.data(), z.data() + count, u.data(), [](double e) { return S(e); });
      add_rows(rows, count, width, u.data(), part(strip.slot));
    }
    const Index end = strip.first + strip.rows;
    if (end % tile_size == 0 || end == cost_.rows()) drain();
  }

  void build(Index first, Index count, const S* cost, bool stale, S* kernel) {
    const Index width = cost_.width();
    for (Index i = 0; i < count; ++i) {
      S& peak = work_->peaks[first + i];
      if (stale) peak = row_peak(cost + (i * width), work_->absorbed.data(), width);
      gibbs_row(cost + (i * width), work_->absorbed.data(), peak, static_cast<S>(1 / epsilon_),
                width, kernel + (i * width));
    }
  }

  /// The half-step of some rows. Sets z = log u, and returns its largest entry.
  double update_rows(Index first, Index count, const S* rows, const Respond& respond, double* z) {
    dot_rows(rows, count, cost_.width(), v(), z);
    log_in_place(z, count);
    for (Index i = 0; i < count; ++i) {
      const S peak = work_->peaks[first + i];
      z[i] = has_partner(peak) ? -(peak + shift_ + (epsilon_ * z[i])) : forbidden<double>;
    }
    respond(first, {z, to_size(count)});
    const double sharpness = 1 / epsilon_;
    double highest = no_mass;
    for (Index i = 0; i < count; ++i) {
      const double offset = z[i] + work_->peaks[first + i] + shift_;
      z[i] = has_partner(z[i]) ? std::clamp(offset * sharpness, no_mass, 600.0) : no_mass;
      highest = std::max(highest, z[i]);
    }
    return highest;
  }

  CostRows<S> cost_;
  Index stored_rows_ = 0;
  std::unique_ptr<Work> work_;
  double epsilon_ = 0;
  double shift_ = 0;
};

}  // namespace pleach::detail
