// The algebra of a lazy view, without its noise: R G C', where G is the Gram matrix of the points
// that the view touches, and R and C pick its rows and columns. Every slice, repeat and transpose
// has this form, so each pair of points is evaluated at most once, and only if it is shown.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/kernel/evaluation/gram.hpp>
#include <pleach/kernel/evaluation/inputs.hpp>
#include <pleach/kernel/evaluation/multi_output.hpp>
#include <pleach/kernel/evaluation/rbf_with_gradient.hpp>
#include <pleach/kernel/evaluation/weights.hpp>
#include <pleach/kernel/matrix/selection.hpp>
#include <pleach/tree.hpp>

#include <Eigen/Core>

#include <utility>

namespace pleach::detail {

template <class K, class S>
class View {
 public:
  /// `rows` views the outputs of `inputs.x`, and `cols` those of `inputs.y`.
  View(const K& kernel, const Inputs<S>& inputs, Outputs outputs, const Selection& rows,
       const Selection& cols)
      : rows_(rows, outputs.rows),
        cols_(cols, outputs.cols),
        inputs_(touched(inputs)),
        gram_(kernel, inputs_) {}

  /// The points that it touches.
  [[nodiscard]] const Inputs<S>& inputs() const { return inputs_; }

  /// The ratio of the most to the fewest times that the view shows an entry of G.
  [[nodiscard]] double repeats() const {
    return rows_.outputs.unevenness() * cols_.outputs.unevenness();
  }

  [[nodiscard]] S at(Index i, Index j) const {
    return gram_.at(rows_.outputs[i], cols_.outputs[j]);
  }

  [[nodiscard]] Matrix<S> dense(const Sweep& sweep) const {
    const Selection& R = rows_.outputs;
    const Selection& C = cols_.outputs;
    if (R.is_identity() && C.is_identity()) return gram_.dense(sweep);
    // A view of a few outputs of each point, say the values without the gradients, is far smaller
    // than G, so its entries are computed one by one.
    const bool sparse =
        bytes_of<S>(R.extent(), C.extent()) > (4 * bytes_of<S>(R.size(), C.size())) + 1e6;
    const Matrix<S> G = sparse ? Matrix<S>() : gram_.dense(sweep);
    Matrix<S> result(R.size(), C.size());
    for (Index j = 0; j < C.size(); ++j) {
      for (Index i = 0; i < R.size(); ++i) result(i, j) = sparse ? at(i, j) : G(R[i], C[j]);
    }
    return result;
  }

  [[nodiscard]] Matrix<S> product(const Matrix<S>& V, bool transposed, const Sweep& sweep) const {
    return product_by(gram_, V, transposed, sweep);
  }

  /// The view's product, with `gram` in place of G: a fast sum, for example.
  template <class G>
  [[nodiscard]] Matrix<S> product_by(const G& gram, const Matrix<S>& V, bool transposed,
                                     const Sweep& sweep) const {
    const Selection& from = transposed ? rows_.outputs : cols_.outputs;
    const Selection& to = transposed ? cols_.outputs : rows_.outputs;
    if (from.is_identity()) return to.gather(gram.product(V, transposed, sweep));
    return to.gather(gram.product(from.scatter(V), transposed, sweep));
  }

  [[nodiscard]] KernelDerivative<K, S> derivative(Weights<S> W, DerivativeParts parts,
                                                  const Sweep& sweep) const {
    W.U = rows_.outputs.scatter(std::move(W.U));
    if (W.V) {
      W.V = cols_.outputs.scatter(std::move(*W.V));
    } else if (!cols_.outputs.is_identity()) {
      W.U = cols_.outputs.template scatter<S>(W.U.transpose()).transpose();
    }
    PointDerivatives out{Eigen::MatrixXd::Zero(parts.x1 ? rows_.points.size() : 0, inputs_.dim()),
                         Eigen::MatrixXd::Zero(parts.x2 ? cols_.points.size() : 0, inputs_.dim())};
    K by_kernel = gram_.derivative(W, parts, out, sweep);
    return {parts.kernel ? std::move(by_kernel) : zeros_like(by_kernel),
            parts.x1 ? rows_.points.template scatter<S>(out.x.cast<S>()) : Matrix<S>(),
            parts.x2 ? cols_.points.template scatter<S>(out.y.cast<S>()) : Matrix<S>()};
  }

 private:
  [[nodiscard]] Inputs<S> touched(const Inputs<S>& inputs) const {
    const bool symmetric = inputs.symmetric && rows_.points == cols_.points;
    const Points<S> x = rows_.of(inputs.x);
    return {x, symmetric ? x : cols_.of(inputs.y), symmetric};
  }

  Footprint rows_;
  Footprint cols_;
  Inputs<S> inputs_;
  Gram<K, S> gram_;
};

}  // namespace pleach::detail
