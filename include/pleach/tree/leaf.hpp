// Leaves: numbers and Eigen's dense types, seen alike as a block of coefficients.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>
#include <pleach/tree/meta.hpp>
#include <pleach/tree/path.hpp>

#include <Eigen/Core>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstddef>
#include <limits>
#include <string>
#include <type_traits>
#include <utility>

namespace pleach {

template <class S, class Isa>
struct Pack;
template <class T, std::size_t N>
struct Dual;
template <class T>
struct Var;

namespace detail {

/// Scalars that stand for real numbers: the leaves that ravel and the optimisers work on.
template <class T>
inline constexpr bool is_real = std::is_floating_point_v<T>;
template <class S, class Isa>
inline constexpr bool is_real<Pack<S, Isa>> = is_real<S>;
template <class T, std::size_t N>
inline constexpr bool is_real<Dual<T, N>> = true;
template <class T>
inline constexpr bool is_real<Var<T>> = true;

template <class T>
concept ScalarLeaf = std::is_arithmetic_v<T> || is_real<T> || is_instance<T, std::complex> ||
                     std::is_same_v<T, Eigen::half> || std::is_same_v<T, Eigen::bfloat16>;

// The Eigen type that owns a leaf's coefficients, given the leaf or a class derived from it.
template <class Plain>
Plain& storage_of(const Eigen::PlainObjectBase<Plain>*);

template <class T>
concept PlainDense = requires(const T* leaf) { detail::storage_of(leaf); };

template <class S, int Options>
void as_quaternion(const Eigen::Quaternion<S, Options>*);

template <class T>
concept QuaternionLeaf = requires(const T* leaf) { detail::as_quaternion(leaf); };

template <class S, int Dim, int Mode, int Options>
void as_transform(const Eigen::Transform<S, Dim, Mode, Options>*);

template <class T>
concept TransformLeaf = requires(const T* leaf) { detail::as_transform(leaf); };

}  // namespace detail

/// What a tree ends in: a number, or an Eigen matrix, array, quaternion or transform that owns its
/// coefficients, or a class derived from one.
template <class T>
concept Leaf = detail::ScalarLeaf<detail::Bare<T>> || detail::PlainDense<detail::Bare<T>> ||
               detail::QuaternionLeaf<detail::Bare<T>> || detail::TransformLeaf<detail::Bare<T>>;

/// The coefficients of any leaf as an Eigen matrix or array, writable if the leaf is: a 1 x 1 view
/// of a number, a quaternion's (x, y, z, w), or the matrix itself.
template <Leaf L>
decltype(auto) coefficients(L& leaf) {
  using Plain = std::remove_const_t<L>;
  if constexpr (detail::ScalarLeaf<Plain>) {
    using One = Eigen::Matrix<Plain, 1, 1>;
    return Eigen::Map<std::conditional_t<std::is_const_v<L>, const One, One>>(&leaf);
  } else if constexpr (detail::QuaternionLeaf<Plain>) {
    return leaf.coeffs();
  } else if constexpr (detail::TransformLeaf<Plain>) {
    return leaf.matrix();
  } else {
    return leaf.derived();
  }
}

namespace detail {

template <class L>
struct LeafStorage {
  using type = Bare<decltype(coefficients(std::declval<L&>()))>;
};

template <ScalarLeaf L>
struct LeafStorage<L> {
  using type = Eigen::Matrix<L, 1, 1>;
};

/// The plain Eigen type of a leaf's coefficients.
template <class L>
using Storage = typename LeafStorage<Bare<L>>::type;

template <class L>
struct LeafScalar {
  using type = typename Storage<L>::Scalar;
};

template <ScalarLeaf L>
struct LeafScalar<L> {
  using type = L;
};

template <class L>
using ScalarOf = typename LeafScalar<Bare<L>>::type;

template <class L>
concept RealLeaf = Leaf<L> && is_real<ScalarOf<L>>;

template <class L>
concept FixedLeaf = ScalarLeaf<Bare<L>> || (Storage<L>::SizeAtCompileTime != Eigen::Dynamic);

struct Shape {
  Index rows = 1;
  Index cols = 1;

