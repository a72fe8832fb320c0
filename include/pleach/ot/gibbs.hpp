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
#include <pleach/ot/geometry.hpp>
#include <pleach/ot/rows.hpp>
#include <pleach/ot/strips.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

namespace pleach::detail {

/// See `sweep` in geometry.hpp.
using Respond = std::function<void(Index, std::span<double>)>;

template <class S>
class GibbsKernel {
 public:
  /// Takes `budget` bytes at most for K.
  GibbsKernel(CostRows<S> cost, double budget)
      : cost_(std::move(cost)),
        loop_(cost_.layout()),
        stored_rows_(cost_.layout().template rows_within<S>(budget)),
        stored_(allocate_aligned<S>(stored_rows_ * cost_.width())),
        vectors_(allocate_aligned<S>((cost_.layout().chunks() + 1) * cost_.width())),
        totals_(allocate_aligned<double>(cost_.layout().chunks() * cost_.width())),
        levels_(to_size(cost_.layout().chunks())),
        peaks_(cost_.rows()) {
    std::fill_n(vectors_.get(), (cost_.layout().chunks() + 1) * cost_.width(), S{0});
  }

  [[nodiscard]] const CostRows<S>& cost() const { return cost_; }

  /// Gives up the matrices, ahead of being replaced by a kernel that needs the budget.
  void release() {
    stored_.reset();
    stored_rows_ = 0;
    cost_.keep(0);
  }

  Eigen::VectorXd sweep(const Eigen::VectorXd& h, double epsilon, const Respond& respond) {
    const bool stale = epsilon != epsilon_ || !set_scaling(h);
    if (stale) {
      epsilon_ = epsilon;
      absorbed_ = padded_offsets<S>(h, cost_.width());
      set_scaling(h);
    }
    const double entry_cost = stale || stored_rows_ < cost_.rows() ? 16 : 2;
    loop_(entry_cost, [&](const Strip& strip, S* room) {
      const bool stored = strip.first < stored_rows_;
      S* const kernel = stored ? stored_.get() + (strip.first * cost_.width()) : room;
      const S* const cost = stale || !stored ? cost_.read(strip, kernel) : nullptr;
      sweep_strip(strip, cost, stale, kernel, respond);
    });
    return column_softmins();
  }

 private:
  // Exponents. v lies within +-drift, and u within [lift - depth, lift + headroom] or is zero. So
  // no product is subnormal, and what the zeros in K and u leave out is below S's precision.
  static constexpr double depth = gibbs_depth<S>;
  static constexpr double drift = std::is_same_v<S, float> ? 15 : 60;
  static constexpr double lift = std::is_same_v<S, float> ? 54 : 0;
  static constexpr double headroom = 8;
  static constexpr double no_mass = -2000;

  /// Of a chunk.
  struct Levels {
    double top = no_mass;   // The largest log u.
    double part = no_mass;  // The sums in `part` are in units of exp(this - lift).
  };

  [[nodiscard]] S* v() const { return vectors_.get(); }
  [[nodiscard]] S* part(Index chunk) const { return v() + ((chunk + 1) * cost_.width()); }
  [[nodiscard]] double* total(Index chunk) const { return totals_.get() + (chunk * cost_.width()); }

  /// Sets v = exp((h - h0 - shift) / epsilon), and returns whether that is within range.
  bool set_scaling(const Eigen::VectorXd& h) {
    double low = forbidden<double>;
    double high = -forbidden<double>;
    for (Index j = 0; j < h.size(); ++j) {
      if (!has_partner(h[j])) continue;
      low = std::min(low, h[j] - absorbed_[j]);
      high = std::max(high, h[j] - absorbed_[j]);
    }
    shift_ = (low + high) / 2;
    const double reach = drift * epsilon_;
    const double sharpness = 1 / epsilon_;
    double* const exponents = total(0);
    for (Index j = 0; j < h.size(); ++j) {
      exponents[j] = std::clamp(h[j] - absorbed_[j] - shift_, -reach, reach) * sharpness;
    }
    exp_in_place(exponents, h.size());
    for (Index j = 0; j < h.size(); ++j) v()[j] = static_cast<S>(exponents[j]);
    return high - low <= 2 * reach;
  }

