// The lazy kernel matrix.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/index_list.hpp>
#include <pleach/core/progress.hpp>
#include <pleach/core/types.hpp>
#include <pleach/kernel/evaluation/inputs.hpp>
#include <pleach/kernel/matrix/approximate.hpp>
#include <pleach/kernel/matrix/noise.hpp>
#include <pleach/kernel/matrix/selection.hpp>
#include <pleach/kernel/matrix/stored.hpp>
#include <pleach/kernel/matrix/view.hpp>
#include <pleach/linalg/operator.hpp>

#include <Eigen/Core>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace pleach {

/// The matrix of a kernel of type K on two sets of points, computed a tile at a time whenever it is
/// used. Make one with `kernel_matrix`. It owns its points and never changes; copies and views
/// share them.
template <class K, class S>
class KernelMatrix : public Eigen::EigenBase<KernelMatrix<K, S>> {
 public:
  /// float or double, as the points are.
  using Scalar = S;

  /// For `kernel_matrix`. Binding the kernel to no points checks it and counts its outputs.
  KernelMatrix(const K& kernel, detail::Inputs<S> inputs)
      : kernel_(std::make_shared<const K>(kernel)), inputs_(std::move(inputs)) {
    const detail::Points<S> empty(Matrix<S>(0, inputs_.dim()));
    const detail::Gram<K, S> gram(kernel, {empty, empty});
    outputs_ = gram.outputs();
    entry_cost_ = gram.entry_cost();
    rows_ = detail::Selection(inputs_.x.size() * outputs_.rows);
    cols_ = detail::Selection(inputs_.y.size() * outputs_.cols);
  }

  /// The number of rows.
  [[nodiscard]] Index rows() const noexcept { return rows_.size(); }

  /// The number of columns.
  [[nodiscard]] Index cols() const noexcept { return cols_.size(); }

  /// The kernel that it was made from.
  [[nodiscard]] const K& kernel() const { return *kernel_; }

  // Views. Each is another lazy matrix, and evaluates nothing.

  /// The transpose.
  [[nodiscard]] KernelMatrix transpose() const {
    KernelMatrix view = *this;
    view.transposed_ = !transposed_;
    std::swap(view.rows_, view.cols_);
    for (auto& noise : view.noise_) std::swap(noise.rows, noise.cols);
    return view;
  }

  /// `height` rows from row i on, and `width` columns from column j on.
  [[nodiscard]] KernelMatrix block(Index i, Index j, Index height, Index width) const {
    detail::require(
        std::min({i, j, height, width}) >= 0 && height <= rows() - i && width <= cols() - j,
        "block: {} x {} entries at ({}, {}) do not fit in a {} x {} matrix", height, width, i, j,
        rows(), cols());
    return through({height, rows(), [=](Index k) { return i + k; }},
                   {width, cols(), [=](Index k) { return j + k; }});
  }

  /// The listed rows and columns, in that order.
  [[nodiscard]] KernelMatrix take(const IndexList& row_list, const IndexList& col_list) const {
    return take_rows(row_list).take_cols(col_list);
  }

  /// The listed rows, whole.
  [[nodiscard]] KernelMatrix take_rows(const IndexList& list) const {
    return through(detail::checked_selection("take", "row", list, rows()),
                   detail::Selection(cols()));
  }

  /// The listed columns, whole.
  [[nodiscard]] KernelMatrix take_cols(const IndexList& list) const {
    return through(detail::Selection(rows()),
                   detail::checked_selection("take", "column", list, cols()));
  }

  /// Row i, as a 1 x cols() matrix.
  [[nodiscard]] KernelMatrix row(Index i) const { return take_rows({i}); }

  /// Column j, as a rows() x 1 matrix.
  [[nodiscard]] KernelMatrix col(Index j) const { return take_cols({j}); }

  /// The matrix tiled `down` times downwards and `across` times sideways.
  [[nodiscard]] KernelMatrix repeat(Index down, Index across) const {
    detail::require(down >= 0 && across >= 0, "repeat: the counts {} and {} must not be negative",
                    down, across);
    return through({down * rows(), rows(), [&](Index k) { return k % rows(); }},
                   {across * cols(), cols(), [&](Index k) { return k % cols(); }});
  }

