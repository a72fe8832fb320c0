// Runs of variables as the inputs and outputs of a block, and the blocks for broadcasts and sums.
//
// Any Eigen code can be differentiated by the tape's scalar nodes alone. For `Var`, these blocks
// replace the operations that would otherwise record a node for each entry.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/grad/reverse/runs.hpp>
#include <pleach/grad/reverse/tape.hpp>
#include <pleach/grad/reverse/var.hpp>
#include <pleach/scalar.hpp>
#include <pleach/tree/meta.hpp>

#include <Eigen/Core>

#include <algorithm>
#include <atomic>
#include <type_traits>

namespace pleach::detail {

/// Where the adjoints of a run of `Var`s go. Both arrays are null for a block's own output.
template <class T>
struct Links {
  Index size = 0;  ///< 0 if all are constants.
  Slot first = 0;
  const Slot* slots = nullptr;  ///< Null if they count up from `first`.
  const T* slopes = nullptr;    ///< Null if all are 1.

  Links() = default;

  /// Of `count` variables, whose values go to `values` unless that is null.
  Links(const Var<T>* x, Index count, T* values) {
    std::atomic<bool> scattered = false;
    std::atomic<bool> scaled = false;
    for_each_range(count, [&](Index begin, Index end) {
      T* const to = values != nullptr ? values + begin : nullptr;
      const RunShape shape = read_run<T>(x + begin, end - begin, x->id + to_size(begin), to, {});
      if (shape.scattered) scattered = true;
      if (shape.scaled) scaled = true;
    });
    if (std::all_of(x, x + count, [](const Var<T>& v) { return v.id == 0; })) return;
    Tape<T>* const tape = Tape<T>::active();
    if (tape == nullptr) Tape<T>::refuse();
    size = count;
    first = tape->slot(x->id);
    if (!scattered && !scaled) return;
    Slot* const to_slots = scattered ? tape->kept().template take<Slot>(count) : nullptr;
    T* const to_slopes = scaled ? tape->kept().template take<T>(count) : nullptr;
    for_each_range(count, [=](Index begin, Index end) {
      if (to_slopes != nullptr) read_run<T>(x + begin, end - begin, 0, {}, to_slopes + begin);
      for (Index k = begin; k < end && to_slots != nullptr; ++k) to_slots[k] = tape->slot(x[k].id);
    });
    slots = to_slots;
    slopes = to_slopes;
  }

