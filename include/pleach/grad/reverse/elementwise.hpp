// A scalar function of each entry of a matrix, on SIMD packs.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/grad/reverse/blocks.hpp>
#include <pleach/grad/reverse/runs.hpp>
#include <pleach/grad/reverse/var.hpp>
#include <pleach/scalar.hpp>
#include <pleach/tree/functions.hpp>
#include <pleach/tree/leaf.hpp>

#include <Eigen/Core>

#include <algorithm>
#include <array>
#include <type_traits>
#include <vector>

namespace pleach {
namespace detail {
template <class F, class S>
void map_entries(const F& f, const S* in, S* out, Index size);
}  // namespace detail

/// The matrix or array of `f(x)` for each entry x. f is generic in its scalar and has no state. It
/// gets packs, or duals of packs under reverse mode, so it branches with `select`.
template <class F, Dense X>
[[nodiscard]] typename X::PlainObject elementwise(const F& f, const X& matrix) {
  typename X::PlainObject result;
  if constexpr (Leaf<X>) {
    result.resize(matrix.rows(), matrix.cols());
    detail::map_entries(f, matrix.data(), result.data(), result.size());
  } else {
    result = detail::unwrapped(matrix);
    detail::map_entries(f, result.data(), result.data(), result.size());
  }
  return result;
}

namespace detail {

/// Maps at most `Length` numbers or `Var`s, repeating the last to fill a pack. Returns false, and
/// writes nothing, if a slope is not finite: those entries need `chain_apart`, one at a time.
template <class T, Index Length, class F, class S>
bool map_on_packs(const F& f, const S* in, S* out, Index size) {
  alignas(64) std::array<T, 2 * Length> buffer;  // NOLINT(*-member-init)
  T* const values = buffer.data();
  T* const slopes = values + Length;
  if constexpr (is_var<S>) {
    read_run(in, size, 0, values, slopes);
  } else {
    std::copy_n(in, size, values);
  }
  std::fill(values + size, values + round_up(size, 64), values[size - 1]);
  std::fill(slopes + size, slopes + round_up(size, 64), T(0));
  with_simd<T, InterleavedPack>([=, &f]<class P>() {
    for (Index k = 0; k < size; k += P::size) {
      if constexpr (is_var<S>) {
        const Dual<P> y = call_inline(f, Dual<P>(P::load(values + k), {P::load(slopes + k)}));
        y.value.store(values + k);
        y.tangent[0].store(slopes + k);
      } else {
        P(call_inline(f, P::load(values + k))).store(values + k);
      }
    }
  });
  if constexpr (is_var<S>) {
    if (!finite_values(slopes, size)) return false;
    rewrite_run(out, in, size, values, slopes);
  } else {
    std::copy_n(values, size, out);
  }
  return true;
}

template <class F, class S>
void map_entries(const F& f, const S* in, S* out, Index size) {
  using T = decltype(value_of(*in));
  const auto one_by_one = [&](auto begin, Index end) {
    std::transform(in + begin, in + end, out + begin, [&](const auto& x) { return S(f(x)); });
  };
  if constexpr (PackScalar<T> && (std::is_same_v<S, T> || std::is_same_v<S, Var<T>>) &&
                std::is_void_v<ParameterOf<F, 0>>) {
    constexpr Index length = 256;
    std::vector<char> done(to_size(ceil_div(size, length)));
    for_each_range(size, [&](Index begin, Index end) {
      for (Index k = begin; k < end; k += length) {
        done[to_size(k / length)] =
            map_on_packs<T, length>(f, in + k, out + k, std::min(length, end - k));
      }
    });
    if constexpr (is_var<S>) {
      for (Index k = 0; k < size; k += length) {
        if (done[to_size(k / length)] == 0) one_by_one(k, std::min(k + length, size));
      }
    }
  } else {
    one_by_one(Index{0}, size);
  }
}

template <class T>
using QuickerOnPacks = List<Eigen::internal::scalar_tanh_op<T>, Eigen::internal::scalar_exp_op<T>,
                            Eigen::internal::scalar_log_op<T>>;

/// One of those functors on `Var`s, made generic in its scalar.
template <class Op>
struct OnPacks;
template <template <class> class Op, class T>
  requires(QuickerOnPacks<T>::template contains<Op<T>>)
struct OnPacks<Op<Var<T>>> {
  template <class S>
  PLEACH_INLINE S operator()(const S& x) const {
    return Op<S>{}(x);
  }
};

template <class Op, class X>
concept LargeMap = X::MaxSizeAtCompileTime == Eigen::Dynamic && requires { OnPacks<Op>{}; };

struct AssignOnPacks {
  static void run(auto& dst, const auto& src, const auto& /*op*/) {
    const auto& map = unwrapped(src);
    dst = elementwise(OnPacks<Bare<decltype(map.functor())>>{}, map.nestedExpression());
  }
};

}  // namespace detail
}  // namespace pleach

namespace Eigen::internal {

/// `dst = a.array().tanh()`, and the like.
template <class Dst, class Op, class X, class T>
  requires pleach::detail::LargeMap<Op, X>
struct Assignment<Dst, CwiseUnaryOp<Op, X>, assign_op<pleach::Var<T>, pleach::Var<T>>, Dense2Dense,
                  void> : pleach::detail::AssignOnPacks {};

template <class Dst, class Op, class X, class T>
  requires pleach::detail::LargeMap<Op, X>
struct Assignment<Dst, MatrixWrapper<const CwiseUnaryOp<Op, X>>,
                  assign_op<pleach::Var<T>, pleach::Var<T>>, Dense2Dense, void>
    : pleach::detail::AssignOnPacks {};

}  // namespace Eigen::internal