  /// The matrix plus `jitter` times the identity. It must be square.
  [[nodiscard]] KernelMatrix add_jitter(double jitter = 1e-3) const {
    detail::require_nonnegative("add_jitter", "the jitter", jitter);
    return plus_diagonal("add_jitter", Vector<S>::Constant(rows(), static_cast<S>(jitter)));
  }

  /// The matrix plus diag(variances): one variance for each row. It must be square.
  template <Dense Variances>
  [[nodiscard]] KernelMatrix add_noise(const Variances& variances) const {
    detail::require(variances.size() == rows() && std::min(variances.rows(), variances.cols()) <= 1,
                    "add_noise: the matrix has {} rows, but the noise is {} x {}", rows(),
                    variances.rows(), variances.cols());
    Vector<S> values = variances.template cast<S>().reshaped();
    for (Index i = 0; i < rows(); ++i) {
      detail::require(detail::is_finite(values[i]) && values[i] >= 0,
                      "add_noise: the noise must be finite and not negative, but is {} at row {}",
                      values[i], i);
    }
    return plus_diagonal("add_noise", std::move(values));
  }

  /// A matrix whose products are within `tolerance` of this one's, in the relative Frobenius norm
  /// of the entries without noise. For a stationary kernel in up to three columns they take about
  /// linear time, after a set-up here; where that would not pay, they stay exact. Transposing it
  /// and adding noise keep the set-up. Its slices, entries and derivatives are exact.
  [[nodiscard]] KernelMatrix with_tolerance(double tolerance) const {
    detail::require_nonnegative("with_tolerance", "the tolerance", tolerance);
    if (shortcut_ && shortcut_->exact) return *this;
    KernelMatrix result = *this;
    result.shortcut_ = nullptr;
    const detail::View<K, S> entries = view();
    // A repeated row would count more than once in the norm.
    tolerance /= std::sqrt(entries.repeats());
    if (auto sum = detail::approximate(*kernel_, entries.inputs(), tolerance)) {
      const double cost = entry_cost_ * sum->share();
      const auto product = [entries, fast = *std::move(sum)](const auto&... operands) {
        return entries.product_by(fast, operands...);
      };
      result.shortcut_ = std::make_shared<const Shortcut>(Shortcut{product, cost, false});
    }
    return result;
  }

  // Settings, which views inherit. None changes a result by more than rounding.

  /// The bytes that `dense()`, `stored()` and the solvers may spend on entries: 1 GiB unless set.
  [[nodiscard]] KernelMatrix with_memory_budget(std::size_t bytes) const {
    KernelMatrix view = *this;
    view.memory_budget_ = bytes;
    return view;
  }

  /// The points that a thread takes at a time, rounded up to whole tiles of 64.
  [[nodiscard]] KernelMatrix with_chunk_size(Index points) const {
    detail::require(points > 0, "with_chunk_size: the size must be positive, not {}", points);
    KernelMatrix view = *this;
    view.chunk_size_ = std::min(points, inputs_.x.size() + inputs_.y.size() + 1);
    return view;
  }

  /// A callback that hears from each product, derivative and `dense()`, and may cancel it.
  [[nodiscard]] KernelMatrix with_progress(const ProgressCallback& progress) const {
    KernelMatrix view = *this;
    view.progress_ = progress;
    return view;
  }

  /// What `with_memory_budget` set.
  [[nodiscard]] std::size_t memory_budget() const { return memory_budget_; }

  // Evaluation.

  /// One entry.
  S operator()(Index i, Index j) const { return row(i).col(j).diagonal()[0]; }

  /// The min(rows(), cols()) entries of the diagonal, at the cost of those alone.
  [[nodiscard]] Vector<S> diagonal() const {
    const Index size = std::min(rows(), cols());
    const detail::View<K, S> entries = block(0, 0, size, size).view();
    Vector<S> result(size);
    for (Index i = 0; i < size; ++i) {
      result[i] = entries.at(i, i);
      for (const auto& noise : noise_) result[i] += noise.at(i, i);
    }
    return result;
  }

