// Potentials under which each site's cell holds its weight of standard normal noise.
//
// Stochastic ascent: a site's potential falls by a step whenever it wins a draw, and all rise in
// proportion to their weights. A large step acts as a blur, under which mass moves far and quickly.
// So the step is halved whenever the counts have come into balance, until the mean of the
// potentials passes a test on fresh noise. Nothing depends on a scale that the data would have to
// share.
#pragma once

#include <pleach/core/key.hpp>
#include <pleach/core/parallel.hpp>
#include <pleach/core/random.hpp>
#include <pleach/core/types.hpp>
#include <pleach/ot/pairing/cells.hpp>
#include <pleach/pairwise/peaks.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace pleach::detail {

/// Draws of noise for a fraction of the cost of their products with the sites.
///
/// If a, b, c and d are independent standard normal points, so are the four (a +- b +- c +- d) / 2
/// with an even number of minus signs, and their negatives are standard normal too. The products
/// are linear, so any four rows of a pool of products make eight draws. Draws that share a row are
/// only weakly related, and a pool serves a number of rounds that keeps this below their own
/// scatter.
template <class W>
class RecycledNoise {
 public:
  static constexpr Index draws_per_quad = 8;

  RecycledNoise(Key key, Points<W> sites)
      : key_(key),
        sites_(std::move(sites)),
        width_(round_up(sites_.size(), tile_size)),
        height_(4 * std::clamp<Index>((Index{16} << 20) / Index{sizeof(W)} / width_, 1, 64)),
        rounds_(std::clamp<Index>(std::min(sites_.size() / 400, sites_.dim() / 16), 1, 24)),
        pool_(allocate_aligned<W>(height_ * width_)) {}

  /// Appends the cells of at least one quad and at most `most`, under twice the potentials.
  void draw(Index most, const W* doubled, std::vector<Index>& cells) {
    if (next_ == order_.size()) refill();
    const Index quads = std::min(most, (order_.size() - next_) / 4);
    const std::size_t before = cells.size();
    cells.resize(before + to_size(quads * draws_per_quad));
    const Index step = ceil_div(1 << 14, width_);
    parallel_for(
        ceil_div(quads, step), worth_threads(8 * entry_count(quads, width_)), [&](Index task) {
          for (Index q = task * step; q < std::min(quads, (task + 1) * step); ++q) {
            const auto found = cells_of_quad(order_.data() + next_ + (4 * q), doubled);
            std::copy(found.begin(), found.end(), &cells[before + to_size(q * draws_per_quad)]);
          }
        });
    next_ += 4 * quads;
  }

 private:
  void refill() {
    const auto [noise_key, order_key] = key_.fold_in(pools_++).split();
    const Points<W> noise = normal_points<W>(noise_key, height_, sites_.dim());
    cost_rows<W>(NegDotProduct{}, noise, sites_).write(height_, pool_.get());
    for (Index i = 1; i <= height_; ++i) {
      std::fill(pool_.get() + ((i - 1) * width_) + sites_.size(), pool_.get() + (i * width_), W{0});
    }
    order_.resize(rounds_ * height_);
    for (Index round = 0; round < rounds_; ++round) {
      const Indices shuffled = permutation(order_key.fold_in(round), height_);
      std::copy_n(shuffled.data(), height_, order_.data() + (round * height_));
    }
    next_ = 0;
  }

  [[nodiscard]] std::array<Index, draws_per_quad> cells_of_quad(const Index* rows,
                                                                const W* h) const {
    const auto row = [&](int k) -> const W* { return pool_.get() + (rows[k] * width_); };
    return peak_columns<draws_per_quad, W>(
        width_, [h, a = row(0), b = row(1), c = row(2), d = row(3)](const auto& load) {
          const auto g = load(h);
          const auto p = load(a) + load(b);
          const auto q = load(a) - load(b);
          const auto r = load(c) + load(d);
          const auto s = load(c) - load(d);
          return std::array{g + (p + r), g - (p + r), g + (p - r), g - (p - r),
                            g + (q + s), g - (q + s), g + (q - s), g - (q - s)};
        });
  }

  Key key_;
  Points<W> sites_;
  Index width_;
  Index height_;
  Index rounds_;
  std::shared_ptr<W> pool_;
  Indices order_;  // The pool's rows, once for each round.
  Index next_ = 0;
  Index pools_ = 0;
};

/// Where the search for the potentials stands.
struct Balance {
  Eigen::VectorXd potentials;
  double step = 0;
  double chi_squared = 0;  ///< The latest estimate.
  bool converged = false;
  Index draws = 0;
};

/// The search, in the scalar W.
template <class W, class T = Deferred<double, W>>
class Balancer {
 public:
  /// `tell()` is called from time to time.
  Balancer(Key key, const Points<W>& sites, const Vector<T>& weights, double threshold,
           Balance& state, std::function<void()> tell)
      : key_(key),
        sites_(sites),
        weights_(weights),
        threshold_(threshold),
        state_(state),
        tell_(std::move(tell)),
        noise_(key.fold_in(-1), sites) {}

