// Mends the places where Eigen skips work for an entry that is 0: a dual of value 0 may have a
// slope. Each is a specialisation of one of Eigen's class templates, so it holds whether Eigen's
// modules are included before this file or after it.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/scalar/pack.hpp>

#include <Eigen/Core>

#include <algorithm>
#include <cstddef>
#include <limits>
#include <type_traits>

namespace pleach::detail {

/// An Eigen expression whose scalar carries derivatives.
template <class Xpr>
concept OfDuals = Sloped<typename Eigen::internal::traits<Xpr>::Scalar>;

/// Whether x is 0, and so is each of its derivatives.
template <class T>
bool is_constant_zero(const T& x) {
  if constexpr (is_dual<T>) {
    for (const auto& tangent : x.tangent) {
      if (!is_constant_zero(tangent)) return false;
    }
    return is_constant_zero(x.value);
  } else if constexpr (is_var<T>) {
    return is_constant_zero(x.value) && (x.id == 0 || is_constant_zero(x.slope));
  } else {
    return x == 0;
  }
}

// A namespace of its own keeps `detail` out of the argument-dependent lookup for matrices.
namespace bases {

/// The base of each matrix expression of duals. Its members hide those of `MatrixBase`.
template <class Derived>
class DualMatrixBase : public Eigen::MatrixBase<Derived> {
  using D = typename Eigen::internal::traits<Derived>::Scalar;

 public:
  using Eigen::MatrixBase<Derived>::operator=;
  using Eigen::MatrixBase<Derived>::applyOnTheLeft;
  using Eigen::MatrixBase<Derived>::applyOnTheRight;

  /// A tail of value 0 is reflected if it has a slope, as it would be at every point nearby.
  template <class Essential>
  void makeHouseholder(Essential& essential, D& tau, D& beta) const {
    const D head = this->coeff(0);
    const auto tail = this->tail(this->size() - 1);
    const D square = (head * head) + tail.squaredNorm();
    if (square <= std::numeric_limits<D>::min() ||
        std::all_of(tail.begin(), tail.end(), is_constant_zero<D>)) {
      tau = 0;
      beta = head;
      essential.setZero();
    } else {
      beta = head < 0 ? sqrt(square) : -sqrt(square);
      essential = tail / (head - beta);
      tau = (beta - head) / beta;
    }
  }

  void makeHouseholderInPlace(D& tau, D& beta) {
    auto essential = this->tail(this->size() - 1);
    makeHouseholder(essential, tau, beta);
  }

  /// A rotation by the angle 0 is applied like any other.
  void applyOnTheLeft(Index p, Index q, const Eigen::JacobiRotation<D>& rotation) {
    auto x = this->row(p);
    auto y = this->row(q);
    apply_rotation_in_the_plane(x, y, rotation);
  }

  void applyOnTheRight(Index p, Index q, const Eigen::JacobiRotation<D>& rotation) {
    this->transpose().applyOnTheLeft(p, q, rotation.transpose());
  }

  /// The norm, scaled by the largest value. The scale is a constant, so no derivative overflows.
  [[nodiscard]] D stableNorm() const {
    const auto largest = value_of(this->template lpNorm<Eigen::Infinity>());
    const auto unit =
        std::clamp(largest, std::numeric_limits<D>::min(), std::numeric_limits<D>::max());
    return (*this / unit).norm() * unit;
  }

  [[nodiscard]] D blueNorm() const { return stableNorm(); }
  [[nodiscard]] D hypotNorm() const { return stableNorm(); }
};

}  // namespace bases

/// A plain matrix of duals with Eigen's default alignment, and the same matrix without it.
template <class M>
concept AlignedDuals = OfDuals<M> && std::is_base_of_v<Eigen::PlainObjectBase<M>, M> &&
                       (int{M::Options} & Eigen::DontAlign) == 0;

template <class M>
using Unaligned = Eigen::Matrix<typename M::Scalar, M::RowsAtCompileTime, M::ColsAtCompileTime,
                                int{M::Options} | Eigen::DontAlign, M::MaxRowsAtCompileTime,
                                M::MaxColsAtCompileTime>;

/// An LU decomposition that keeps its matrix for `determinant`: at a singular matrix the factors
/// have no derivatives, but the determinant has. Lu is Eigen's own class, instantiated on an
/// unaligned matrix type so that it escapes the specialisations below.
template <class Lu>
class LuWithMatrix : public Lu {
 public:
  LuWithMatrix() = default;
  explicit LuWithMatrix(Index /*rows*/, Index /*cols*/ = 0) {}

