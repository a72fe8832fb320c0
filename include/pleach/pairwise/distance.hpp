// Squared distances that keep their relative accuracy in float.
//
// The direct form, the sum of (x_k - y_k)^2, is accurate wherever the points are: nearby numbers
// subtract exactly. That is why points are never shifted or scaled in storage. At high d the dot
// form, |x|^2 + |y|^2 - 2 x . y about a common centre, needs half the instructions, but it cancels
// for pairs much closer to each other than to the centre. Those pairs are redone directly.
#pragma once

#include <pleach/core/finite.hpp>
#include <pleach/core/parallel.hpp>
#include <pleach/core/types.hpp>
#include <pleach/pairwise/fold.hpp>
#include <pleach/pairwise/points.hpp>
#include <pleach/pairwise/tile.hpp>
#include <pleach/scalar/dispatch.hpp>
#include <pleach/scalar/math.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

namespace pleach::detail {

/// The matrix of sum_k (w_k (x_ik - y_jk))^2. An entry depends on its pair alone, not on its tile,
/// and the transposed source gives the same bits.
template <class S>
class SquaredDistances {
 public:
  using Scalar = S;

  /// Entries stop here rather than overflow, with room left for a kernel's polynomial factor.
  static constexpr S ceiling = std::numeric_limits<S>::max() / 64;

  /// `weights` has one entry for all coordinates, or one for each.
  SquaredDistances(Points<S> x, Points<S> y, const std::vector<double>& weights = {1})
      : x_(std::move(x)), y_(std::move(y)), weights_(to_size(x_.dim())) {
    double norm2 = 0;
    for (std::size_t k = 0; k < weights_.size(); ++k) {
      const double weight = weights[weights.size() == 1 ? 0 : k];
      weights_[k] = static_cast<S>(std::min<double>(weight, std::numeric_limits<S>::max()));
      norm2 += weight * weight;
    }
    const double reach = static_cast<double>(x_.extent()) + static_cast<double>(y_.extent());
    may_overflow_ = std::sqrt(norm2) * reach > std::sqrt(ceiling) / 4e6;

    // One moderate weight can wait until after the sum, which then neither overflows nor vanishes.
    if (weights.size() == 1 && weights[0] > 1e-6 && weights[0] < 1e6) {
      common_factor_ = static_cast<S>(weights[0] * weights[0]);
    }
    if (x_.dim() >= dot_form_dim && std::min(rows(), cols()) >= tile_size && !may_overflow_) {
      centre_.assign(weights_.size(), 0);
      add_half_mean(x_);
      add_half_mean(y_);
      x_norms_ = centred_norms(x_);
      y_norms_ = x_.panel(0) == y_.panel(0) ? x_norms_ : centred_norms(y_);
    }
  }

  [[nodiscard]] Index rows() const { return x_.size(); }
  [[nodiscard]] Index cols() const { return y_.size(); }
  [[nodiscard]] double entry_cost() const { return static_cast<double>(x_.dim() + 4); }
  [[nodiscard]] const Points<S>& x() const { return x_; }
  [[nodiscard]] const Points<S>& y() const { return y_; }

  /// Whether some entry might have been cut off at `ceiling`.
  [[nodiscard]] bool may_overflow() const { return may_overflow_; }

  [[nodiscard]] SquaredDistances transpose() const {
    SquaredDistances transposed = *this;
    std::swap(transposed.x_, transposed.y_);
    std::swap(transposed.x_norms_, transposed.y_norms_);
    return transposed;
  }

  void fill(Tile<S>& tile) const {
    if (centre_.empty()) {
      fill_direct(tile, 0, tile_size);
    } else {
      fill_dot(tile);
    }
    if (may_overflow_) tile.map([](const auto& r2) { return min(r2, ceiling); });
  }

 private:
  /// The dimension from which the dot form repays centring each tile's points.
  static constexpr Index dot_form_dim = 32;

  /// The dot form is kept where r^2 >= this times (|x|^2 + |y|^2), so it loses at most four bits.
  static constexpr S trusted_share = S{1} / 16;

  using Run = std::array<S, coordinate_run * tile_size>;

  void fill_direct(Tile<S>& tile, Index begin, Index end) const {
    if (common_factor_ > 0) {
      const auto step = [](const auto& sum, const auto& a, const auto& b, Index /*k*/) {
        return fma(a - b, a - b, sum);
      };
      fold_coordinates(tile, x_, y_, step, common_factor_, begin, end);
    } else {
      const auto step = [w = weights_.data()](const auto& sum, const auto& a, const auto& b,
                                              Index k) {
        const auto difference = (a - b) * w[k];
        return fma(difference, difference, sum);
      };
      fold_coordinates(tile, x_, y_, step, S{1}, begin, end);
    }
  }

