// Points, laid out for the tile engine.
#pragma once

#include <pleach/core/finite.hpp>
#include <pleach/core/parallel.hpp>
#include <pleach/core/types.hpp>
#include <pleach/pairwise/tile.hpp>
#include <pleach/scalar/dispatch.hpp>
#include <pleach/scalar/math.hpp>

#include <Eigen/Core>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <new>
#include <string_view>
#include <type_traits>
#include <vector>

namespace pleach::detail {

/// The scalar that the engine computes in for points of type T: float stays, all else is double.
template <class T>
using EngineScalar = std::conditional_t<std::is_same_v<T, float>, float, double>;

/// Room for `count` objects, uninitialised, aligned to a cache line and freed with its last owner.
template <class T>
std::shared_ptr<T> allocate_aligned(Index count) {
  static_assert(std::is_trivially_destructible_v<T>);
  constexpr std::align_val_t line{64};
  return {static_cast<T*>(::operator new(to_size(count) * sizeof(T), line)),
          [](T* memory) { ::operator delete(memory, std::align_val_t{64}); }};
}

/// What fills a panel below the last point.
enum class Padding : std::uint8_t {
  repeat,  ///< The last point: every entry of a tile is then one that the matrix really has.
  zero,    ///< Zeros: for weights, so that padding adds nothing to a sum.
};

/// An unchanging copy of the rows of a matrix, in panels of `tile_size` rows. A panel is
/// column-major, so a pack holds one coordinate of neighbouring points. Copies share the numbers.
template <class S>
class Points {
 public:
  using Scalar = S;

  Points() = default;

  template <Dense X>
  explicit Points(const X& x, Padding padding = Padding::repeat) {
    if constexpr (std::is_same_v<typename X::Scalar, S> &&
                  (X::Flags & Eigen::DirectAccessBit) != 0) {
      *this = strided(x.derived().data(), x.rows(), x.cols(), x.derived().rowStride(),
                      x.derived().colStride(), padding);
    } else {
      *this = Points(Matrix<S>(x.derived().template cast<S>()), padding);
    }
  }

  /// The points whose coordinates are `coordinate(i, k)`.
  template <class Coordinate>
  Points(Index size, Index dim, Coordinate coordinate, Padding padding = Padding::repeat)
      : data_(allocate_aligned<S>(round_up(size, tile_size) * dim)), size_(size), dim_(dim) {
    std::vector<Bits<S>> largest(to_size(tile_count(size)));
    parallel_for(tile_count(size), worth_threads(8 * bytes_of<char>(size, dim)), [&](Index p) {
      largest[to_size(p)] = fill_panel(p * tile_size, coordinate, padding);
    });
    for (const Bits<S> bits : largest) extent_ = std::max(extent_, bits);
  }

  /// The points of `x`, or an error that names the first row that is not finite.
  template <Dense X>
  static Points checked(std::string_view operation, std::string_view name, const X& x) {
    Points points(x);
    if (!points.finite()) require_finite(operation, name, points.matrix());
    return points;
  }

  [[nodiscard]] Index size() const { return size_; }
  [[nodiscard]] Index dim() const { return dim_; }
  [[nodiscard]] bool finite() const { return extent_ < exponent_mask<S>; }

  /// The largest magnitude of any coordinate.
  [[nodiscard]] S extent() const { return std::bit_cast<S>(extent_); }

  /// Coordinate k of the panel whose first point is `first`; coordinate k + 1 follows it.
  [[nodiscard]] const S* panel(Index first, Index k = 0) const {
    return data_.get() + (first * dim_) + (k * tile_size);
  }

  S operator()(Index i, Index k) const { return panel(i - (i % tile_size), k)[i % tile_size]; }

  /// The listed points, in that order.
  [[nodiscard]] Points take(const Indices& rows) const {
    return {rows.size(), dim_, [&](Index i, Index k) { return (*this)(rows[i], k); }};
  }

  [[nodiscard]] Matrix<S> matrix() const {
    Matrix<S> x(size_, dim_);
    for (Index first = 0; first < size_; first += tile_size) {
      for (Index k = 0; k < dim_; ++k) {
        std::copy_n(panel(first, k), std::min(tile_size, size_ - first), &x(first, k));
      }
    }
    return x;
  }

 private:
  static Points strided(const S* x, Index size, Index dim, Index down, Index across, Padding pad) {
    // A stride known to be 1 lets the compiler copy whole vectors.
    if (down == 1) return {size, dim, [=](Index i, Index k) { return x[i + (k * across)]; }, pad};
    return {size, dim, [=](Index i, Index k) { return x[(i * down) + (k * across)]; }, pad};
  }

  /// Returns the bits of the panel's largest magnitude. NaN's bits are above infinity's.
  template <class Coordinate>
  Bits<S> fill_panel(Index first, const Coordinate& coordinate, Padding padding) {
    S* const begin = data_.get() + (first * dim_);
    const Index count = std::min(tile_size, size_ - first);
    for (Index k = 0; k < dim_; ++k) {
      std::array<S, tile_size> values;  // NOLINT(*-member-init)
      S* const out = values.data();
      if (count == tile_size) {
        for (Index i = 0; i < tile_size; ++i) out[i] = static_cast<S>(coordinate(first + i, k));
      } else {
        for (Index i = 0; i < count; ++i) out[i] = static_cast<S>(coordinate(first + i, k));
        std::fill(out + count, out + tile_size, padding == Padding::zero ? S{0} : out[count - 1]);
      }
      std::copy(values.begin(), values.end(), begin + (k * tile_size));
    }
    return largest_magnitude(begin, dim_ * tile_size);
  }

  static Bits<S> largest_magnitude(const S* values, Index count) {
    return with_simd<S>([=]<class P>() {
      using U = decltype(to_bits(P()));
      const auto larger = [](const U& a, const U& b) { return max(a, b); };
      U largest = 0;
      for (Index e = 0; e < count; e += P::size) {
        largest = larger(largest, U(to_bits(P::load(values + e)).lanes & U(~sign_bit<S>).lanes));
      }
      return reduce_lanes(largest, larger);
    });
  }

  std::shared_ptr<S> data_;
  Index size_ = 0;
  Index dim_ = 0;
  Bits<S> extent_ = 0;
};

}  // namespace pleach::detail