  /// Builds the strip's kernel from `cost`, unless that is null, and takes both half-steps on it.
  void sweep_strip(const Strip& strip, const S* cost, bool stale, S* kernel,
                   const Respond& respond) {
    const Index width = cost_.width();
    Levels& levels = levels_[to_size(strip.chunk)];
    if (strip.first % cost_.layout().chunk_rows() == 0) {
      std::fill_n(total(strip.chunk), width, 0.0);
      levels.top = no_mass;
    }
    // The column sums of a panel's rows gather in S, and those of the panels in double.
    double& level = levels.part;
    const auto drain = [&] {
      if (level == no_mass) return;
      drain_into(part(strip.chunk), std::exp(level - lift), width, total(strip.chunk));
      level = no_mass;
    };
    const Index group = cost_.layout().template cached_rows<S>();
    for (Index first = 0; first < strip.rows; first += group) {
      const Index count = std::min(group, strip.rows - first);
      S* const rows = kernel + (first * width);
      if (cost != nullptr) build(strip.first + first, count, cost + (first * width), stale, rows);

      std::array<double, tile_size> z;  // NOLINT(*-member-init)
      const double highest = update_rows(strip.first + first, count, rows, respond, z.data());
      if (highest > level + headroom) {
        drain();
        level = highest;
      }
      levels.top = std::max(levels.top, highest);
      for (double& e : std::span(z.data(), to_size(count))) {
        e = e > std::max(level - depth, no_mass) ? e - level + lift : no_mass;
      }
      exp_in_place(z.data(), count);
      std::array<S, tile_size> u;  // NOLINT(*-member-init)
      std::transform(z.data(), z.data() + count, u.data(), [](double e) { return S(e); });
      add_rows(rows, count, width, u.data(), part(strip.chunk));
    }
    const Index end = strip.first + strip.rows;
    if (end % tile_size == 0 || end == cost_.rows()) drain();
  }

  void build(Index first, Index count, const S* cost, bool stale, S* kernel) {
    const Index width = cost_.width();
    for (Index i = 0; i < count; ++i) {
      S& peak = peaks_[first + i];
      if (stale) peak = row_peak(cost + (i * width), absorbed_.data(), width);
      gibbs_row(cost + (i * width), absorbed_.data(), peak, static_cast<S>(1 / epsilon_), width,
                kernel + (i * width));
    }
  }

  /// The half-step of some rows. Sets z = log u, and returns its largest entry.
  double update_rows(Index first, Index count, const S* rows, const Respond& respond, double* z) {
    dot_rows(rows, count, cost_.width(), v(), z);
    log_in_place(z, count);
    for (Index i = 0; i < count; ++i) {
      const S peak = peaks_[first + i];
      z[i] = has_partner(peak) ? -(peak + shift_ + (epsilon_ * z[i])) : forbidden<double>;
    }
    respond(first, {z, to_size(count)});
    const double sharpness = 1 / epsilon_;
    double highest = no_mass;
    for (Index i = 0; i < count; ++i) {
      const double offset = z[i] + peaks_[first + i] + shift_;
      z[i] = has_partner(z[i]) ? std::clamp(offset * sharpness, no_mass, 600.0) : no_mass;
      highest = std::max(highest, z[i]);
    }
    return highest;
  }

  /// Each sum is raised by the most that the zeros in K and u can have left out. A starved column
  /// then takes a long step towards its soft-min, never one past it.
  Eigen::VectorXd column_softmins() {
    for (Index chunk = 1; chunk < cost_.layout().chunks(); ++chunk) {
      drain_into(total(chunk), 1, cost_.width(), total(0));
    }
    double top = no_mass;
    for (const Levels& levels : levels_) top = std::max(top, levels.top);
    const double floor = std::max(static_cast<double>(cost_.rows()) * std::exp(top - depth),
                                  std::numeric_limits<double>::min());
    Eigen::VectorXd softmins(cost_.cols());
    for (Index j = 0; j < softmins.size(); ++j) softmins[j] = total(0)[j] + floor;
    log_in_place(softmins.data(), softmins.size());
    for (Index j = 0; j < softmins.size(); ++j) {
      softmins[j] = absorbed_[j] + shift_ - (epsilon_ * softmins[j]);
    }
    return softmins;
  }

  CostRows<S> cost_;
  StripLoop<S> loop_;
  Index stored_rows_;
  std::shared_ptr<S> stored_;
  std::shared_ptr<S> vectors_;      // v, then each chunk's column sums over its present panel.
  std::shared_ptr<double> totals_;  // Each chunk's column sums.
  std::vector<Levels> levels_;
  Vector<S> peaks_;
  Vector<S> absorbed_;  // h0
  double epsilon_ = 0;
  double shift_ = 0;
};

}  // namespace pleach::detail
