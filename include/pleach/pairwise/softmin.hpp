// Reductions of a cost's strips: soft-mins along either axis, and the survey of its entries.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>
#include <pleach/pairwise/rows.hpp>
#include <pleach/pairwise/strips.hpp>

#include <algorithm>
#include <cmath>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace pleach::detail {

/// A row of exp((h[j] - C(i, j) - peak) / epsilon), whose largest entry is 1, with running sums.
template <class S>
class SoftmaxRow {
 public:
  /// `h` comes from `padded_offsets`, and must outlive the row.
  SoftmaxRow(const Vector<S>& h, double epsilon)
      : h_(h), epsilon_(epsilon), ends_(to_size(h.size() / tile_size)) {}

  /// Writes the row for these costs to `out`, which may be `cost`. With no partner it is all zero.
  void compute(const S* cost, S* out) {
    entries_ = out;
    peak_ = row_peak(cost, h_.data(), h_.size());
    if (!has_partner(peak_)) peak_ = 0;
    gibbs_row(cost, h_.data(), peak_, static_cast<S>(1 / epsilon_), h_.size(), out);
    block_sums(out, h_.size(), ends_.data());
    for (std::size_t b = 1; b < ends_.size(); ++b) ends_[b] += ends_[b - 1];
  }

  [[nodiscard]] double sum() const { return ends_.back(); }

  [[nodiscard]] double softmin() const {
    return sum() > 0 ? -(peak_ + (epsilon_ * std::log(sum()))) : forbidden<double>;
  }

  /// The column at this share, in [0, 1), of the row's sum. It never has a zero entry.
  [[nodiscard]] Index quantile(double share) const {
    const double target = std::min(share * sum(), std::nextafter(sum(), 0.0));
    const Index block = std::upper_bound(ends_.begin(), ends_.end(), target) - ends_.begin();
    double reached = block == 0 ? 0 : ends_[to_size(block - 1)];
    Index last = block * tile_size;
    for (Index j = block * tile_size; j < (block + 1) * tile_size; ++j) {
      reached += entries_[j];
      if (reached > target) return j;
      if (entries_[j] > 0) last = j;
    }
    return last;
  }

 private:
  const Vector<S>& h_;
  double epsilon_;
  std::vector<double> ends_;  // The sum up to the end of each block.
  const S* entries_ = nullptr;
  S peak_ = 0;
};

/// -epsilon log sum_j exp((h[j] - C(i, j)) / epsilon), or `forbidden` for a row with no partner.
template <class S>
Eigen::VectorXd softmin_rows(const CostRows<S>& cost, const Eigen::VectorXd& h, double epsilon) {
  const Vector<S> offsets = padded_offsets<S>(h, cost.width());
  Eigen::VectorXd softmins(cost.rows());
  StripLoop<S>(cost.layout())(cost.entry_cost() + 16, [&](const Strip& strip, S* room) {
    const S* const rows = cost.read(strip, room);
    SoftmaxRow<S> row(offsets, epsilon);
    for (Index i = 0; i < strip.rows; ++i) {
      row.compute(rows + (i * cost.width()), room);
      softmins[strip.first + i] = row.softmin();
    }
  });
  return softmins;
}

/// Accumulators for the least entry of each column.
template <class S>
class ColumnMinima {
 public:
  ColumnMinima(Index slots, Index width)
      : width_(width), least_(to_size((slots + 1) * width), forbidden<S>) {}

  void add(Index slot, const S* row, S offset) { lower_to(row, offset, width_, of(slot)); }
  void merge(Index slot) { lower_to(of(slot), S{0}, width_, least_.data()); }

  /// The first `count`, with `forbidden` for a column that has no partner.
  [[nodiscard]] Eigen::VectorXd result(Index count) const {
    Eigen::VectorXd least(count);
    for (Index j = 0; j < count; ++j) {
      least[j] = has_partner(-least_[to_size(j)]) ? least_[to_size(j)] : forbidden<double>;
    }
    return least;
  }

 private:
  [[nodiscard]] S* of(Index slot) { return least_.data() + ((slot + 1) * width_); }

  Index width_;
  std::vector<S> least_;
};

/// min_i (C(i, j) - h[i]) for each column, or `forbidden` for one with no partner.
template <class S>
Eigen::VectorXd least_of_cols(const CostRows<S>& cost, const Eigen::VectorXd& h) {
  const Vector<S> offsets = padded_offsets<S>(h, cost.rows());
  StripLoop<S> loop(cost.layout(), sizeof(S));
  ColumnMinima<S> minima(loop.slots(), cost.width());
  const auto visit = [&](const Strip& strip, S* room) {
    const S* row = cost.read(strip, room);
    for (Index i = strip.first; i < strip.first + strip.rows; ++i, row += cost.width()) {
      if (has_partner(offsets[i])) minima.add(strip.slot, row, -offsets[i]);
    }
  };
  loop(cost.entry_cost() + 2, visit, [&](Index slot) { minima.merge(slot); });
  return minima.result(cost.cols());
}

