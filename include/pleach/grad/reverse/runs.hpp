// Runs of variables in memory, to and from plain arrays of their values and slopes.
#pragma once

#include <pleach/core/finite.hpp>
#include <pleach/core/parallel.hpp>
#include <pleach/core/types.hpp>
#include <pleach/grad/reverse/tape.hpp>
#include <pleach/grad/reverse/var.hpp>
#include <pleach/scalar.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

namespace pleach::detail {

template <class S>
concept PackScalar = std::is_same_v<S, float> || std::is_same_v<S, double>;

/// Calls `task(begin, end)` on ranges that cover [0, size), for a pass that is bound by memory.
template <class Task>
void for_each_range(Index size, const Task& task) {
  constexpr Index length = 1 << 15;
  parallel_for(ceil_div(size, length), size > length,
               [&](Index r) { task(r * length, std::min(size, (r + 1) * length)); });
}

/// Whether the values of a run of scalars are finite.
template <class T>
bool finite_values(const T* x, Index size) {
  if constexpr (PackScalar<T>) {
    const Index whole = size - (size % 16);
    const bool finite = with_simd<T>([=]<class P>() {
      // Adding 1 to an exponent of all ones, and to no other, carries into the sign.
      using Words = decltype(reinterpret<Bits<T>>(P()));
      const Words exponent = exponent_mask<T>;
      const Words one = Bits<T>{1} << (std::numeric_limits<T>::digits - 1U);
      Words carries = 0;
      for (Index k = 0; k < whole; k += P::size) {
        const Words bits = reinterpret<Bits<T>>(P::load(x + k));
        carries.lanes = carries.lanes | ((bits.lanes & exponent.lanes) + one.lanes);
      }
      return all(carries < exponent + one);
    });
    return finite && std::all_of(x + whole, x + size, is_finite<T>);
  } else {
    return std::all_of(x, x + size, [](const T& v) { return is_finite(value_of(v)); });
  }
}

/// The fields of as many `Var<float>`s as a pack has lanes. Each is four words, so two rounds of
/// shuffles turn four registers of variables into one register for each field.
template <class P>
struct VarFields {
  using Words = decltype(reinterpret<std::uint32_t>(P()));
  static_assert(sizeof(Var<float>) == 16);

  Words value, slope, slot, serial;

  PLEACH_INLINE static VarFields load(const Var<float>* from) {
    const auto words = [from](Index r) {
      typename Words::Lanes lanes;
      std::memcpy(&lanes, from + (r * P::size / 4), sizeof lanes);
      return Words(lanes);
    };
    const Words a = words(0), b = words(1), c = words(2), d = words(3);
    const Words even_ab = unzip<0>(a, b), even_cd = unzip<0>(c, d);
    const Words odd_ab = unzip<1>(a, b), odd_cd = unzip<1>(c, d);
    return {unzip<0>(even_ab, even_cd), unzip<0>(odd_ab, odd_cd), unzip<1>(even_ab, even_cd),
            unzip<1>(odd_ab, odd_cd)};
  }

  PLEACH_INLINE void store(Var<float>* to) const {
    const auto put = [to](Index r, const Words& words) {
      std::memcpy(static_cast<void*>(to + (r * P::size / 4)), &words.lanes, sizeof words.lanes);
    };
    const Words even_ab = zip<0>(value, slot), even_cd = zip<1>(value, slot);
    const Words odd_ab = zip<0>(slope, serial), odd_cd = zip<1>(slope, serial);
    put(0, zip<0>(even_ab, odd_ab));
    put(1, zip<1>(even_ab, odd_ab));
    put(2, zip<0>(even_cd, odd_cd));
    put(3, zip<1>(even_cd, odd_cd));
  }