  template <class Input>
  explicit LuWithMatrix(const Eigen::EigenBase<Input>& matrix) {
    compute(matrix);
  }

  template <class Input>
  LuWithMatrix& compute(const Eigen::EigenBase<Input>& matrix) {
    Lu::compute(matrix_ = matrix.derived());
    return *this;
  }

  [[nodiscard]] auto determinant() const { return matrix_.determinant(); }
  [[nodiscard]] auto image(const auto& /*matrix*/) const { return Lu::image(matrix_); }

 private:
  typename Lu::MatrixType matrix_;
};

/// What stands in for a decomposition that has no derivative at the identity.
template <class Matrix>
struct NoDerivative {
  static_assert(always_false<Matrix>,
                "pleach: SVDs, eigensolvers and Schur, Hessenberg and tridiagonal forms take no "
                "duals, as they have no derivative at the identity: use LLT, LDLT, LU, QR or "
                "completeOrthogonalDecomposition");
};

}  // namespace pleach::detail

namespace Eigen {

/// Eigen's plane rotation, by formulas that hold through the angle 0.
template <pleach::detail::Sloped D>
class JacobiRotation<D> {
 public:
  using RealScalar = D;

  JacobiRotation() = default;
  JacobiRotation(const D& c, const D& s) : c_(c), s_(s) {}

  D& c() { return c_; }
  D& s() { return s_; }
  [[nodiscard]] D c() const { return c_; }
  [[nodiscard]] D s() const { return s_; }

  JacobiRotation operator*(const JacobiRotation& other) const {
    return {(c_ * other.c_) - (s_ * other.s_), (c_ * other.s_) + (s_ * other.c_)};
  }
  [[nodiscard]] JacobiRotation transpose() const { return {c_, -s_}; }
  [[nodiscard]] JacobiRotation adjoint() const { return transpose(); }

  /// Becomes the rotation whose transpose takes (p, q) to (r, 0).
  void makeGivens(const D& p, const D& q, D* r = nullptr) {
    const D length = hypot(p, q);
    *this = length == 0 ? JacobiRotation(1, 0) : JacobiRotation(p / length, -q / length);
    if (r != nullptr) *r = length;
  }

  /// Becomes the least rotation that diagonalises [x y; y z]. False if it is the identity.
  bool makeJacobi(const D& x, const D& y, const D& z) {
    const D gap = x - z;
    makeGivens(hypot(gap, 2 * y) + (gap > 0 ? gap : -gap), gap > 0 ? 2 * y : -2 * y);
    return !pleach::detail::is_constant_zero(s_);
  }

  template <class Derived>
  bool makeJacobi(const MatrixBase<Derived>& m, Index p, Index q) {
    return makeJacobi(m.coeff(p, p), m.coeff(p, q), m.coeff(q, q));
  }

  /// `LLT::rankUpdate` finds this by argument-dependent lookup.
  template <class X, class Y>
  friend void apply_rotation_in_the_plane(DenseBase<X>& x, DenseBase<Y>& y,
                                          const JacobiRotation& rotation) {
    for (Index i = 0; i < x.size(); ++i) {
      const D first = x(i);
      x(i) = (rotation.c_ * first) + (rotation.s_ * y(i));
      y(i) = (rotation.c_ * y(i)) - (rotation.s_ * first);
    }
  }

