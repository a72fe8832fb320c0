// Four registers that act as one pack.
//
// A function such as exp is a long chain of instructions, each waiting for the last, and a
// processor does not look far enough ahead to start on the next pack meanwhile. On an interleaved
// pack the same generic code takes four chains through each step together.
#pragma once

#include <pleach/scalar/lanes.hpp>
#include <pleach/scalar/pack.hpp>

#include <cstddef>

namespace pleach {
namespace detail {

/// Four packs with the operators of a compiler vector.
template <class P>
struct FourPacks {
  using S = typename P::Scalar;
  static constexpr std::ptrdiff_t step = P::size;

  P a, b, c, d;

  PLEACH_INLINE static FourPacks load(const S* from) {
    return {P::load(from), P::load(from + step), P::load(from + (2 * step)),
            P::load(from + (3 * step))};
  }

  PLEACH_INLINE void store(S* to) const {
    a.store(to);
    b.store(to + step);
    c.store(to + (2 * step));
    d.store(to + (3 * step));
  }

  PLEACH_INLINE S operator[](int lane) const {
    const int part = lane / P::size;
    return (part == 0 ? a : part == 1 ? b : part == 2 ? c : d)[lane % P::size];
  }

#define PLEACH_BINARY(op)                                                                    \
  PLEACH_INLINE friend FourPacks operator op(const FourPacks& x, const FourPacks& y) {       \
    return {P(x.a.lanes op y.a.lanes), P(x.b.lanes op y.b.lanes), P(x.c.lanes op y.c.lanes), \
            P(x.d.lanes op y.d.lanes)};                                                      \
  }
  PLEACH_BINARY(+)
  PLEACH_BINARY(-)
  PLEACH_BINARY(*)
  PLEACH_BINARY(/)
  PLEACH_BINARY(&)
  PLEACH_BINARY(|)
  PLEACH_BINARY(^)
#undef PLEACH_BINARY

  PLEACH_INLINE FourPacks operator<<(int n) const {
    return {P(a.lanes << n), P(b.lanes << n), P(c.lanes << n), P(d.lanes << n)};
  }
  PLEACH_INLINE FourPacks operator>>(int n) const {
    return {P(a.lanes >> n), P(b.lanes >> n), P(c.lanes >> n), P(d.lanes >> n)};
  }
  PLEACH_INLINE FourPacks operator-() const { return {-a, -b, -c, -d}; }
  PLEACH_INLINE FourPacks operator~() const {
    return {P(~a.lanes), P(~b.lanes), P(~c.lanes), P(~d.lanes)};
  }
};

/// The instruction set whose every primitive is four of `Isa`'s.
template <class Isa>
struct Interleaved {
  static constexpr std::size_t bytes = 4 * Isa::bytes;
  static constexpr int registers = Isa::registers / 4;

  template <class P, class S, class Sequence>
  PLEACH_INLINE static void fill(P& out, S x, Sequence /*lanes*/) {
    const Pack<S, Isa> part = x;
    out.lanes = {part, part, part, part};
  }

#define PLEACH_FOUR_TIMES(name)                                                 \
  template <class I = Isa, class... P>                                          \
  PLEACH_INLINE static auto name(P&&... p) -> decltype(I::name(p.lanes.a...)) { \
    I::name(p.lanes.a...);                                                      \
    I::name(p.lanes.b...);                                                      \
    I::name(p.lanes.c...);                                                      \
    I::name(p.lanes.d...);                                                      \
  }
  PLEACH_FOUR_TIMES(hide)
  PLEACH_FOUR_TIMES(less)
  PLEACH_FOUR_TIMES(less_equal)
  PLEACH_FOUR_TIMES(equal)
  PLEACH_FOUR_TIMES(select)
  PLEACH_FOUR_TIMES(sqrt)
  PLEACH_FOUR_TIMES(rint)
  PLEACH_FOUR_TIMES(clamp)
  PLEACH_FOUR_TIMES(scale)
#undef PLEACH_FOUR_TIMES
};

template <class T, class Isa>
struct LanesOf<T, Interleaved<Isa>> {
  using type = FourPacks<Pack<T, Isa>>;
};

template <class S, class Isa>
using InterleavedPack = Pack<S, Interleaved<Isa>>;

template <class To, class S, class Isa>
PLEACH_INLINE InterleavedPack<To, Isa> reinterpret(const InterleavedPack<S, Isa>& x) {
  const auto& [a, b, c, d] = x.lanes;
  return InterleavedPack<To, Isa>(FourPacks<Pack<To, Isa>>{reinterpret<To>(a), reinterpret<To>(b),
                                                           reinterpret<To>(c), reinterpret<To>(d)});
}

template <class S, class Isa>
PLEACH_INLINE InterleavedPack<S, Isa> multiply_add(const InterleavedPack<S, Isa>& x,
                                                   const InterleavedPack<S, Isa>& y,
                                                   const InterleavedPack<S, Isa>& z) {
  const auto& [a, b, c, d] = x.lanes;
  return InterleavedPack<S, Isa>(FourPacks<Pack<S, Isa>>{
      multiply_add(a, y.lanes.a, z.lanes.a), multiply_add(b, y.lanes.b, z.lanes.b),
      multiply_add(c, y.lanes.c, z.lanes.c), multiply_add(d, y.lanes.d, z.lanes.d)});
}

template <class S, class Isa>
PLEACH_INLINE S sum_lanes(const InterleavedPack<S, Isa>& x) {
  return sum_lanes((x.lanes.a + x.lanes.b) + (x.lanes.c + x.lanes.d));
}

}  // namespace detail

/// Whether the condition holds in some lane.
template <class S, class Isa>
PLEACH_INLINE bool any(const Mask<S, detail::Interleaved<Isa>>& mask) {
  const auto& [a, b, c, d] = mask.lanes;
  return any(Mask<S, Isa>(a.lanes | b.lanes | c.lanes | d.lanes));
}

}  // namespace pleach
