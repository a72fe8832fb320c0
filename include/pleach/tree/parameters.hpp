// What a user's function says that it takes. Eigen declares a conversion between any two of its
// types, and checks the shapes only in a debug build, so being callable proves little.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/tree/leaf.hpp>
#include <pleach/tree/meta.hpp>

#include <cstddef>
#include <functional>
#include <tuple>
#include <type_traits>
#include <utility>

namespace pleach::detail {

template <class Result, class... Parameters>
std::tuple<Bare<Parameters>...> parameters_of(std::function<Result(Parameters...)>*);

template <class F, std::size_t I>
constexpr auto parameter_type() {
  if constexpr (requires(F f) { std::function{f}; }) {
    using All = decltype(detail::parameters_of(
        std::declval<decltype(std::function{std::declval<F>()})*>()));
    if constexpr (I < std::tuple_size_v<All>) {
      return Type<std::tuple_element_t<I, All>>{};
    } else {
      return Type<void>{};
    }
  } else {
    return Type<void>{};
  }
}

/// The type of F's parameter I; void if F is generic or overloaded.
template <class F, std::size_t I>
using ParameterOf = typename decltype(parameter_type<std::decay_t<F>, I>())::type;

template <class P, class Otherwise>
struct NamedScalar : Type<Otherwise> {};

template <Dense P, class Otherwise>
struct NamedScalar<P, Otherwise> : Type<typename P::Scalar> {};

/// The scalar of F's first parameter, if that names an Eigen type.
template <class F, class Otherwise>
using ScalarTakenBy = typename NamedScalar<ParameterOf<F, 0>, Otherwise>::type;

/// Whether a parameter of type P can take a From of this shape. Eigen turns a vector to fit.
template <class P, class From>
constexpr bool takes_shape([[maybe_unused]] Shape shape) {
  if constexpr (Dense<P>) {
    constexpr bool turns = bool{P::IsVectorAtCompileTime} && bool{From::IsVectorAtCompileTime};
    return admits<Evaluated<P>>(shape) || (turns && admits<Evaluated<P>>({shape.cols, shape.rows}));
  } else {
    return true;
  }
}

/// Whether F, a function of two points, can take points of `dim` coordinates.
template <class F>
constexpr bool takes_points(Index dim) {
  return takes_shape<ParameterOf<F, 0>, Vector<double>>({dim, 1}) &&
         takes_shape<ParameterOf<F, 1>, Vector<double>>({dim, 1});
}

}  // namespace pleach::detail