 private:
  D c_;
  D s_;
};

namespace internal {

template <pleach::detail::OfDuals Derived>
struct dense_xpr_base<Derived, MatrixXpr> {
  using type = pleach::detail::bases::DualMatrixBase<Derived>;
};

/// Substitution for one right side. Eigen's versions for several, or a short one, skip no zeros.
template <class Lhs, pleach::detail::OfDuals Rhs, int Side, int Mode>
struct triangular_solver_selector<Lhs, Rhs, Side, Mode, NoUnrolling, 1> {
  static void run(const Lhs& lhs, Rhs& rhs) {
    constexpr bool forward = ((Mode & Lower) != 0) == (Side == OnTheLeft);
    const evaluator<Lhs> triangle(lhs);
    const Index n = lhs.rows();
    for (Index step = 0; step < n; ++step) {
      const Index j = forward ? step : n - 1 - step;
      if (pleach::detail::is_constant_zero(rhs.coeff(j))) continue;
      if constexpr ((Mode & UnitDiag) == 0) rhs.coeffRef(j) /= triangle.coeff(j, j);
      const auto x = rhs.coeff(j);
      for (Index i = forward ? j + 1 : 0; i < (forward ? n : j); ++i) {
        rhs.coeffRef(i) -= x * (Side == OnTheLeft ? triangle.coeff(i, j) : triangle.coeff(j, i));
      }
    }
  }
};

template <class Derived, int Size>
struct determinant_impl;

/// The determinant is smooth at singular matrices, where LU is not. So this eliminates with full
/// pivoting, and leaves the smallest pivots to Eigen's 4 x 4 formula, which does not divide.
template <pleach::detail::OfDuals Derived, int Size>
  requires(Size == Dynamic || Size > 4)
struct determinant_impl<Derived, Size> {
  using D = typename traits<Derived>::Scalar;

  static D run(const Derived& matrix) {
    Matrix<D, Dynamic, Dynamic> a = matrix;
    D product = 1;
    Index n = a.rows();
    while (n > 4) {
      Index row = 0;
      Index col = 0;
      const auto size = [](const D& x) { return numext::abs(value_of(x)); };
      if (a.topLeftCorner(n, n).unaryExpr(size).maxCoeff(&row, &col) == 0) return 0;
      --n;
      a.row(row).swap(a.row(n));
      a.col(col).swap(a.col(n));
      product *= (row == n) == (col == n) ? a(n, n) : -a(n, n);
      for (Index j = 0; j < n; ++j) a.col(j).head(n) -= a.col(n).head(n) * (a(n, j) / a(n, n));
    }
    Matrix<D, 4, 4> rest = Matrix<D, 4, 4>::Identity();
    rest.topLeftCorner(n, n) = a.topLeftCorner(n, n);
    return product * rest.determinant();
  }
};

}  // namespace internal

// From Eigen 5 on, these classes have a second parameter.
#if EIGEN_VERSION_AT_LEAST(3, 4, 90)
#define PLEACH_AND(parameter) , parameter
#else
#define PLEACH_AND(parameter)
#endif

#define PLEACH_LU(Lu)                                                                         \
  template <pleach::detail::AlignedDuals M PLEACH_AND(class P)>                               \
  class Lu<M PLEACH_AND(P)>                                                                   \
      : public pleach::detail::LuWithMatrix<Lu<pleach::detail::Unaligned<M> PLEACH_AND(P)>> { \
    using Lu::LuWithMatrix::LuWithMatrix;                                                     \
  };
PLEACH_LU(PartialPivLU)
PLEACH_LU(FullPivLU)

template <pleach::detail::OfDuals M PLEACH_AND(int Options)>
class BDCSVD<M PLEACH_AND(Options)> : pleach::detail::NoDerivative<M> {};
template <pleach::detail::OfDuals M, int Options>
class JacobiSVD<M, Options> : pleach::detail::NoDerivative<M> {};

#undef PLEACH_LU
#undef PLEACH_AND

// The other eigensolvers are built on these.
template <class M>
class HessenbergDecomposition;
template <class M>
class Tridiagonalization;
template <class M>
class SelfAdjointEigenSolver;
template <class M>
class RealQZ;

template <pleach::detail::OfDuals M>
class HessenbergDecomposition<M> : pleach::detail::NoDerivative<M> {};
template <pleach::detail::OfDuals M>
class Tridiagonalization<M> : pleach::detail::NoDerivative<M> {};
template <pleach::detail::OfDuals M>
class SelfAdjointEigenSolver<M> : pleach::detail::NoDerivative<M> {};
template <pleach::detail::OfDuals M>
class RealQZ<M> : pleach::detail::NoDerivative<M> {};

}  // namespace Eigen
