// Instruction sets: the few operations on packs that depend on one.
//
// An instruction set has the width of its registers, their number, and the primitives below. All
// else that a pack does is written once, over these.
#pragma once

#include <pleach/scalar/lanes.hpp>

#include <cmath>
#include <cstddef>
#include <utility>

#if defined(PLEACH_VECTOR_EXTENSIONS) && defined(__x86_64__)
#define PLEACH_X86
#include <emmintrin.h>
#elif defined(PLEACH_VECTOR_EXTENSIONS) && defined(__aarch64__)
#include <arm_neon.h>
#endif

#define PLEACH_TARGET_AVX2 __attribute__((target("avx2,fma")))
#define PLEACH_TARGET_AVX512 __attribute__((target("avx2,fma,avx512f,avx512dq,avx512vl")))

// How inline assembly names a vector register that it reads and writes.
#ifdef PLEACH_X86
#define PLEACH_REGISTER "+v"
#elif defined(__aarch64__)
#define PLEACH_REGISTER "+w"
#else
#define PLEACH_REGISTER "+m"
#endif

// g++ fixes the form of a comparison or a broadcast when it parses one, before inlining, so each
// instruction set needs a copy of these that carries its own target.
#define PLEACH_VECTOR_PRIMITIVES(target)                                              \
  template <class P, class S, std::size_t... I>                                       \
  target static void fill(P& out, S x, std::index_sequence<I...> /*lanes*/) {         \
    out.lanes = typename P::Lanes{(static_cast<void>(I), x)...};                      \
  }                                                                                   \
  template <std::size_t Half, class W, class P, std::size_t... I>                     \
  target static void widen(W& out, const P& x, std::index_sequence<I...> /*lanes*/) { \
    out.lanes = typename W::Lanes{x.lanes[(Half * sizeof...(I)) + I]...};             \
  }                                                                                   \
  template <class P>                                                                  \
  target static void hide(P& x) {                                                     \
    asm("" : PLEACH_REGISTER(x.lanes));                                               \
  }                                                                                   \
  template <class M, class P>                                                         \
  target static void less(M& out, const P& a, const P& b) {                           \
    out.lanes = __builtin_bit_cast(typename M::Lanes, a.lanes < b.lanes);             \
  }                                                                                   \
  template <class M, class P>                                                         \
  target static void less_equal(M& out, const P& a, const P& b) {                     \
    out.lanes = __builtin_bit_cast(typename M::Lanes, a.lanes <= b.lanes);            \
  }                                                                                   \
  template <class M, class P>                                                         \
  target static void equal(M& out, const P& a, const P& b) {                          \
    out.lanes = __builtin_bit_cast(typename M::Lanes, a.lanes == b.lanes);            \
  }                                                                                   \
  template <class M, class P>                                                         \
  target static void select(P& out, const M& mask, const P& a, const P& b) {          \
    out.lanes = mask.lanes ? a.lanes : b.lanes;                                       \
  }

namespace pleach::detail {

/// What the compiler's flags allow with no test at run time: SSE2, NEON, or plain arrays.
struct Baseline {
  static constexpr std::size_t bytes = 16;
  static constexpr int registers = 16;

#ifdef PLEACH_VECTOR_EXTENSIONS
  PLEACH_VECTOR_PRIMITIVES()
#else
  template <class P, class S, class Sequence>
  static void fill(P& out, S x, Sequence /*lanes*/) {
    for (int i = 0; i < P::size; ++i) out.lanes[i] = x;
  }
  template <int Half, class W, class P, class Sequence>
  static void widen(W& out, const P& x, Sequence /*lanes*/) {
    for (int i = 0; i < W::size; ++i) out.lanes[i] = x[(Half * W::size) + i];
  }
  template <class M, class P>
  static void less(M& out, const P& a, const P& b) {
    for (int i = 0; i < P::size; ++i) out.lanes[i] = a[i] < b[i] ? -1 : 0;
  }
  template <class M, class P>
  static void less_equal(M& out, const P& a, const P& b) {
    for (int i = 0; i < P::size; ++i) out.lanes[i] = a[i] <= b[i] ? -1 : 0;
  }
  template <class M, class P>
  static void equal(M& out, const P& a, const P& b) {
    for (int i = 0; i < P::size; ++i) out.lanes[i] = a[i] == b[i] ? -1 : 0;
  }
  template <class M, class P>
  static void select(P& out, const M& mask, const P& a, const P& b) {
    for (int i = 0; i < P::size; ++i) out.lanes[i] = mask[i] ? a[i] : b[i];
  }
#endif

