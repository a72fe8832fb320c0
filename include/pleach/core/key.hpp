// Explicit, splittable randomness.
#pragma once

#include <pleach/core/types.hpp>

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>

namespace pleach {
namespace detail {

/// 2^64 divided by the golden ratio: the step between a stream's counters.
inline constexpr std::uint64_t golden_gamma = 0x9e3779b97f4a7c15U;

/// The bijective mixer of SplitMix64 (Steele, Lea and Flood, 2014).
PLEACH_HOST_DEVICE constexpr std::uint64_t mix(std::uint64_t z) {
  z = (z ^ (z >> 30U)) * 0xbf58476d1ce4e5b9U;
  z = (z ^ (z >> 27U)) * 0x94d049bb133111ebU;
  return z ^ (z >> 31U);
}

}  // namespace detail

template <class T>
struct TreeTraits;

/// The name of a stream of random numbers. The same key always gives the same draws, so derive a
/// new one for each use, with `split` or `fold_in`. It is not for cryptography.
class Key {
 public:
  /// The same as `Key{0}`.
  constexpr Key() = default;

  /// From a seed. Any will do: the draws of neighbouring seeds are unrelated.
  template <std::integral Seed>
  PLEACH_HOST_DEVICE constexpr explicit Key(Seed seed) : seed_(static_cast<std::uint64_t>(seed)) {}

  /// The whole state: `Key{key.seed()} == key`.
  [[nodiscard]] PLEACH_HOST_DEVICE constexpr std::uint64_t seed() const { return seed_; }

  /// The i-th of this key's independent subkeys.
  template <std::integral I>
  [[nodiscard]] PLEACH_HOST_DEVICE constexpr Key fold_in(I i) const {
    // Complementing the seed keeps the subkeys apart from the key's own draws.
    return Key{detail::mix(detail::mix(~seed_) ^
                           ((static_cast<std::uint64_t>(i) + 1) * detail::golden_gamma))};
  }

  /// The first N subkeys: `auto [a, b] = key.split();`.
  template <std::size_t N = 2>
  [[nodiscard]] constexpr std::array<Key, N> split() const {
    std::array<Key, N> keys;
    for (std::size_t i = 0; i < N; ++i) keys[i] = fold_in(i);
    return keys;
  }

  /// Equal keys give equal draws.
  friend constexpr bool operator==(Key, Key) = default;

 private:
  friend struct TreeTraits<Key>;

  std::uint64_t seed_ = 0;
};

}  // namespace pleach