  /// The variables `first`, `first + 1`, ..., at 0 and with a slope of 1.
  PLEACH_INLINE static VarFields counting_from(VarId first) {
    constexpr std::array<Slot, 16> steps{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return {0, reinterpret<std::uint32_t>(P(1)),
            Words::load(steps.data()) + static_cast<Slot>(first), first >> 32U};
  }
};

/// If `Var<T>`s can be handled in packs, calls `body<P>(end)` for the whole packs among `count`.
/// Returns `end`, or else 0: the caller's plain loop starts there.
template <class T, class Body>
Index whole_packs(Index count, [[maybe_unused]] const Body& body) {
  if constexpr (std::is_same_v<T, float> && std::endian::native == std::endian::little) {
    const Index end = count - (count % 16);
    with_simd<float>([=]<class P>() { body.template operator()<P>(end); });
    return end;
  } else {
    return 0;
  }
}

/// How a run differs from one that a block has just made.
struct RunShape {
  bool scattered = false;  ///< The ids do not count up.
  bool scaled = false;     ///< Some slope is not 1.
};

/// Copies the values and the slopes of a run to the arrays that are not null.
template <class T>
RunShape read_run(const Var<T>* x, Index count, VarId first, T* values, T* slopes) {
  RunShape shape{.scaled = !std::is_floating_point_v<T>};
  const auto on_packs = [=, &shape]<class P>(Index end) {
    using Words = typename VarFields<P>::Words;
    auto fresh = VarFields<P>::counting_from(first);
    Words gaps = 0;
    Words scales = 0;
    for (Index k = 0; k < end; k += P::size, fresh.slot += P::size) {
      const auto v = VarFields<P>::load(x + k);
      if (values != nullptr) reinterpret<T>(v.value).store(values + k);
      if (slopes != nullptr) reinterpret<T>(v.slope).store(slopes + k);
      gaps.lanes = gaps.lanes | (v.slot.lanes ^ fresh.slot.lanes);
      gaps.lanes = gaps.lanes | (v.serial.lanes ^ fresh.serial.lanes);
      scales.lanes = scales.lanes | (v.slope.lanes ^ fresh.slope.lanes);
    }
    shape = {any(gaps != 0), any(scales != 0)};
  };
  for (Index k = whole_packs<T>(count, on_packs); k < count; ++k) {
    if (values != nullptr) values[k] = x[k].value;
    if (slopes != nullptr) slopes[k] = x[k].slope;
    shape.scattered |= x[k].id != first + to_size(k);
    shape.scaled |= x[k].slope != 1;
  }
  return shape;
}

/// Sets `out` to the variables of `in`, which may be the same run, with other values and slopes.
template <class T>
void rewrite_run(Var<T>* out, const Var<T>* in, Index count, const T* values, const T* slopes) {
  const auto on_packs = [=]<class P>(Index end) {
    for (Index k = 0; k < end; k += P::size) {
      auto v = VarFields<P>::load(in + k);
      v.value = reinterpret<std::uint32_t>(P::load(values + k));
      v.slope = reinterpret<std::uint32_t>(P::load(slopes + k));
      v.store(out + k);
    }
  };
  for (Index k = whole_packs<T>(count, on_packs); k < count; ++k) {
    out[k] = {values[k], slopes[k], in[k].id};
  }
}

/// Sets `out` to the variables `first`, `first + 1`, ... with these values.
template <class T, class U>
void set_variables(Var<T>* out, const U* values, Index count, VarId first) {
  for_each_range(count, [=](Index begin, Index end) {
    [[maybe_unused]] const auto on_packs = [=]<class P>(Index length) {
      auto v = VarFields<P>::counting_from(first + to_size(begin));
      for (Index k = begin; k < begin + length; k += P::size, v.slot += P::size) {
        v.value = reinterpret<std::uint32_t>(P::load(values + k));
        v.store(out + k);
      }
    };
    Index done = 0;
    if constexpr (std::is_same_v<T, U>) done = whole_packs<T>(end - begin, on_packs);
    for (Index k = begin + done; k < end; ++k) out[k] = {T(values[k]), T(1), first + to_size(k)};
  });
}

}  // namespace pleach::detail