  [[nodiscard]] constexpr Index size() const { return rows * cols; }
  [[nodiscard]] std::string text() const { return fmt::format("{} x {}", rows, cols); }
  friend constexpr bool operator==(Shape, Shape) = default;
};

/// The shape of a leaf or of an Eigen expression.
template <class L>
Shape shape_of(const L& leaf) {
  if constexpr (ScalarLeaf<L>) {
    return {};
  } else if constexpr (Dense<L>) {
    return {leaf.rows(), leaf.cols()};
  } else {
    return shape_of(coefficients(leaf));
  }
}

/// The smallest shape that a leaf of type L can have.
template <class L>
constexpr Shape least_shape() {
  constexpr auto least = [](int extent) { return extent == Eigen::Dynamic ? 0 : extent; };
  return {least(Storage<L>::RowsAtCompileTime), least(Storage<L>::ColsAtCompileTime)};
}

/// Whether a leaf of type L can have this shape.
template <class L>
constexpr bool admits(Shape shape) {
  constexpr auto allows = [](int extent, int most, Index actual) {
    return extent == Eigen::Dynamic ? most == Eigen::Dynamic || actual <= most : actual == extent;
  };
  using Plain = Storage<L>;
  return allows(Plain::RowsAtCompileTime, Plain::MaxRowsAtCompileTime, shape.rows) &&
         allows(Plain::ColsAtCompileTime, Plain::MaxColsAtCompileTime, shape.cols);
}

/// The leaf of type L with these coefficients.
template <class L>
L leaf_from(Storage<L>&& values) {
  if constexpr (ScalarLeaf<L>) {
    return values(0);
  } else if constexpr (std::is_constructible_v<L, Storage<L>>) {
    return L(std::move(values));
  } else {
    L leaf;
    coefficients(leaf) = std::move(values);
    return leaf;
  }
}

/// Leaves of a fixed size up to this are small: they can live in registers.
inline constexpr int max_small_size = 16;

template <class L>
concept SmallLeaf = FixedLeaf<L> && (Storage<L>::SizeAtCompileTime <= max_small_size);

template <Index Rows, class Plain, class F, Index... K>
void for_each_unrolled(std::integer_sequence<Index, K...> /*positions*/,
                       [[maybe_unused]] Plain& values, F& f) {
  (f(K, values.coeffRef(K % Rows, K / Rows)), ...);
}

/// Calls `f(k, coefficient)` for each coefficient of a leaf, in column-major order.
template <class L, class F>
void for_each_coefficient(L& leaf, F&& f) {
  if constexpr (ScalarLeaf<Bare<L>>) {
    f(Index{0}, leaf);
  } else if constexpr (SmallLeaf<L>) {
    // g++ -O2 does not unroll even a loop of three turns, and a loop keeps the leaf in memory.
    constexpr Shape shape = least_shape<L>();
    for_each_unrolled<shape.rows>(std::make_integer_sequence<Index, shape.size()>{},
                                  coefficients(leaf), f);
  } else {
    auto& values = coefficients(leaf);
    for (Index j = 0; j < values.cols(); ++j) {
      for (Index i = 0; i < values.rows(); ++i) f(i + (j * values.rows()), values.coeffRef(i, j));
    }
  }
}

/// The leaf of type L whose k-th coefficient, in column-major order, is `value(k)`.
template <class L, class Value>
L generate_leaf([[maybe_unused]] Shape shape, Value&& value) {
  if constexpr (ScalarLeaf<L>) {
    return static_cast<L>(value(Index{0}));
  } else {
    Storage<L> values;
    if constexpr (!FixedLeaf<L>) values.resize(shape.rows, shape.cols);
    for_each_coefficient(values,
                         [&](Index k, ScalarOf<L>& x) { x = static_cast<ScalarOf<L>>(value(k)); });
    return leaf_from<L>(std::move(values));
  }
}

/// The k-th coefficient of a leaf, in column-major order.
template <class L>
const ScalarOf<L>& coefficient(const L& leaf, [[maybe_unused]] Index k) {
  if constexpr (ScalarLeaf<L>) {
    return leaf;
  } else if constexpr (const auto& values = coefficients(leaf);
                       Storage<L>::IsRowMajor && !Storage<L>::IsVectorAtCompileTime) {
    return values.coeff(k % values.rows(), k / values.rows());
  } else {
    return values.coeff(k);
  }
}

template <class L>
L zero_leaf(Shape shape) {
  return generate_leaf<L>(shape, [](Index /*k*/) { return ScalarOf<L>(0); });
}

/// `leaf` with its coefficients converted to those of L.
template <class L, class From>
L cast_leaf(const From& leaf) {
  if constexpr (std::is_same_v<L, From>) {
    return leaf;
  } else {
    return generate_leaf<L>(shape_of(leaf), [&](Index k) { return coefficient(leaf, k); });
  }
}

// The leaf type that is L with coefficients of type S.
template <class S, class Old, int... Layout>
Eigen::Matrix<S, Layout...> with_scalar(const Eigen::Matrix<Old, Layout...>*);
template <class S, class Old, int... Layout>
Eigen::Array<S, Layout...> with_scalar(const Eigen::Array<Old, Layout...>*);
template <class S, class Old, int Options>
Eigen::Quaternion<S, Options> with_scalar(const Eigen::Quaternion<Old, Options>*);
template <class S, class Old, int Dim, int Mode, int Options>
Eigen::Transform<S, Dim, Mode, Options> with_scalar(
    const Eigen::Transform<Old, Dim, Mode, Options>*);
template <class S, ScalarLeaf Old>
S with_scalar(const Old*);

template <class L, class S>
using LeafWithScalar =
    std::conditional_t<std::is_same_v<ScalarOf<L>, S>, L,
                       decltype(detail::with_scalar<S>(std::declval<const L*>()))>;

template <class T>
struct Evaluation {
  using type = T;
};

template <Dense T>
  requires(!Leaf<T>)
struct Evaluation<T> {
  using type = typename T::PlainObject;
};

/// T as a value: the plain matrix for an Eigen expression or view, and otherwise T itself.
template <class T>
using Evaluated = typename Evaluation<Bare<T>>::type;

/// The whole number that `value` is, but for the rounding errors of a few operations.
template <class Real>
long long whole_number(const Path& path, const Real& value) {
  using Bounds = std::numeric_limits<Real>;
  // At and above this magnitude, rounding errors can add up to 1, and so give a wrong integer.
  constexpr auto limit = static_cast<Real>(1ULL << std::min(Bounds::digits - 2, 62));
  const Real nearest = std::round(value);
  const Real slack = std::min(4 * Bounds::epsilon() * std::abs(value), Real(0.125));
  const bool whole = is_finite(value) && std::abs(value - nearest) <= slack;
  if (!whole || std::abs(value) >= limit) {
    fail(
        "{}: {} is an integer, but {} is {}: round it to an integer type, or leave integers as "
        "they are",
        path.operation(), path.quoted(), value,
        whole ? "too large to be exact in floating point" : "not a whole number");
  }
  return static_cast<long long>(nearest);
}

/// `value` as an S. If S is an integer or bool, it fails unless S holds that number.
template <class S, class V>
S to_scalar([[maybe_unused]] const Path& path, V&& value) {
  using From = Bare<V>;
  if constexpr (!std::is_integral_v<S> || std::is_same_v<S, From>) {
    return static_cast<S>(std::forward<V>(value));
  } else if constexpr (std::is_integral_v<From>) {
    constexpr auto least = +std::numeric_limits<S>::min();
    constexpr auto most = +std::numeric_limits<S>::max();
    if (std::cmp_less(+value, least) || std::cmp_greater(+value, most)) {
      fail("{}: {} holds whole numbers from {} to {}, and not {}", path.operation(), path.quoted(),
           least, most, +value);
    }
    return static_cast<S>(value);
  } else if constexpr (std::is_floating_point_v<From>) {
    return to_scalar<S>(path, whole_number(path, value));
  } else {
    return to_scalar<S>(path, static_cast<double>(value));  // A 16-bit float, or a 1 x 1 product.
  }
}

}  // namespace detail
}  // namespace pleach
