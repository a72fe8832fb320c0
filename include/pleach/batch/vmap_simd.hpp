// vmap a pack at a time: many elements of a batch become one element whose numbers are packs.
#pragma once

#include <pleach/batch/arguments.hpp>
#include <pleach/batch/stacked.hpp>
#include <pleach/batch/vmap.hpp>
#include <pleach/core/types.hpp>
#include <pleach/scalar/dispatch.hpp>
#include <pleach/scalar/dual.hpp>
#include <pleach/scalar/pack.hpp>
#include <pleach/tree/ravel.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <type_traits>
#include <utility>

namespace pleach {
namespace detail {
struct PackLoop;
}  // namespace detail

/// As `vmap`, but each call of `f` handles as many elements as a SIMD register holds: it gets trees
/// in which every number is a `Pack`. So `f` must be generic in its scalar, have no side effects,
/// and branch with `select`; and the elements' structs must be templates on the scalar.
template <Axis... Axes, class F>
[[nodiscard]] auto vmap_simd(F f, VmapOptions options = {}) {
  return detail::Vmapped<detail::PackLoop, F, Axes...>(std::move(f), options);
}

namespace detail {

/// How a scalar, which is a number or a dual, and a pack of them are made from each other.
template <class S>
struct Lanewise {
  using Base = S;
  using Single = S;
  template <class P>
  using Packed = P;

  /// The pack whose lane l is `get(l)`.
  template <class P, class Get>
  PLEACH_INLINE static P gather(const Get& get) {
    std::array<S, P::size> lanes;
    for (int l = 0; l < P::size; ++l) lanes[to_size(l)] = get(l);
    return P::load(lanes.data());
  }

  PLEACH_INLINE static S lane(const S& same_in_all, int /*l*/) { return same_in_all; }
};

template <class S, class Isa>
struct Lanewise<Pack<S, Isa>> {
  using Base = S;
  using Single = S;
  PLEACH_INLINE static S lane(const Pack<S, Isa>& pack, int l) { return pack[l]; }
};

template <class S, class Isa>
struct Lanewise<Mask<S, Isa>> {
  PLEACH_INLINE static bool lane(const Mask<S, Isa>& mask, int l) { return mask[l]; }
};

template <class T, std::size_t N>
struct Lanewise<Dual<T, N>> {
  using Inner = Lanewise<T>;
  using Base = typename Inner::Base;
  using Single = Dual<typename Inner::Single, N>;
  template <class P>
  using Packed = Dual<typename Lanewise<typename Inner::Single>::template Packed<P>, N>;

  template <class P, class Get>
  PLEACH_INLINE static Packed<P> gather(const Get& get) {
    return Packed<P>::make(
        Inner::template gather<P>([&](int l) { return get(l).value; }), [&](std::size_t k) {
          return Inner::template gather<P>([&](int l) { return get(l).tangent[k]; });
        });
  }

  PLEACH_INLINE static Single lane(const Dual<T, N>& dual, int l) {
    return Single::make(Inner::lane(dual.value, l),
                        [&](std::size_t k) { return Inner::lane(dual.tangent[k], l); });
  }
};

template <class T, class P>
using PackedScalar = typename Lanewise<RealOf<T>>::template Packed<P>;

/// The tree T with a pack P in place of each number.
template <class T, class P>
using Packed = Rebound<T, PackedScalar<T, P>>;

/// The type of one lane of R.
template <class R>
struct OneLane : Rebind<R, typename Lanewise<RealOf<R>>::Single> {};

template <class S, class Isa>
struct OneLane<Mask<S, Isa>> : Type<bool> {};

/// As many consecutive rows as a pack has lanes. It takes the place of a Row.
template <class P>
struct PackRows {
  static constexpr Index count = P::size;
  Index first;

  template <class M>
  static constexpr bool contiguous = std::is_same_v<typename M::Scalar, typename P::Scalar> &&
                                     !M::IsRowMajor && M::InnerStrideAtCompileTime == 1;

  template <class M>
  PLEACH_INLINE auto get(const M& matrix, Index k) const {
    if constexpr (contiguous<M>) {
      return P::load(matrix.data() + first + (k * matrix.outerStride()));
    } else {
      return Lanewise<typename M::Scalar>::template gather<P>(
          [&](int l) { return matrix.coeff(first + l, k); });
    }
  }

  template <class M, class S>
  PLEACH_INLINE void put(M& matrix, Index k, const S& value) const {
    if constexpr (contiguous<M> && std::is_same_v<S, P>) {
      value.store(&matrix.coeffRef(first, k));
    } else {
      for (int l = 0; l < P::size; ++l) matrix.coeffRef(first + l, k) = Lanewise<S>::lane(value, l);
    }
  }

