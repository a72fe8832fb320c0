// Gram for the RBF kernel with gradients.
//
// With D = x - y, w = 1 / lengthscale^2, e = w D entry by entry, and k the RBF kernel, a pair of
// points makes the block
//
//     k [  1   e'             ]
//       [ -e   diag(w) - e e' ],
//
// which is rank one plus diagonal, so applying it costs O(d), not O(d^2).
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/kernel/gram.hpp>
#include <pleach/kernel/inputs.hpp>
#include <pleach/kernel/kernels.hpp>
#include <pleach/kernel/measures.hpp>
#include <pleach/kernel/multi_output.hpp>
#include <pleach/kernel/weights.hpp>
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
      : kernel_(kernel), inputs_(inputs), rbf_(Rbf{kernel.lengthscale}, inputs), w_(inputs.dim()) {
    for (Index k = 0; k < w_.size(); ++k) w_[k] = std::pow(kernel.lengthscale.of_column(k), -2);
  }

  [[nodiscard]] Outputs outputs() const { return {p(), p()}; }
  [[nodiscard]] double entry_cost() const { return 32 / static_cast<double>(p()); }

  [[nodiscard]] S at(Index row, Index col) const {
    return entry(rbf_.at(row / p(), col / p()), row, col);
  }

  [[nodiscard]] Matrix<S> dense(const Sweep& sweep) const {
    const Matrix<S> k = to_dense(rbf_, cover(), sweep);
    Matrix<S> result(k.rows() * p(), k.cols() * p());
    for (Index col = 0; col < result.cols(); ++col) {
      for (Index row = 0; row < result.rows(); ++row) {
        result(row, col) = entry(k(row / p(), col / p()), row, col);
      }
    }
    return result;
  }

  /// With B = v_0 + e . v, a pair adds k B to the value, and k (w v - e B) to the gradient.
  [[nodiscard]] Matrix<S> product(const Matrix<S>& V, bool transposed, const Sweep& sweep) const {
    if (transposed) return Gram(kernel_, inputs_.transpose()).product(V, false, sweep);
    const Matrix<Wide> right = V.template cast<double>();
    Sums sums(inputs_.x.size(), V.cols() * p());
    const auto add = [&](Index first, Index j, const Column& k, const Columns& e) {
      for (Index c = 0; c < V.cols(); ++c) {
        const double* const v = &right(j * p(), c);
        const Column B = v[0] + dot(e, [&](Index a) { return v[a + 1]; });
        ColumnsMap out(sums.panel(first, c * p()), tile_size, p());
        out.col(0) += k * B;
        for (Index a = 0; a < dim(); ++a)
          out.col(a + 1) += k * ((w_[a] * v[a + 1]) - (e.col(a) * B));
      }
    };
    for_each_column(V.cols(), sweep, add);
    return by_outputs(sums.matrix<S>(), p());
  }

  /// With A = u_0 - e . u, a pair adds s = k (A B + sum w u v). With t = k (A v - B u),
  /// ds/dD = w t - e s, and ds/dw = D t - D^2 s / 2 + k u v, each entry by entry.
  RbfWithGradient derivative(const Weights<S>& W, DerivativeParts /*parts*/, PointDerivatives& out,
                             const Sweep& sweep) const {
    const Points<Wide> left(by_points(W.U, p()), Padding::zero);
    const Matrix<Wide> right = W.right_factor().template cast<double>();
    Sums by_x(inputs_.x.size(), dim());
    Sums by_w(inputs_.x.size(), dim());
    Matrix<Wide> by_y = Matrix<Wide>::Zero(inputs_.y.size(), dim());
    const auto add = [&](Index first, Index j, const Column& k, const Columns& e) {
      for (Index c = 0; c < right.cols(); ++c) {
        const Eigen::Map<const Columns> u(left.panel(first, c * p()), tile_size, p());
        const double* const v = &right(j * p(), c);
        const Column A = u.col(0) - dot(e, [&](Index a) { return u.col(a + 1); });
        const Column B = v[0] + dot(e, [&](Index a) { return v[a + 1]; });
        const Column s =
            k * ((A * B) + dot(u.rightCols(dim()), [&](Index a) { return w_[a] * v[a + 1]; }));
        for (Index a = 0; a < dim(); ++a) {
          const Column t = k * ((A * v[a + 1]) - (B * u.col(a + 1)));
          const Column by_difference = (w_[a] * t) - (e.col(a) * s);
          const Column D = e.col(a) / w_[a];
          Eigen::Map<Column>(by_x.panel(first, a)) += by_difference;
          by_y(j, a) -= by_difference.sum();
          Eigen::Map<Column>(by_w.panel(first, a)) +=
              (D * (t - (D * s / 2))) + (k * u.col(a + 1) * v[a + 1]);
        }
      }
    };
    for_each_column(right.cols(), sweep, add);

    add_scaled(out.x, by_x, [](Index /*k*/) { return 1.0; });
    if (out.y.rows() > 0) out.y += by_y;
    const Vector<Wide> totals = by_w.matrix<Wide>().colwise().sum();
    Vector<Wide> by_lengths = Vector<Wide>::Zero(kernel_.lengthscale.size());
    for (Index a = 0; a < dim(); ++a) {
      by_lengths[by_lengths.size() == 1 ? 0 : a] -=
          2 * totals[a] * w_[a] / kernel_.lengthscale.of_column(a);
    }
    return {by_lengths};
  }

 private:
  [[nodiscard]] Index dim() const { return w_.size(); }
  [[nodiscard]] Index p() const { return dim() + 1; }
  [[nodiscard]] Cover cover() const { return inputs_.symmetric ? Cover::upper : Cover::whole; }

  /// sum_a columns.col(a) factor(a).
  template <class Block, class Factor>
  static Column dot(const Block& columns, const Factor& factor) {
    Column sum = Column::Zero();
    for (Index a = 0; a < columns.cols(); ++a) sum += columns.col(a) * factor(a);
    return sum;
  }

  [[nodiscard]] S entry(double k, Index row, Index col) const {
    const auto e = [&](Index a) {
      return w_[a] * (double{inputs_.x(row / p(), a)} - inputs_.y(col / p(), a));
    };
    const Index a = (row % p()) - 1;
    const Index b = (col % p()) - 1;
    const double diagonal = a >= 0 && a == b ? w_[a] : 0;
    return static_cast<S>(k * (diagonal + ((a < 0 ? 1 : -e(a)) * (b < 0 ? 1 : e(b)))));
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
          e.col(a) = w_[a] * (x - double{inputs_.y(tile.col + j, a)});
        }
        visit(tile.row, tile.col + j, Lanes(tile.column(j)).template cast<double>(), e);
      }
    };
    sweep.visit_cost = 32 * static_cast<double>(p() * width);
    for_each_tile_two_sided(rbf_, Cover::whole, visit_tile, sweep);
  }

  RbfWithGradient kernel_;
  Inputs<S> inputs_;
  KernelSource<Rbf, S> rbf_;
  Vector<Wide> w_;
};

}  // namespace pleach::detail
