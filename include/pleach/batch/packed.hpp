// Many elements of a batch as one element whose numbers are packs, and back.
#pragma once

#include <pleach/batch/arguments.hpp>
#include <pleach/batch/stacked.hpp>
#include <pleach/core/types.hpp>
#include <pleach/scalar/dual.hpp>
#include <pleach/scalar/pack.hpp>
#include <pleach/tree/cast.hpp>

#include <array>
#include <cstddef>
#include <type_traits>

namespace pleach::detail {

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
  using Single = bool;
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
constexpr auto single_type() {
  if constexpr (is_instance<R, Mask>) {
    return Type<bool>{};
  } else {
    return Type<Rebound<R, typename Lanewise<RealOf<R>>::Single>>{};
  }
}

/// A pack's worth of rows, as Row is one.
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

/// Whether all that can differ between two Ts is in their leaves.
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

/// The type of a batch's elements; void for a broadcast argument.
template <class A>
constexpr auto element_type() {
  if constexpr (Batch<A>) {
    return Type<Bare<decltype(BatchTraits<A>::reader(std::declval<const A&>())(0))>>{};
  } else {
    return Type<void>{};
  }
}

template <class A>
using ElementOf = typename decltype(element_type<A>())::type;

template <class First, class... Rest>
constexpr auto base_scalar() {
  if constexpr (Batch<First>) {
    return Type<typename Lanewise<RealOf<ElementOf<First>>>::Base>{};
  } else {
    return base_scalar<Rest...>();
  }
}

/// Whether a broadcast T can be spread across the lanes of a P.
template <class T, class P>
concept Spreads =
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
    if constexpr (Widen && Spreads<T, P>) {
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

}  // namespace pleach::detail
