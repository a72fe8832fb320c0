// vmap a pack at a time, for functions that are generic in their scalar.
#pragma once

#include <pleach/batch/packed.hpp>
#include <pleach/batch/vmap.hpp>
#include <pleach/core/types.hpp>
#include <pleach/scalar/dispatch.hpp>
#include <pleach/scalar/pack.hpp>

#include <algorithm>
#include <type_traits>
#include <utility>

namespace pleach {
namespace detail {

/// Calls the function once for each pack of elements.
struct PackLoop {
  /// Rows are dealt out in groups of as many as the widest pack holds.
  static constexpr Index group = 16;

  template <class A>
  static decltype(auto) columnar(const A& argument) {
    if constexpr (Batch<A> && !Dense<A> && !SmallList<A> && !is_instance<A, Stacked>) {
      return pleach::stack(argument);
    } else {
      return argument;
    }
  }

  template <class P, bool Widen, class A>
  using Argument = decltype(pack_reader<P, Widen>(columnar(std::declval<const A&>()))(0));

  template <class S, class A>
  static constexpr bool can_pack() {
    if constexpr (Batch<A>) {
      using T = ElementOf<A>;
      static_assert(
          packable<T, S>,
          "pleach: vmap_simd needs elements that hold only floats, or only doubles, and no "
          "integers or static values: use vmap for these");
      if constexpr (packable<T, S>) return can_rebind<T, PackedScalar<T, Pack<S>>>();
    }
    return !Batch<A>;
  }

  /// `run` says what is wrong, if anything is.
  template <class F, class Arguments>
  static constexpr bool takes = true;

  template <class F, class... As>
  static auto run(F& f, bool threads, const As&... arguments) {
    using S = typename decltype(base_scalar<As...>())::type;
    if constexpr ((can_pack<S, As>() && ...)) {
      constexpr bool widen = std::is_invocable_v<const F&, Argument<Pack<S>, true, As>...>;
      constexpr bool generic = std::is_invocable_v<const F&, Argument<Pack<S>, widen, As>...>;
      static_assert(generic,
                    "pleach: vmap_simd needs a function that is generic in its scalar, such as a "
                    "lambda with const auto& parameters");
      if constexpr (generic) {
        const Index size = common_size(arguments...);
        if (size == 0 || size >= group) {
          return fill<S, widen>(f, threads, size, columnar(arguments)...);
        }
        // A short batch is filled up with copies of its last element.
        Indices rows(group);
        for (Index i = 0; i < group; ++i) rows[i] = std::min(i, size - 1);
        return pleach::slice(fill<S, widen>(f, false, group, padded(columnar(arguments), rows)...),
                             0, size);
      }
    }
  }

  template <class A>
  static decltype(auto) padded(const A& argument, [[maybe_unused]] const Indices& rows) {
    if constexpr (Batch<A>) {
      return pleach::take(argument, rows);
    } else {
      return argument;
    }
  }

  template <class S, bool Widen, class F, class... As>
  static auto fill(const F& f, bool threads, Index size, const As&... arguments) {
    using Wide = Evaluated<std::invoke_result_t<const F&, Argument<Pack<S>, Widen, As>...>>;
    using R = typename decltype(single_type<Wide>())::type;
    Results<R> results;
    if (size == 0) return std::move(results).finish();
    if constexpr (ScalarLeaf<R>) {
      results.reserve(size, R{});
    } else {
      const Wide like = f(pack_reader<Pack<S>, Widen>(arguments)(0)...);
      results.reserve(size,
                      generate_reals<R>("vmap_simd", like, [](auto&&... /*all*/) { return 0; }));
    }
    // The last group also takes the rows left over, with a pack that overlaps the one before it.
    const Index groups = size / group;
    Schedule(threads).run(0, groups, [&](Index first, Index last) {
      const Index begin = first * group;
      const Index end = last == groups ? size : last * group;
      with_simd<S>([&]<class P>() {
        sweep<P>(f, results, begin, end, pack_reader<P, Widen>(arguments)...);
      });
    });
    return std::move(results).finish();
  }

  template <class P, class F, class R, class... Readers>
  PLEACH_INLINE static void sweep(const F& f, Results<R>& results, Index begin, Index end,
                                  Readers... read) {
    for (Index next = begin; next < end; next += P::size) {
      const Index i = std::min(next, end - P::size);
      results.put(PackRows<P>{i}, evaluate(f, read(i)...));
    }
  }

  template <class F, class... Xs>
  PLEACH_FLATTEN PLEACH_INLINE static auto evaluate(const F& f, const Xs&... xs)
      -> Evaluated<decltype(f(xs...))> {
    return f(xs...);
  }
};

}  // namespace detail

/// As `vmap`, but each call of `f` handles as many elements as a SIMD register holds: it gets trees
/// in which every number is a `Pack`. So `f` must be generic in its scalar, have no side effects,
/// and branch with `select`; and the elements' structs must be templates on the scalar.
template <Axis... Axes, class F>
[[nodiscard]] auto vmap_simd(F f, VmapOptions options = {}) {
  return detail::Vmapped<detail::PackLoop, F, Axes...>(std::move(f), options);
}

}  // namespace pleach