/// The soft-min of each column. One pass finds each column's largest term, and a second sums the
/// terms.
template <class S>
Eigen::VectorXd softmin_cols(const CostRows<S>& cost, const Eigen::VectorXd& h, double epsilon) {
  const Index width = cost.width();
  const Vector<S> offsets = padded_offsets<S>(h, cost.rows());
  Eigen::VectorXd softmins = least_of_cols(cost, h);
  std::vector<S> least(to_size(width));
  for (Index j = 0; j < cost.cols(); ++j) {
    if (has_partner(-softmins[j])) least[to_size(j)] = static_cast<S>(softmins[j]);
  }
  StripLoop<S> loop(cost.layout(), sizeof(double));
  ColumnSums<double> sums(loop.slots(), width);
  const auto visit = [&](const Strip& strip, S* room) {
    const S* row = cost.read(strip, room);
    for (Index i = strip.first; i < strip.first + strip.rows; ++i, row += width) {
      if (!has_partner(offsets[i])) continue;
      for (Index j = 0; j < width; ++j) room[j] = row[j] - offsets[i];
      gibbs_row(room, least.data(), S{0}, static_cast<S>(1 / epsilon), width, room);
      drain_into(room, 1, width, sums.of(strip.slot));
    }
  };
  loop(cost.entry_cost() + 16, visit, [&](Index slot) { sums.merge(slot); });
  for (Index j = 0; j < cost.cols(); ++j) {
    if (has_partner(-softmins[j])) softmins[j] -= epsilon * std::log(sums.total()[j]);
  }
  return softmins;
}

/// What one pass over a cost tells, under the weights a of its rows and b of its columns.
struct CostSurvey {
  CostMoments moments;  ///< Of the pairs of points with weight. A cost out of range spoils them.
  /// Each row's least cost to a column with weight, or `forbidden` if there is none.
  Eigen::VectorXd row_least;
  /// Each column's least cost, less its row's, from a row with weight; or `forbidden`.
  Eigen::VectorXd col_least;

  /// The rows' offsets under which `col_least` is the limit of the columns' soft-mins.
  [[nodiscard]] Eigen::VectorXd row_offsets(const Eigen::VectorXd& a) const {
    Eigen::VectorXd offsets = row_least;
    for (Index i = 0; i < a.size(); ++i) {
      if (a[i] == 0 || !has_partner(-offsets[i])) offsets[i] = -forbidden<double>;
    }
    return offsets;
  }
};

/// The size below which a cost's square, and sums of those, fit in S.
template <class S>
inline constexpr double largest_cost = std::is_same_v<S, float> ? 1e15 : 1e150;

template <class S>
bool is_workable(const CostMoments& moments) {
  return is_finite(moments.mean) && moments.largest < largest_cost<S>;
}

/// Fails if the cost of the pair (i, j) is NaN, or too large to work with.
template <class S>
void check_cost_entry(std::string_view operation, Index i, Index j, const S& entry) {
  const double cost = entry;
  require(!is_nan(cost), "{}: the cost is NaN at row {}, column {}", operation, i, j);
  require(is_finite(cost) && (entry == forbidden<S> || std::abs(cost) < largest_cost<S>),
          "{}: the cost at row {}, column {} is {}, too large to work with", operation, i, j, cost);
}

/// In double, a cost that is out of range is an error.
template <class S>
CostSurvey survey_of(std::string_view operation, const CostRows<S>& cost, const Eigen::VectorXd& a,
                     const Eigen::VectorXd& b) {
  const Index width = cost.width();
  Vector<S> present(width);
  for (Index j = 0; j < width; ++j) present[j] = j < b.size() && b[j] > 0 ? 0 : -forbidden<S>;
  const bool all_present = std::find(b.begin(), b.end(), 0.0) == b.end();
  const auto moments_of_present = [&](const S* row, S* spare) {
    std::copy_n(row, width, spare);
    keep_label(S{0}, present.data(), width, spare);
    return row_moments(spare, width);
  };

  CostSurvey result{{}, Eigen::VectorXd(cost.rows()), {}};
  StripLoop<S> loop(cost.layout(), sizeof(S));
  std::vector<CostMoments> moments(to_size(loop.slots()));
  ColumnMinima<S> minima(loop.slots(), width);
  const auto visit = [&](const Strip& strip, S* room) {
    const S* row = cost.read(strip, room);
    CostMoments sum;
    for (Index i = strip.first; i < strip.first + strip.rows; ++i, row += width) {
      const CostMoments own = row_moments(row, width);
      if (!is_workable<S>(own)) {
        for (Index j = 0; std::is_same_v<S, double> && j < cost.cols(); ++j) {
          check_cost_entry(operation, i, j, row[j]);
        }
        sum.merge({1, 0, 0, largest_cost<S>});
      } else if (a[i] > 0) {
        sum.merge(all_present ? own : moments_of_present(row, room + (strip.rows * width)));
      }
      const S peak = row_peak(row, present.data(), width);
      result.row_least[i] = has_partner(peak) ? -peak : forbidden<double>;
      if (a[i] > 0 && has_partner(peak)) minima.add(strip.slot, row, peak);
    }
    moments[to_size(strip.slot)].merge(sum);
  };
  loop(cost.entry_cost() + 8, visit, [&](Index slot) {
    result.moments.merge(std::exchange(moments[to_size(slot)], {}));
    minima.merge(slot);
  });
  result.col_least = minima.result(cost.cols());
  return result;
}

}  // namespace pleach::detail