  void fill_dot(Tile<S>& tile) const {
    alignas(64) Run x;  // NOLINT(*-member-init)
    alignas(64) Run y;  // NOLINT(*-member-init)
    for (Index k = 0; k < x_.dim(); k += coordinate_run) {
      const Index depth = centre_run(x_, tile.row, k, x);
      centre_run(y_, tile.col, k, y);
      fold_run<wide_block>(tile, 0, tile.cols, x.data(), y.data(), k, depth, MultiplyAdd{}, S{-2});
    }
    const std::uint64_t doubtful = add_norms(tile);
    if (doubtful == 0) return;

    Tile<S> direct = tile.scratch();
    for (Index j = 0; j < tile.cols; j += wide_block) {
      if ((doubtful >> j) % (1U << wide_block) == 0) continue;
      fill_direct(direct, j, j + wide_block);
      with_simd<S>([out = tile.column(j), in = direct.column(j),
                    count = std::min(wide_block, tile.cols - j) * tile_size]<class P>() {
        for (Index e = 0; e < count; e += P::size) {
          select(P::load(out + e) < 0, P::load(in + e), P::load(out + e)).store(out + e);
        }
      });
    }
  }

  /// Turns -2 x . y into r^2, or into -1 where too much cancels. Returns a bit for each column that
  /// has such an entry.
  std::uint64_t add_norms(Tile<S>& tile) const {
    return with_simd<S>([out = tile.column(0), cols = tile.cols, x = x_norms_.data() + tile.row,
                         y = y_norms_.data() + tile.col]<class P>() {
      std::uint64_t doubtful = 0;
      for (Index j = 0; j < cols; j += wide_block) {
        P lowest = 0;
        for (Index c = j; c < j + wide_block; ++c) {
          for (Index i = 0; i < tile_size; i += P::size) {
            S* const entry = out + (c * tile_size) + i;
            const P norms = P::load(x + i) + y[c];
            const P r2 = norms + P::load(entry);
            const auto cancels = r2 < norms * trusted_share;
            select(cancels, -1, r2).store(entry);
            lowest = select(cancels, -1, lowest);
          }
        }
        if (any(lowest < 0)) doubtful |= std::uint64_t{1} << j;
      }
      return doubtful;
    });
  }

  /// Writes w (point - centre) for a run of a panel's coordinates, and returns the run's length.
  Index centre_run(const Points<S>& points, Index first, Index k, Run& run) const {
    const Index depth = std::min(coordinate_run, points.dim() - k);
    with_simd<S>([depth, in = points.panel(first, k), out = run.data(), centre = centre_.data() + k,
                  w = weights_.data() + k]<class P>() {
      for (Index c = 0; c < depth; ++c) {
        const P origin = centre[c];
        const P weight = w[c];
        PLEACH_UNROLL
        for (Index e = c * tile_size; e < (c + 1) * tile_size; e += P::size) {
          ((P::load(in + e) - origin) * weight).store(out + e);
        }
      }
    });
    return depth;
  }

  /// The centre only decides how many pairs are redone, so a sample of the points will do.
  void add_half_mean(const Points<S>& points) {
    constexpr Index samples = 32;
    for (Index s = 0; s < samples; ++s) {
      const Index i = s * points.size() / samples;
      for (Index k = 0; k < points.dim(); ++k) centre_[to_size(k)] += points(i, k) / (2 * samples);
    }
  }

  [[nodiscard]] std::vector<S> centred_norms(const Points<S>& points) const {
    std::vector<S> norms(to_size(round_up(points.size(), tile_size)));
    const bool threaded = worth_threads(4 * bytes_of<char>(points.size(), points.dim()));
    parallel_for(tile_count(points.size()), threaded, [&](Index p) {
      alignas(64) Run run;  // NOLINT(*-member-init)
      for (Index k = 0; k < points.dim(); k += coordinate_run) {
        with_simd<S>([depth = centre_run(points, p * tile_size, k, run), in = run.data(),
                      out = norms.data() + (p * tile_size)]<class P>() {
          fold_block<P, 1>(
              in, in, 0, 0, depth,
              [](const P& sum, const P& a, const P& /*b*/, Index /*k*/) { return fma(a, a, sum); },
              [&](Index i, Index /*j*/, const P& sum) { (P::load(out + i) + sum).store(out + i); });
        });
      }
    });
    return norms;
  }

  Points<S> x_;
  Points<S> y_;
  std::vector<S> weights_;
  S common_factor_ = 0;  // w^2 if the direct form may apply it last, and 0 if not.
  bool may_overflow_ = false;
  std::vector<S> centre_;  // Empty unless the dot form is used.
  std::vector<S> x_norms_;
  std::vector<S> y_norms_;
};

}  // namespace pleach::detail
