// Gram for the RBF kernel with gradients.
//
// With e = (x - y) / lengthscale entry by entry, and k the RBF kernel, a pair of points makes the
// block
//
//     k T [  1   e'       ] T,    T = diag(1, 1 / lengthscale).
//         [ -e   I - e e' ]
//
// The middle is rank one plus diagonal, so applying it costs O(d), not O(d^2). It has no units, so
// T is applied apart from it, and no power of a lengthscale can overflow on the way.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/kernel/evaluation/gram.hpp>
#include <pleach/kernel/evaluation/inputs.hpp>
#include <pleach/kernel/evaluation/measures.hpp>
#include <pleach/kernel/evaluation/multi_output.hpp>
#include <pleach/kernel/evaluation/weights.hpp>
#include <pleach/kernel/functions/kernels.hpp>
#include <pleach/pairwise.hpp>

#include <Eigen/Core>

namespace pleach::detail {

template <class S>
class Gram<RbfWithGradient, S, true> {
  using Wide = Deferred<double, S>;
  using Column = Eigen::Array<Wide, tile_size, 1>;
  using Columns = Eigen::Array<Wide, tile_size, Eigen::Dynamic>;
  using ColumnsMap = Eigen::Map<Columns>;

 public:
  Gram(const RbfWithGradient& kernel, const Inputs<S>& inputs)
      : kernel_(kernel),
        inputs_(inputs),
        rbf_(Rbf{kernel.lengthscale}, inputs),
        t_(inputs.dim() + 1) {
    t_[0] = 1;
    for (Index a = 0; a < dim(); ++a) t_[a + 1] = 1 / kernel.lengthscale.of_column(a);
  }

  [[nodiscard]] Outputs outputs() const { return {p(), p()}; }
  [[nodiscard]] double entry_cost() const { return 32 / static_cast<double>(p()); }

  [[nodiscard]] S at(Index row, Index col) const {
    return entry(rbf_.at(row / p(), col / p()), row, col);
  }

  [[nodiscard]] Matrix<S> dense(const Sweep& sweep) const {
    const Matrix<S> k = to_dense(source(), inputs_.symmetric ? Cover::upper : Cover::whole, sweep);
    Matrix<S> result(k.rows() * p(), k.cols() * p());
    for (Index col = 0; col < result.cols(); ++col) {
      for (Index row = 0; row < result.rows(); ++row) {
        result(row, col) = entry(k(row / p(), col / p()), row, col);
      }
    }
    return result;
  }

  /// With B = v_0 + e . v, a pair adds k B to the value, and k (v - e B) to the gradient.
  [[nodiscard]] Matrix<S> product(const Matrix<S>& V, bool transposed, const Sweep& sweep) const {
    if (transposed) return Gram(kernel_, inputs_.transpose()).product(V, false, sweep);
    const Matrix<Wide> right = times_t(V.template cast<double>());
    Sums sums(inputs_.x.size(), V.cols() * p());
    const auto add = [&](Index first, Index j, const Column& k, const Columns& e) {
      for (Index c = 0; c < V.cols(); ++c) {
        const double* const v = &right(j * p(), c);
        const Column B = v[0] + dot(e, [&](Index a) { return v[a + 1]; });
        ColumnsMap out(sums.panel(first, c * p()), tile_size, p());
        out.col(0) += k * B;
        for (Index a = 0; a < dim(); ++a) out.col(a + 1) += k * (v[a + 1] - (e.col(a) * B));
      }
    };
    for_each_column(V.cols(), sweep, add);
    return times_t(by_outputs(sums.matrix<Wide>(), p())).template cast<S>();
  }