  /// Goes on until it converges, has made `most` draws, or needs a step that W cannot resolve.
  void run(Index most, bool warm) {
    const double finest = 16 * std::numeric_limits<W>::epsilon() * radius();
    const double shortest = (4 * count()) + 256;
    // Chance leaves a mean of the potentials over L draws at a distance of about count / L.
    const double ample = std::max(3 * count(), 64.0) / threshold_;
    double length = shortest;
    if (warm && passes(Test::thorough)) return;
    Vector<T> g = state_.potentials;
    for (int stalls = 0; state_.draws < most && state_.step > finest;) {
      const double imbalance = ascend(g, static_cast<Index>(length));
      if (imbalance >= threshold_ / 3) {
        // Far more than chance explains is a drift, which too small a step would never finish.
        const bool drifts = imbalance > (threshold_ / 4) + (2 * count() / length);
        if (drifts && ++stalls % 2 == 0) state_.step *= 2;
        length = std::min(1.5 * length, 8 * ample);
        continue;
      }
      if (passes(length < ample ? Test::rough : Test::thorough)) return;
      g = state_.potentials;
      state_.step /= 2;
      stalls = 0;
      if (state_.chi_squared < 3 * threshold_) {
        length = std::max(length, ample);
      } else if (imbalance < threshold_ / 12) {
        length = std::max(0.7 * length, shortest);
      }
    }
    passes(Test::last);
  }

 private:
  /// A rough test only estimates. A thorough one stops when the estimate is clearly too high.
  enum class Test : std::uint8_t { rough, thorough, last };

  [[nodiscard]] double count() const { return static_cast<double>(sites_.size()); }

  /// The root of the mean square of the sites' lengths.
  [[nodiscard]] double radius() const {
    double sum = 0;
    for (Index j = 0; j < sites_.size(); ++j)
      sum += weights_[j] * point_at<T>(sites_, j).squaredNorm();
    return std::sqrt(sum);
  }

  /// Moves g through at least `length` draws, and leaves its mean in the state. Returns the
  /// chi-squared distance between the counts and the weights.
  double ascend(Vector<T>& g, Index length) {
    const Index n = sites_.size();
    // Equal counts would move a light site as far as a heavy one only if its step were larger.
    const Vector<T> steps = state_.step * (count() * weights_).cwiseMax(0.1).cwiseInverse();
    Vector<T> counts = Vector<T>::Zero(n);
    Vector<T> sum = Vector<T>::Zero(n);
    Index made = 0;
    while (made < length) {
      const std::vector<Index>& cells = draw_round(g, steps);
      const auto drawn = static_cast<double>(cells.size());
      for (const Index j : cells) {
        g[j] -= steps[j];
        ++counts[j];
      }
      g += drawn * steps.cwiseProduct(weights_);
      sum += drawn * g;
      made += std::ssize(cells);
      state_.draws += std::ssize(cells);
      tell_();
    }
    const auto total = static_cast<double>(made);
    state_.potentials = sum / total;
    double imbalance = 0;
    for (Index j = 0; j < n; ++j) {
      imbalance +=
          std::pow((counts[j] / total) - weights_[j], 2) / std::max(weights_[j], 1 / total);
    }
    return imbalance;
  }

  /// The cells of about a draw for each site, in batches. A winner's fall takes effect in the next
  /// batch, so those are kept small enough that a site seldom wins far more than its share of one.
  const std::vector<Index>& draw_round(const Vector<T>& g, const Vector<T>& steps) {
    Vector<W> doubled = padded_offsets<W>(2 * g, round_up(g.size(), tile_size));
    wins_.resize(to_size(g.size()));
    cells_.clear();
    while (std::ssize(cells_) < g.size() + 32) {
      const std::size_t before = cells_.size();
      noise_.draw(quads_, doubled.data(), cells_);
      const std::span<const Index> batch = std::span(cells_).subspan(before);
      const auto size = static_cast<double>(batch.size());
      double crowded = 0;
      for (const Index j : batch) {
        doubled[j] -= static_cast<W>(2 * steps[j]);
        if (++wins_[to_size(j)] > 1 + (size * weights_[j])) ++crowded;
      }
      for (const Index j : batch) wins_[to_size(j)] = 0;
      quads_ = crowded > size / 8 ? std::max<Index>(1, quads_ / 2)
                                  : std::min(quads_ + 1 + (quads_ / 8), 1 + (g.size() / 32));
    }
    return cells_;
  }

  /// Estimates chi-squared from fresh, independent noise: with counts c from B draws, the sum of
  /// c (c - 1) / b over B (B - 1), less 1, has no bias.
  bool passes(Test test) {
    const double enough = std::max(8 * std::sqrt(2 * count()), 256.0) / threshold_;
    const Key key = key_.fold_in(state_.draws);
    Vector<T> counts = Vector<T>::Zero(sites_.size());
    double error = 0;
    for (double made = 0; made < enough;) {
      const double most = 0x1p22 / static_cast<double>(sites_.dim() + 4);
      const Index size = round_up(static_cast<Index>(std::min(enough / 8, most)), 2 * tile_size);
      const Points<W> noise =
          normal_points<W>(key.fold_in(static_cast<Index>(made)), size, sites_.dim());
      for (const Index j : cells_of(noise, sites_, state_.potentials)) ++counts[j];
      made += static_cast<double>(size);
      const double pairs = (counts.array() * (counts.array() - 1) / weights_.array()).sum();
      state_.chi_squared = (pairs / (made * (made - 1))) - 1;
      error = std::sqrt((2 * count() / (made * made)) + (4 * threshold_ / made));
      tell_();
      const bool too_high = state_.chi_squared - (2 * error) > 0.75 * threshold_;
      if (test != Test::last && (too_high || (test == Test::rough && made >= enough / 8)))
        return false;
    }
    return state_.converged = state_.chi_squared + (2 * error) < threshold_;
  }

  Key key_;
  const Points<W>& sites_;
  const Vector<T>& weights_;
  double threshold_;
  Balance& state_;
  std::function<void()> tell_;
  RecycledNoise<W> noise_;
  Index quads_ = 1;  // In a batch.
  std::vector<Index> cells_;
  std::vector<double> wins_;  // Of each site, in the present batch.
};

}  // namespace pleach::detail
