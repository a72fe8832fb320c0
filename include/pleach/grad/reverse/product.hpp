// A product of matrices as one block of the tape, on the engine's vector code and threads.
#pragma once

#include <pleach/core/parallel.hpp>
#include <pleach/core/types.hpp>
#include <pleach/grad/reverse/blocks.hpp>
#include <pleach/grad/reverse/runs.hpp>
#include <pleach/grad/reverse/tape.hpp>
#include <pleach/grad/reverse/var.hpp>
#include <pleach/pairwise.hpp>
#include <pleach/scalar.hpp>

#include <Eigen/Core>

#include <algorithm>
#include <type_traits>

namespace pleach::detail {

/// A dense matrix in either storage order.
template <class T>
struct Factor {
  const T* data;
  Index rows;
  Index cols;
  bool row_major;

  const T& operator()(Index i, Index j) const {
    return data[row_major ? (i * cols) + j : i + (j * rows)];
  }
  [[nodiscard]] Factor transpose() const { return {data, cols, rows, !row_major}; }

  /// The storage as a column-major block: the transpose, if it is row-major.
  [[nodiscard]] BlockRef<const T> stored() const {
    return row_major ? BlockRef<const T>{data, cols, rows, cols}
                     : BlockRef<const T>{data, rows, cols, rows};
  }
};

/// c += a b, for a column-major c. If `careful`, 0 times anything is 0, as in `pulled`.
template <class T>
void add_matrix_product(T* c, Factor<T> a, Factor<T> b, Arena& scratch, bool careful) {
  if constexpr (PackScalar<T>) {
    if (!careful) {
      constexpr Index strip = 256;
      const bool threaded =
          worth_threads(bytes_of<T>(a.rows, a.cols) * static_cast<double>(b.cols) / 64);
      BlockRef<const T> B{b.data, b.rows, b.cols, b.rows};
      if (b.row_major && b.cols > 1 && b.rows > 1) {
        const BlockRef<T> upright{scratch.take<T>(b.rows * b.cols), b.rows, b.cols, b.rows};
        parallel_for(ceil_div(b.cols, tile_size), threaded, [&](Index t) {
          const Index j = t * tile_size;
          const Index width = std::min(tile_size, b.cols - j);
          transpose_into(upright.col_run(j, width), b.stored().row_run(j, width));
        });
        B = upright;
      }
      const BlockRef<T> C{c, a.rows, b.cols, a.rows};
      const Index panels = ceil_div(a.rows, tile_size);
      return parallel_for(panels * ceil_div(b.cols, strip), threaded, [&](Index t) {
        const Index i = t % panels * tile_size;
        const Index j = t / panels * strip;
        const Index height = std::min(tile_size, a.rows - i);
        const Index width = std::min(strip, b.cols - j);
        add_dense_product<T>(
            C.block(i, j, height, width), 1,
            a.row_major ? a.stored().col_run(i, height) : a.stored().row_run(i, height),
            a.row_major, B.col_run(j, width));
      });
    }
  } else if constexpr (is_dual<T>) {
    if (!careful) {
      // (a + a' e) (b + b' e) = a b + (a' b + a b') e, in each direction.
      using U = decltype(T::value);
      constexpr std::size_t value = std::tuple_size_v<decltype(T::tangent)>;
      const auto part = [&](const Factor<T>& x, std::size_t k) {
        U* const to = scratch.take<U>(x.rows * x.cols);
        std::transform(x.data, x.data + (x.rows * x.cols), to,
                       [k](const T& d) { return k == value ? d.value : d.tangent[k]; });
        return Factor<U>{to, x.rows, x.cols, x.row_major};
      };
      const Factor<U> a0 = part(a, value);
      const Factor<U> b0 = part(b, value);
      const Index size = a.rows * b.cols;
      U* const sum = scratch.take<U>(size);
      for (std::size_t k = 0; k <= value; ++k) {
        std::fill_n(sum, size, U(0));
        add_matrix_product(sum, k == value ? a0 : part(a, k), b0, scratch, false);
        if (k != value) add_matrix_product(sum, a0, part(b, k), scratch, false);
        for (Index e = 0; e < size; ++e) (k == value ? c[e].value : c[e].tangent[k]) += sum[e];
      }
      return;
    }
  }
  for (Index j = 0; j < b.cols; ++j) {
    for (Index k = 0; k < a.cols; ++k) {
      for (Index i = 0; i < a.rows; ++i) {
        c[i + (j * a.rows)] += careful ? pulled(a(i, k), b(k, j)) : a(i, k) * b(k, j);
      }
    }
  }
}

/// One side of a product: a copy of its values, and the links to its variables.
template <class T>
struct Operand {
  Factor<T> values;
  Links<T> links;

  template <class X>
  Operand(const X& expression, Arena& arena) {
    const auto& x = contiguous(expression);
    T* const kept = arena.take<T>(x.size());
    values = {kept, x.rows(), x.cols(), bool{Bare<decltype(x)>::IsRowMajor}};
    if constexpr (std::is_same_v<typename X::Scalar, Var<T>>) {
      links = Links<T>(x.data(), x.size(), kept);
    } else {
      std::copy_n(x.data(), x.size(), kept);
    }
  }

