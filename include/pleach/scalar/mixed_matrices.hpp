// Lets plain matrices meet those with derivatives, where Eigen assumes one scalar for both sides.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/scalar/dual_matrices.hpp>
#include <pleach/scalar/pack.hpp>

#include <Eigen/Core>

#include <type_traits>
#include <utility>

namespace pleach {
namespace detail {

template <class X>
concept OfNumbers = Number<typename X::Scalar>;

template <class S, class X>
using CastTo = std::remove_cvref_t<decltype(std::declval<X>().template cast<S>())>;

/// An array of plain numbers, and a vector with derivatives for each of its columns or rows.
template <class X, int Direction, class Y>
concept MixedBroadcast =
    Dense<Y> && OfNumbers<X> && OfDuals<Y> && std::is_base_of_v<Eigen::ArrayBase<Y>, Y> &&
    (Direction == Eigen::Vertical ? int{Y::ColsAtCompileTime} : int{Y::RowsAtCompileTime}) == 1;

/// `vector`, repeated for each column or each row of `like`.
template <int Direction, class X, class Y>
auto repeated_for(const X& like, const Y& vector) {
  if constexpr (Direction == Eigen::Vertical) {
    return Eigen::Replicate<Y, 1, Eigen::Dynamic>(vector, 1, like.cols());
  } else {
    return Eigen::Replicate<Y, Eigen::Dynamic, 1>(vector, like.rows(), 1);
  }
}

}  // namespace detail

/// `data.array().rowwise() * scale`, and the like.
template <class X, int Direction, class Y>
  requires detail::MixedBroadcast<X, Direction, Y>
auto operator*(const Eigen::VectorwiseOp<X, Direction>& a, const Y& b) {
  return a._expression() * detail::repeated_for<Direction>(a._expression(), b);
}

template <class X, int Direction, class Y>
  requires detail::MixedBroadcast<X, Direction, Y>
auto operator/(const Eigen::VectorwiseOp<X, Direction>& a, const Y& b) {
  return a._expression() / detail::repeated_for<Direction>(a._expression(), b);
}

}  // namespace pleach

namespace Eigen::internal {

/// A solution has derivatives if its decomposition has, even for a plain right side.
template <pleach::detail::OfDuals Decomposition, pleach::detail::OfNumbers Rhs>
struct solve_traits<Decomposition, Rhs, Dense>
    : solve_traits<Decomposition, pleach::detail::CastTo<typename Decomposition::Scalar, Rhs>,
                   Dense> {};

/// Substitution by a plain triangle, one right side at a time.
template <pleach::detail::OfNumbers Lhs, pleach::detail::OfDuals Rhs, int Side, int Mode>
struct triangular_solver_selector<Lhs, Rhs, Side, Mode, NoUnrolling, Dynamic> {
  static void run(const Lhs& lhs, Rhs& rhs) {
    constexpr auto direction = Side == OnTheLeft ? Vertical : Horizontal;
    for (Index j = 0; j < rhs.template subVectors<direction>(); ++j) {
      auto one = rhs.template subVector<direction>(j);
      triangular_solver_selector<Lhs, decltype(one), Side, Mode, NoUnrolling, 1>::run(lhs, one);
    }
  }
};

}  // namespace Eigen::internal