  /// For weights u and v that include T, and A = u_0 - e . u, a pair adds s = k (A B + u . v). With
  /// t = k (A v - B u), ds/de = t - e s, and -l ds/dl = e (2 t - e s) + 2 k u v, entry by entry.
  RbfWithGradient derivative(const Weights<S>& W, DerivativeParts /*parts*/, PointDerivatives& out,
                             const Sweep& sweep) const {
    const Points<Wide> left(by_points(times_t(W.U.template cast<double>()), p()), Padding::zero);
    const Matrix<Wide> right = times_t(W.right_factor().template cast<double>());
    Sums by_x(inputs_.x.size(), dim());
    Sums by_log_length(inputs_.x.size(), dim());
    Matrix<Wide> by_y = Matrix<Wide>::Zero(inputs_.y.size(), dim());
    const auto add = [&](Index first, Index j, const Column& k, const Columns& e) {
      for (Index c = 0; c < right.cols(); ++c) {
        const Eigen::Map<const Columns> u(left.panel(first, c * p()), tile_size, p());
        const double* const v = &right(j * p(), c);
        const Column A = u.col(0) - dot(e, [&](Index a) { return u.col(a + 1); });
        const Column B = v[0] + dot(e, [&](Index a) { return v[a + 1]; });
        const Column s = k * ((A * B) + dot(u.rightCols(dim()), [&](Index a) { return v[a + 1]; }));
        for (Index a = 0; a < dim(); ++a) {
          const Column t = k * ((A * v[a + 1]) - (B * u.col(a + 1)));
          const Column by_difference = t_[a + 1] * (t - (e.col(a) * s));
          Eigen::Map<Column>(by_x.panel(first, a)) += by_difference;
          by_y(j, a) -= by_difference.sum();
          Eigen::Map<Column>(by_log_length.panel(first, a)) -=
              (e.col(a) * ((2 * t) - (e.col(a) * s))) + (2 * k * u.col(a + 1) * v[a + 1]);
        }
      }
    };
    for_each_column(right.cols(), sweep, add);

    add_scaled(out.x, by_x, [](Index /*k*/) { return 1.0; });
    if (out.y.rows() > 0) out.y += by_y;
    const Vector<Wide> totals = by_log_length.matrix<Wide>().colwise().sum();
    Vector<Wide> by_lengths = Vector<Wide>::Zero(kernel_.lengthscale.size());
    for (Index a = 0; a < dim(); ++a) {
      by_lengths[by_lengths.size() == 1 ? 0 : a] += totals[a] * t_[a + 1];
    }
    return {by_lengths};
  }

 private:
  [[nodiscard]] Index dim() const { return inputs_.dim(); }
  [[nodiscard]] Index p() const { return dim() + 1; }
  [[nodiscard]] KernelSource<S> source() const {
    return {rbf_, inputs_.x.size(), inputs_.y.size()};
  }

  /// Applies T to each point's rows.
  [[nodiscard]] Matrix<Wide> times_t(Matrix<Wide> V) const {
    for (Index c = 0; c < V.cols(); ++c) {
      for (Index first = 0; first < V.rows(); first += p()) {
        for (Index a = 1; a < p(); ++a) V(first + a, c) *= t_[a];
      }
    }
    return V;
  }

  /// sum_a columns.col(a) factor(a).
  template <class Block, class Factor>
  static Column dot(const Block& columns, const Factor& factor) {
    Column sum = Column::Zero();
    for (Index a = 0; a < columns.cols(); ++a) sum += columns.col(a) * factor(a);
    return sum;
  }

  [[nodiscard]] S entry(double k, Index row, Index col) const {
    const auto e = [&](Index a) {
      return t_[a + 1] * (double{inputs_.x(row / p(), a)} - inputs_.y(col / p(), a));
    };
    const Index a = row % p();
    const Index b = col % p();
    const double left = a == 0 ? k : -k * e(a - 1);
    const double middle = (a > 0 && a == b ? k : 0) + (b == 0 ? left : left * e(b - 1));
    return static_cast<S>(middle * t_[a] * t_[b]);
  }

  /// Calls `visit(first, j, k, e)` for point j of y against each panel of x.
  template <class Visit>
  void for_each_column(Index width, Sweep sweep, const Visit& visit) const {
    using Lanes = Eigen::Map<const Eigen::Array<S, tile_size, 1>>;
    const auto visit_tile = [&](const Tile<S>& tile) {
      Columns e(tile_size, dim());
      for (Index j = 0; j < tile.cols; ++j) {
        for (Index a = 0; a < dim(); ++a) {
          const Column x = Lanes(inputs_.x.panel(tile.row, a)).template cast<double>();
          e.col(a) = t_[a + 1] * (x - double{inputs_.y(tile.col + j, a)});
        }
        visit(tile.row, tile.col + j, Lanes(tile.column(j)).template cast<double>(), e);
      }
    };
    sweep.visit_cost = 32 * static_cast<double>(p() * width);
    for_each_tile_two_sided(source(), Cover::whole, visit_tile, sweep);
  }

  RbfWithGradient kernel_;
  Inputs<S> inputs_;
  Tiles<Rbf, S> rbf_;
  Vector<Wide> t_;  // T's diagonal.
};

}  // namespace pleach::detail