  [[nodiscard]] Operand transpose() const {
    Operand other = *this;
    other.values = values.transpose();
    return other;
  }

  /// Adds a b, the adjoint of this matrix, to those of its variables.
  void pull(Factor<T> a, Factor<T> b, const typename Tape<T>::Backward& back, bool careful) const {
    if (links.size == 0) return;
    const bool direct = links.slots == nullptr && links.slopes == nullptr;
    T* const c = direct ? back.adjoints + links.first : back.scratch.template take<T>(links.size);
    if (!direct) std::fill_n(c, links.size, T(0));
    // A row-major a b is stored as the column-major b^T a^T.
    if (values.row_major) a = std::exchange(b, a.transpose()).transpose();
    add_matrix_product(c, a, b, back.scratch, careful);
    if (!direct) links.add(back.adjoints, c);
  }

 private:
  template <class X>
  static decltype(auto) contiguous(const X& x) {
    return x.eval();
  }
  template <class X>
    requires std::is_base_of_v<Eigen::PlainObjectBase<std::remove_const_t<X>>, X>
  static const Eigen::Transpose<X>& contiguous(const Eigen::Transpose<X>& x) {
    return x;
  }
};

/// Sets a column-major `out` to a b. For c = a b, the adjoints are c' b^T for a and a^T c' for b.
template <class T>
void record_product(Var<T>* out, const Operand<T>& a, const Operand<T>& b, Arena& scratch) {
  const Index rows = a.values.rows;
  const Index cols = b.values.cols;
  T* const c = scratch.take<T>(rows * cols);
  std::fill_n(c, rows * cols, T(0));
  add_matrix_product(c, a.values, b.values, scratch, false);
  if (a.links.size + b.links.size == 0) {
    std::copy_n(c, rows * cols, out);
    return;
  }
  const auto rule = [=, finite = finite_values(c, rows * cols)](const auto& back) {
    const Factor<T> own{back.own, rows, cols, false};
    const bool careful = !finite || !finite_values(back.own, rows * cols);
    a.pull(own, b.values.transpose(), back, careful);
    b.pull(a.values.transpose(), own, back, careful);
  };
  set_variables(out, c, rows * cols, Tape<T>::active()->block(rows * cols, rule));
}

/// A product that involves `Var`s. An inner product is a sum, which has its own block.
template <class A, class B>
concept ProductOfVars =
    Dense<A> && Dense<B> && (is_var<typename A::Scalar> || is_var<typename B::Scalar>) &&
    is_var<std::common_type_t<typename A::Scalar, typename B::Scalar>> &&
    (A::RowsAtCompileTime != 1 || B::ColsAtCompileTime != 1);

template <class X>
concept SmallMatrix = X::MaxSizeAtCompileTime != Eigen::Dynamic && X::MaxSizeAtCompileTime <= 36;

}  // namespace pleach::detail

namespace Eigen::internal {

template <class A, class B>
  requires pleach::detail::ProductOfVars<A, B>
struct product_type<A, B> {
  static constexpr bool tiny = pleach::detail::SmallMatrix<A> && pleach::detail::SmallMatrix<B>;
  static constexpr int value = tiny ? CoeffBasedProductMode : GemmProduct;
  static constexpr int ret = value;
};

template <class A, class B>
  requires pleach::detail::ProductOfVars<A, B>
struct generic_product_impl<A, B, DenseShape, DenseShape, GemmProduct> {
  using Scalar = typename Product<A, B>::Scalar;
  using Result = typename Product<A, B>::PlainObject;

  template <class Dst>
  static void evalTo(Dst& dst, const A& a, const B& b) {
    using T = decltype(Scalar::value);
    if constexpr (std::is_base_of_v<PlainObjectBase<Dst>, Dst>) {
      eigen_assert(dst.rows() == a.rows() && dst.cols() == b.cols());
      pleach::detail::Arena untaped;
      auto* const tape = pleach::detail::Tape<T>::active();
      const pleach::detail::Operand<T> left(a, tape != nullptr ? tape->kept() : untaped);
      const pleach::detail::Operand<T> right(b, tape != nullptr ? tape->kept() : untaped);
      record_product(dst.data(), Dst::IsRowMajor ? right.transpose() : left,
                     Dst::IsRowMajor ? left.transpose() : right,
                     tape != nullptr ? tape->scratch() : untaped);
    } else {
      dst = evaluate(a, b);
    }
  }

  static void addTo(auto& dst, const A& a, const B& b) { dst += evaluate(a, b); }
  static void subTo(auto& dst, const A& a, const B& b) { dst -= evaluate(a, b); }
  static void scaleAndAddTo(auto& dst, const A& a, const B& b, const Scalar& scale) {
    dst += scale * evaluate(a, b);
  }

 private:
  static Result evaluate(const A& a, const B& b) {
    Result result;
    result.resize(a.rows(), b.cols());
    evalTo(result, a, b);
    return result;
  }
};

}  // namespace Eigen::internal