  /// Every entry. Throws if they do not fit in the memory budget.
  [[nodiscard]] Matrix<S> dense() const {
    detail::require_fits<S>("dense", rows(), cols(), memory_budget_);
    Matrix<S> entries = view().dense(sweep("dense"));
    if (transposed_) entries.transposeInPlace();
    for (const auto& noise : noise_) noise.add_to(entries);
    return entries;
  }

  /// The same matrix with its entries computed now and kept, half of them if it is symmetric, so
  /// that products only read them. Transposing it and adding noise keep them; slices do not. Throws
  /// if they do not fit in the memory budget.
  [[nodiscard]] KernelMatrix stored() const {
    if (shortcut_ && shortcut_->exact) return *this;
    const bool symmetric =
        inputs_.symmetric && rows_ == cols_ && outputs_.rows * outputs_.cols == 1;
    detail::require_fits<S>("stored", rows(), Stored::kept_cols(cols(), symmetric), memory_budget_);
    const KernelMatrix upright = transposed_ ? transpose() : *this;
    KernelMatrix result = *this;
    const Stored tiles(
        upright.rows(), upright.cols(), symmetric,
        [&](Index i, Index j, Index height, Index width) {
          detail::report(progress_, {.operation = "stored", .done = i, .total = upright.rows()});
          return upright.block(i, j, height, width).view().dense({});
        });
    result.shortcut_ = std::make_shared<const Shortcut>(
        Shortcut{[tiles](const auto&... operands) { return tiles.product(operands...); },
                 tiles.entry_cost()});
    return result;
  }

  /// The product with a vector or a matrix, evaluated at once, so V may be what it is assigned to.
  template <detail::OfValues Right>
  friend detail::ShapedLike<S, Right> operator*(const KernelMatrix& matrix, const Right& V) {
    detail::require_product("kernel matrix", matrix, V);
    return matrix.product(V.template cast<S>());
  }

  /// The product on the left.
  template <detail::OfValues Left>
  friend Eigen::Matrix<S, Left::RowsAtCompileTime == 1 ? 1 : Eigen::Dynamic, Eigen::Dynamic>
  operator*(const Left& U, const KernelMatrix& matrix) {
    detail::require_product("kernel matrix", U, matrix);
    return matrix.transpose().product(U.transpose().template cast<S>()).transpose();
  }

  /// The derivatives of tr(U' K V) by the hyperparameters and by the points of the rows and of the
  /// columns. Where these are the same points, their whole derivative is the sum of the two.
  template <Dense Left, Dense Right>
  [[nodiscard]] KernelDerivative<K, S> quad_form_derivative(const Left& U, const Right& V,
                                                            DerivativeParts parts = {}) const {
    detail::require(
        U.rows() == rows() && V.rows() == cols() && U.cols() == V.cols(),
        "quad_form_derivative: the matrix is {} x {}, but U is {} x {} and V is {} x {}", rows(),
        cols(), U.rows(), U.cols(), V.rows(), V.cols());
    return derivative("quad_form_derivative",
                      {U.template cast<S>(), Matrix<S>(V.template cast<S>())}, parts);
  }

  /// As `quad_form_derivative`, of sum_ij W_ij K_ij.
  template <Dense Weights>
  [[nodiscard]] KernelDerivative<K, S> weighted_sum_derivative(const Weights& W,
                                                               DerivativeParts parts = {}) const {
    detail::require(W.rows() == rows() && W.cols() == cols(),
                    "weighted_sum_derivative: the matrix is {} x {}, but W is {} x {}", rows(),
                    cols(), W.rows(), W.cols());
    return derivative("weighted_sum_derivative", {W.template cast<S>(), std::nullopt}, parts);
  }

  // What solvers ask for: pleach's, Eigen's and Spectra's.

  /// The jitter and noise on the diagonal.
  [[nodiscard]] Vector<S> noise() const {
    Vector<S> sum = Vector<S>::Zero(std::min(rows(), cols()));
    for (const auto& noise : noise_) {
      if (noise.is_diagonal()) sum += noise.rows.template gather<S>(*noise.values);
    }
    return sum;
  }