  /// Adds the adjoint of each `Var` to that of its variable.
  void add(T* adjoints, const T* from) const {
    Index done = 0;
    if constexpr (std::is_floating_point_v<T>) {
      done = slots != nullptr ? 0 : size - (size % 16);
      with_simd<T>([=, by = slopes, to = adjoints + first]<class P>() {
        for (Index k = 0; k < done; k += P::size) {
          const P adjoint = P::load(from + k);
          const P slope = by != nullptr ? P::load(by + k) : P(1);
          (P::load(to + k) + select(adjoint == 0 || slope == 0, 0, adjoint * slope)).store(to + k);
        }
      });
    }
    for (Index k = done; k < size; ++k) {
      adjoints[slots != nullptr ? slots[k] : first + k] +=
          slopes != nullptr ? pulled(from[k], slopes[k]) : from[k];
    }
  }
};

/// x += sign times a vector, which is repeated for each of `rows` or of `cols`. x is column-major.
template <class T>
void add_broadcast(Var<T>* x, Index rows, Index cols, const Var<T>* vector, bool down, int sign) {
  Tape<T>& tape = *Tape<T>::active();
  Eigen::Map<Matrix<T>> values(tape.scratch().template take<T>(rows * cols), rows, cols);
  const Links<T> to_matrix(x, rows * cols, values.data());
  const Links<T> to_vector(vector, down ? cols : rows, nullptr);
  const VarId first = tape.block(rows * cols, [=](const typename Tape<T>::Backward& back) {
    to_matrix.add(back.adjoints, back.own);
    const Eigen::Map<const Matrix<T>> own(back.own, rows, cols);
    Eigen::Map<Vector<T>> sums(back.scratch.template take<T>(down ? cols : rows),
                               down ? cols : rows);
    if (!down) sums.setZero();
    for (Index j = 0; j < cols; ++j) {
      if (down) sums[j] = own.col(j).sum();
      if (!down) sums += own.col(j);
    }
    sums *= T(sign);
    to_vector.add(back.adjoints, sums.data());
  });
  const Vector<T> terms = Vector<T>::NullaryExpr(
      down ? cols : rows, [=](Index k) -> T { return T(sign) * vector[k].value; });
  for (Index j = 0; j < cols; ++j) {
    if (down) values.col(j).array() += terms[j];
    if (!down) values.col(j) += terms;
  }
  set_variables(x, values.data(), rows * cols, first);
}

/// The matrix inside any `.array()` and `.matrix()`, whose evaluation may be a block.
template <class X>
decltype(auto) unwrapped(const X& x) {
  if constexpr (is_instance<X, Eigen::ArrayWrapper> || is_instance<X, Eigen::MatrixWrapper>) {
    return unwrapped(x.nestedExpression());
  } else {
    return x;
  }
}

/// `dst += sign * repeated`, where `repeated` comes from `rowwise()` or `colwise()`.
template <class Dst, class X, int Down, int Across>
void add_repeated(Dst& dst, const Eigen::Replicate<X, Down, Across>& repeated, int sign,
                  const auto& prepare) {
  using V = typename Dst::Scalar;
  const typename X::PlainObject vector = repeated.nestedExpression();  // It may refer to dst.
  const Index rows = repeated.rows();
  const Index cols = repeated.cols();
  prepare();
  eigen_assert(dst.rows() == rows && dst.cols() == cols);
  if (dst.size() < 32 || Tape<decltype(V::value)>::active() == nullptr) {
    for (Index j = 0; j < cols; ++j) {
      for (Index i = 0; i < rows; ++i) dst(i, j) += sign * vector[Across == 1 ? j : i];
    }
  } else {
    add_broadcast(dst.data(), Dst::IsRowMajor ? cols : rows, Dst::IsRowMajor ? rows : cols,
                  vector.data(), (Across == 1) != bool{Dst::IsRowMajor}, sign);
  }
}

/// The sign with which an operation of Eigen's takes its second operand, if that is a `Var`.
template <class Op>
inline constexpr int sign_of = 0;
template <class T>
inline constexpr int sign_of<Eigen::internal::scalar_sum_op<Var<T>, Var<T>>> = 1;
template <class T>
inline constexpr int sign_of<Eigen::internal::scalar_difference_op<Var<T>, Var<T>>> = -1;
template <class T>
inline constexpr int sign_of<Eigen::internal::add_assign_op<Var<T>, Var<T>>> = 1;
template <class T>
inline constexpr int sign_of<Eigen::internal::sub_assign_op<Var<T>, Var<T>>> = -1;

/// A row repeated downwards or a column repeated across, added to a matrix that owns its entries.
template <class Dst, class Op, class X, int Down, int Across>
concept SumWithRepeated = sign_of<Op> != 0 && std::is_base_of_v<Eigen::PlainObjectBase<Dst>, Dst> &&
                          !Dst::IsVectorAtCompileTime &&
                          ((Across == 1 && X::RowsAtCompileTime == 1) ||
                           (Down == 1 && X::ColsAtCompileTime == 1 && Across != 1));

/// The sum of an expression's entries as one block. Floats are added in double.
template <class T, class Evaluator>
struct SumOfVars {
  template <class Op, class Xpr>
  static Var<T> run(const Evaluator& entries, const Op& /*op*/, const Xpr& xpr) {
    Tape<T>* const tape = Tape<T>::active();
    const Index inner = xpr.innerSize();
    const Index outer = xpr.outerSize();
    if (xpr.size() < 8 || tape == nullptr) {
      Var<T> sum;
      for (Index j = 0; j < outer; ++j) {
        for (Index i = 0; i < inner; ++i) sum += entries.coeffByOuterInner(j, i);
      }
      return sum;
    }
    // Not the tape's scratch, which an entry's own evaluation may use.
    Vector<Var<T>> terms(xpr.size());
    std::conditional_t<std::is_same_v<T, float>, double, T> sum = 0;
    Var<T>* next = terms.data();
    for (Index j = 0; j < outer; ++j) {
      decltype(sum) part = 0;  // Unlike the whole sum, this stays in a register.
      for (Index i = 0; i < inner; ++i, ++next) {
        *next = entries.coeffByOuterInner(j, i);
        part += next->value;
      }
      sum += part;
    }
    const Links<T> links(terms.data(), terms.size(), nullptr);
    if (links.size == 0) return sum;
    const auto rule = [links](const typename Tape<T>::Backward& back) {
      T* const each = back.scratch.template take<T>(links.size);
      std::fill_n(each, links.size, *back.own);
      links.add(back.adjoints, each);
    };
    return {static_cast<T>(sum), T(1), tape->block(1, rule)};
  }
};

}  // namespace pleach::detail

namespace Eigen::internal {

/// `dst = a.rowwise() + b`, and the like.
template <class Dst, class Op, class A, class X, int Down, int Across, class T>
  requires pleach::detail::SumWithRepeated<Dst, Op, X, Down, Across>
struct Assignment<Dst, CwiseBinaryOp<Op, A, const Replicate<X, Down, Across>>,
                  assign_op<pleach::Var<T>, pleach::Var<T>>, Dense2Dense, void> {
  static void run(Dst& dst, const auto& src, const auto& /*op*/) {
    pleach::detail::add_repeated(dst, src.rhs(), pleach::detail::sign_of<Op>,
                                 [&] { dst = Dst(pleach::detail::unwrapped(src.lhs())); });
  }
};

/// `dst.rowwise() += b`, and the like.
template <class Dst, class X, int Down, int Across, class Op>
  requires pleach::detail::SumWithRepeated<Dst, Op, X, Down, Across>
struct Assignment<Dst, Replicate<X, Down, Across>, Op, Dense2Dense, void> {
  static void run(Dst& dst, const auto& src, const Op& /*op*/) {
    pleach::detail::add_repeated(dst, src, pleach::detail::sign_of<Op>, [] {});
  }
};

template <class T, class Evaluator>
struct redux_impl<scalar_sum_op<pleach::Var<T>, pleach::Var<T>>, Evaluator, DefaultTraversal,
                  NoUnrolling> : pleach::detail::SumOfVars<T, Evaluator> {};

template <class T, class Evaluator>
struct redux_impl<scalar_sum_op<pleach::Var<T>, pleach::Var<T>>, Evaluator, LinearTraversal,
                  NoUnrolling> : pleach::detail::SumOfVars<T, Evaluator> {};

}  // namespace Eigen::internal