  /// The leaf of type L, made of packs, whose lanes are these rows of `matrix`.
  template <class L, class M>
  PLEACH_INLINE L operator()(Type<L> /*type*/, const M& matrix, Shape shape) const {
    return generate_leaf<L>(shape, [&](Index k) { return get(matrix, k); });
  }
};

/// Whether two Ts can differ only in their leaves: T is no static value with data, and has no
/// member that its TreeTraits leave out.
template <class T>
constexpr bool shows_all_state() {
  if constexpr (kind_of<T> == Kind::static_value) {
    return std::is_empty_v<T>;
  } else if constexpr (Declared<T>) {
    return []<class... Cs>(List<Cs...> /*children*/) {
      return sizeof(T) < (alignof(T) + ... + sizeof(Cs));
    }(typename Record<T>::Children{});
  } else {
    return true;
  }
}

/// Whether many Ts can be one T of packs of S: every leaf has that scalar, and can be given
/// another.
template <class T, class S>
inline constexpr bool packable = []<class... Ts, class... Ls>(List<Ts...>, List<Ls...>) {
  return (shows_all_state<Ts>() && ...) &&
         (std::is_same_v<typename Lanewise<ScalarOf<Ls>>::Base, S> && ...);
}(typename CensusOf<T>::Types{}, typename CensusOf<T>::LeafTypes{});

template <Batch A>
using ElementOf = Bare<decltype(BatchTraits<A>::reader(std::declval<const A&>())(0))>;

template <class First, class... Rest>
constexpr auto base_scalar() {
  if constexpr (Batch<First>) {
    return Type<typename Lanewise<RealOf<ElementOf<First>>>::Base>{};
  } else {
    return base_scalar<Rest...>();
  }
}

/// Whether a broadcast T can be copied into every lane of a P.
template <class T, class P>
concept Widenable =
    Tree<T> && all_reals_are<Packed<T, P>, PackedScalar<T, P>> && !std::is_same_v<T, Packed<T, P>>;

/// A list of small elements of a fixed shape, which can be turned into packs as it is read.
template <class A>
concept SmallList = Sequence<A> && (fixed_real_count<typename A::value_type>() > 0) &&
                    (fixed_real_count<typename A::value_type>() <= 4 * max_small_size);

template <class P, SmallList A>
PLEACH_INLINE auto pack_of(const A& list, Index first) {
  using T = typename A::value_type;
  Eigen::Matrix<RealOf<T>, P::size, fixed_real_count<T>()> block;
  for (int l = 0; l < P::size; ++l) {
    Index k = 0;
    for_each_real(
        "vmap_simd", [&](const auto& x) { block.coeffRef(l, k++) = x; }, list[to_size(first + l)]);
  }
  return generate_reals<Packed<T, P>>(
      "vmap_simd", list[to_size(first)],
      [&](Index k, const auto& /*x*/) { return PackRows<P>{0}.get(block, k); });
}

/// A function of i that gives the pack of elements from i on. A broadcast argument is put in every
/// lane if `Widen`.
template <class P, bool Widen, class A>
auto pack_reader(const A& argument) {
  if constexpr (is_instance<A, Broadcast>) {
    using T = Bare<decltype(argument.value)>;
    if constexpr (Widen && Widenable<T, P>) {
      return [wide = pleach::tree_cast<PackedScalar<T, P>>(argument.value)](
                 Index /*i*/) -> const auto& { return wide; };
    } else {
      return argument_reader<void>(argument);
    }
  } else {
    return [&argument](Index i) {
      using Element = Packed<ElementOf<A>, P>;
      if constexpr (Dense<A>) {
        return PackRows<P>{i}(Type<Element>{}, argument, {argument.cols(), 1});
      } else if constexpr (SmallList<A>) {
        return pack_of<P>(argument, i);
      } else {
        return Columns::gather<Element>(argument, i, PackRows<P>{i});
      }
    };
  }
}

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

  /// Any function is accepted here, because `run` has more exact messages.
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
    using R = typename OneLane<Wide>::type;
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
        call_each<P>(f, results, begin, end, pack_reader<P, Widen>(arguments)...);
      });
    });
    return std::move(results).finish();
  }

  template <class P, class F, class R, class... Readers>
  PLEACH_INLINE static void call_each(const F& f, Results<R>& results, Index begin, Index end,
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
}  // namespace pleach
