// Lets Eigen multiply a matrix of duals or packs by a matrix of plain numbers, such as data.
#pragma once

#include <pleach/core/types.hpp>

#include <Eigen/Core>

#include <cstddef>
#include <type_traits>

namespace pleach {

template <class S, class Isa>
struct Pack;
template <class T, std::size_t N>
struct Dual;

namespace detail {

template <class T>
inline constexpr bool is_pack_or_dual = false;
template <class S, class Isa>
inline constexpr bool is_pack_or_dual<Pack<S, Isa>> = true;
template <class T, std::size_t N>
inline constexpr bool is_pack_or_dual<Dual<T, N>> = true;

/// An inner product is left out: it needs no help, and only as one does it convert to a number.
template <class A, class B>
concept MixedProduct =
    Dense<A> && Dense<B> && !std::is_same_v<typename A::Scalar, typename B::Scalar> &&
    (is_pack_or_dual<typename A::Scalar> || is_pack_or_dual<typename B::Scalar>) &&
    (A::RowsAtCompileTime != 1 || B::ColsAtCompileTime != 1);

}  // namespace detail
}  // namespace pleach

/// Eigen's blocked kernels mix only real with complex. Its plain loop mixes any two scalars.
template <class A, class B>
  requires pleach::detail::MixedProduct<A, B>
struct Eigen::internal::product_type<A, B> {
  static constexpr int value = Eigen::CoeffBasedProductMode;
  static constexpr int ret = value;
};