  /// Roughly the arithmetic operations that an entry adds to a product.
  [[nodiscard]] double entry_cost() const {
    return shortcut_ ? shortcut_->entry_cost : entry_cost_;
  }

  /// out = K in, as Spectra calls it.
  void perform_op(const S* in, S* out) const {
    Eigen::Map<Vector<S>>(out, rows()) = *this * Eigen::Map<const Vector<S>>(in, cols());
  }

  /// This and the next four are as Eigen's iterative solvers spell them.
  using RealScalar = S;
  using StorageIndex = int;
  static constexpr int ColsAtCompileTime = Eigen::Dynamic;
  static constexpr int MaxColsAtCompileTime = Eigen::Dynamic;
  static constexpr bool IsRowMajor = false;

 private:
  using Stored = detail::StoredTiles<S>;

  /// A quicker way to a product, for the entries as they were before any transposition.
  struct Shortcut {
    std::function<Matrix<S>(const Matrix<S>&, bool transposed, const detail::Sweep&)> product;
    double entry_cost;
    bool exact = true;
  };

  [[nodiscard]] KernelMatrix through(const detail::Selection& R, const detail::Selection& C) const {
    KernelMatrix view = *this;
    view.rows_ = rows_.viewed_through(R);
    view.cols_ = cols_.viewed_through(C);
    for (auto& noise : view.noise_) {
      noise = {noise.rows.viewed_through(R), noise.cols.viewed_through(C), noise.values};
    }
    if (!R.is_identity() || !C.is_identity()) view.shortcut_ = nullptr;
    return view;
  }

  [[nodiscard]] KernelMatrix plus_diagonal(std::string_view operation, Vector<S> values) const {
    detail::require(rows() == cols(), "{}: the matrix must be square, not {} x {}", operation,
                    rows(), cols());
    KernelMatrix view = *this;
    const detail::Selection all(rows());
    view.noise_.push_back({all, all, std::make_shared<const Vector<S>>(std::move(values))});
    return view;
  }

  /// The entries without noise, and as they were before any transposition.
  [[nodiscard]] detail::View<K, S> view() const {
    return {*kernel_, inputs_, outputs_, transposed_ ? cols_ : rows_, transposed_ ? rows_ : cols_};
  }

  [[nodiscard]] detail::Sweep sweep(std::string_view operation) const {
    return {.chunk_size = chunk_size_, .progress = progress_, .operation = operation};
  }

  [[nodiscard]] Matrix<S> product(const Matrix<S>& V) const {
    Matrix<S> result = shortcut_ ? shortcut_->product(V, transposed_, sweep("product"))
                                 : view().product(V, transposed_, sweep("product"));
    for (const auto& noise : noise_) result += noise.product(V);
    return result;
  }

  [[nodiscard]] KernelDerivative<K, S> derivative(std::string_view operation, detail::Weights<S> W,
                                                  DerivativeParts parts) const {
    detail::require_finite(operation, W.V ? "U" : "W", W.U);
    if (W.V) detail::require_finite(operation, "V", *W.V);
    if (transposed_) {
      W = W.transpose();
      std::swap(parts.x1, parts.x2);
    }
    KernelDerivative<K, S> result = view().derivative(std::move(W), parts, sweep(operation));
    if (transposed_) result.x1.swap(result.x2);
    return result;
  }

  std::shared_ptr<const K> kernel_;  // A pointer, so that a matrix of a lambda can be assigned.
  detail::Inputs<S> inputs_;
  detail::Outputs outputs_;
  double entry_cost_ = 0;

  detail::Selection rows_;
  detail::Selection cols_;
  bool transposed_ = false;  // Whether rows_ views the outputs of inputs_.y.
  std::vector<detail::Noise<S>> noise_;
  std::shared_ptr<const Shortcut> shortcut_;

  std::size_t memory_budget_ = default_memory_budget;
  Index chunk_size_ = 0;
  ProgressCallback progress_;
};

}  // namespace pleach

/// Eigen's iterative solvers take a matrix-free operator if it passes for a sparse matrix.
template <class K, class S>
struct Eigen::internal::traits<pleach::KernelMatrix<K, S>> : traits<pleach::Matrix<S>> {
  using StorageKind = Sparse;
};