  template <class P>
  static void sqrt(P& x) {
#ifdef PLEACH_X86
    if constexpr (P::size == 4) x.lanes = _mm_sqrt_ps(x.lanes);
    if constexpr (P::size == 2) x.lanes = _mm_sqrt_pd(x.lanes);
#elif defined(PLEACH_VECTOR_EXTENSIONS) && defined(__aarch64__)
    if constexpr (P::size == 4) x.lanes = vsqrtq_f32(x.lanes);
    if constexpr (P::size == 2) x.lanes = vsqrtq_f64(x.lanes);
#else
    for (int i = 0; i < P::size; ++i) x.lanes[i] = std::sqrt(x[i]);
#endif
  }
};

#ifdef PLEACH_X86

// The instructions that C++ cannot spell are written as assembly, because <immintrin.h> would add
// half of Eigen's own compile time to every file that includes this one.
#define PLEACH_ASM(name, operands, ...)     \
  if constexpr (sizeof(x[0]) == 4) {        \
    asm(name "ps " operands : __VA_ARGS__); \
  } else {                                  \
    asm(name "pd " operands : __VA_ARGS__); \
  }

struct Avx2 {
  static constexpr std::size_t bytes = 32;
  static constexpr int registers = 16;

  PLEACH_VECTOR_PRIMITIVES(PLEACH_TARGET_AVX2)

  template <class P>
  PLEACH_TARGET_AVX2 static void sqrt(P& x) {
    PLEACH_ASM("vsqrt", "{%1, %0|%0, %1}", "=x"(x.lanes) : "x"(x.lanes))
  }

  /// To the nearest integer, ties to even.
  template <class P>
  PLEACH_TARGET_AVX2 static void rint(P& x) {
    PLEACH_ASM("vround", "{$8, %1, %0|%0, %1, 8}", "=x"(x.lanes) : "x"(x.lanes))
  }

  /// Where one operand is NaN, these instructions give their second.
  template <class P>
  PLEACH_TARGET_AVX2 static void clamp(P& x, const P& low, const P& high) {
    PLEACH_ASM("vmax", "{%2, %1, %0|%0, %1, %2}", "=x"(x.lanes) : "x"(low.lanes), "x"(x.lanes))
    PLEACH_ASM("vmin", "{%2, %1, %0|%0, %1, %2}", "=x"(x.lanes) : "x"(high.lanes), "x"(x.lanes))
  }
};

struct Avx512 {
  static constexpr std::size_t bytes = 64;
  static constexpr int registers = 32;

  PLEACH_VECTOR_PRIMITIVES(PLEACH_TARGET_AVX512)

  template <class P>
  PLEACH_TARGET_AVX512 static void sqrt(P& x) {
    PLEACH_ASM("vsqrt", "{%1, %0|%0, %1}", "=v"(x.lanes) : "v"(x.lanes))
  }

  template <class P>
  PLEACH_TARGET_AVX512 static void rint(P& x) {
    PLEACH_ASM("vrndscale", "{$8, %1, %0|%0, %1, 8}", "=v"(x.lanes) : "v"(x.lanes))
  }

  template <class P>
  PLEACH_TARGET_AVX512 static void clamp(P& x, const P& low, const P& high) {
    PLEACH_ASM("vmax", "{%2, %1, %0|%0, %1, %2}", "=v"(x.lanes) : "v"(low.lanes), "v"(x.lanes))
    PLEACH_ASM("vmin", "{%2, %1, %0|%0, %1, %2}", "=v"(x.lanes) : "v"(high.lanes), "v"(x.lanes))
  }

  /// x 2^n.
  template <class P>
  PLEACH_TARGET_AVX512 static void scale(P& x, const P& n) {
    PLEACH_ASM("vscalef", "{%2, %1, %0|%0, %1, %2}", "=v"(x.lanes) : "v"(x.lanes), "v"(n.lanes))
  }
};

#undef PLEACH_ASM
#endif

}  // namespace pleach::detail

#undef PLEACH_VECTOR_PRIMITIVES
#undef PLEACH_REGISTER
