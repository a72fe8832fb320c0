// A lazy kernel matrix whose products run on a GPU.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/index_list.hpp>
#include <pleach/core/types.hpp>
#include <pleach/cuda/device.hpp>
#include <pleach/cuda/kernel_tree.hpp>
#include <pleach/cuda/pass.hpp>
#include <pleach/cuda/reductions.hpp>
#include <pleach/kernel.hpp>
#include <pleach/linalg/operator.hpp>

#include <Eigen/Core>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>

namespace pleach::cuda {

/// The matrix of a kernel on points that stay on the GPU. Make one with `cuda::kernel_matrix`. It
/// is a LinearOperator, so `pleach::solve` and `log_determinant` take it. It never changes; copies
/// and views share its points.
template <class K, class S, class Device = detail::gpu::Runtime>
class KernelMatrix {
 public:
  /// float or double, as the points are.
  using Scalar = S;

  /// For `cuda::kernel_matrix`. `x2` is null for a symmetric matrix.
  KernelMatrix(const K& kernel, const Matrix<S>& x1, const Matrix<S>* x2,
               detail::gpu::Features features)
      : host_(x2 != nullptr ? pleach::kernel_matrix(kernel, x1, *x2)
                            : pleach::kernel_matrix(kernel, x1)),
        device_("cuda::kernel_matrix"),
        tree_(detail::gpu::kernel_tree<S>(kernel, x1.cols(), features)),
        down_(std::make_shared<const PointSet>(device_, features.of(x1))),
        across_(x2 != nullptr ? std::make_shared<const PointSet>(device_, features.of(*x2))
                              : down_) {
    weights_.assign(device_, features.weights<S>());
  }

  /// The number of rows.
  [[nodiscard]] Index rows() const { return host_.rows(); }

  /// The number of columns.
  [[nodiscard]] Index cols() const { return host_.cols(); }

  /// The kernel that it was made from.
  [[nodiscard]] const K& kernel() const { return host_.kernel(); }

  /// The same matrix on the CPU, for slices, entries and derivatives.
  [[nodiscard]] pleach::KernelMatrix<K, S> to_host() const { return host_; }

  /// The transpose.
  [[nodiscard]] KernelMatrix transpose() const {
    KernelMatrix view = *this;
    view.host_ = host_.transpose();
    std::swap(view.down_, view.across_);
    return view;
  }

  /// The matrix plus `jitter` times the identity. It must be square.
  [[nodiscard]] KernelMatrix add_jitter(double jitter = 1e-3) const {
    return with_noise_of(host_.add_jitter(jitter));
  }

  /// The matrix plus diag(variances): one variance for each row. It must be square.
  template <Dense Variances>
  [[nodiscard]] KernelMatrix add_noise(const Variances& variances) const {
    return with_noise_of(host_.add_noise(variances));
  }

  /// The bytes of the CPU's memory that a solver may spend on its behalf: 1 GiB unless set.
  [[nodiscard]] KernelMatrix with_memory_budget(std::size_t bytes) const {
    KernelMatrix view = *this;
    view.host_ = host_.with_memory_budget(bytes);
    return view;
  }

  /// What `with_memory_budget` set.
  [[nodiscard]] std::size_t memory_budget() const { return host_.memory_budget(); }

  /// The product with a vector or a matrix. V and the result are in the CPU's memory.
  template <Dense Right>
  friend detail::ShapedLike<S, Right> operator*(const KernelMatrix& matrix, const Right& V) {
    detail::require_product("kernel matrix", matrix, V);
    return matrix.product(V.template cast<S>());
  }

  // What the solvers ask for.

  /// The min(rows(), cols()) entries of the diagonal.
  [[nodiscard]] Vector<S> diagonal() const { return host_.diagonal(); }

  /// The jitter and noise on the diagonal.
  [[nodiscard]] Vector<S> noise() const { return host_.noise(); }

  /// Roughly the arithmetic operations that an entry adds to a product.
  [[nodiscard]] double entry_cost() const { return host_.entry_cost(); }

  /// For the solvers, whose dense algebra runs on the CPU. An operation there costs far more than
  /// one on the GPU, so they keep the preconditioner small.
  [[nodiscard]] static double dense_cost(pleach::detail::Internal /*tag*/) { return 1000; }

  /// The entries of the listed columns.
  [[nodiscard]] Matrix<S> take_cols(const IndexList& list) const {
    for (const Index j : list.span()) {
      detail::require(j >= 0 && j < cols(), "take_cols: column {} is outside a matrix of {}", j,
                      cols());
    }
    Matrix<S> result(rows(), list.size());
    // A batch of columns is k(rows' points, their points) times the identity.
    for (Index first = 0; first < list.size(); first += batch) {
      const Index count = std::min<Index>(batch, list.size() - first);
      Matrix<S> chosen(count, across_->features.cols());
      for (Index j = 0; j < count; ++j) chosen.row(j) = across_->features.row(list[first + j]);
      pool_->lend(device_, [&](Passes& passes) {
        const Matrix<S> identity = Matrix<S>::Identity(count, batch);
        multiply<batch>(passes, passes.stage(chosen), identity, first, result);
      });
    }
    for (Index j = 0; noise_ && j < list.size(); ++j) result(list[j], j) += (*noise_)[list[j]];
    return result;
  }

 private:
  using Tree = decltype(detail::gpu::kernel_tree<S>(std::declval<K>(), {},
                                                    std::declval<detail::gpu::Features&>()));
  using Passes = detail::gpu::Passes<Device>;
  using Pool = detail::gpu::PassPool<Device>;
  using Points = detail::gpu::DevicePoints<S>;

  /// The columns of V that share one evaluation of the kernel.
  static constexpr int batch = 8;

  /// The features of the rows or of the columns, in both memories.
  struct PointSet {
    Matrix<S> features;
    Points points;

    PointSet(const Device& device, Matrix<S> of_points)
        : features(std::move(of_points)), points(device, features) {}
  };

  [[nodiscard]] KernelMatrix with_noise_of(pleach::KernelMatrix<K, S> host) const {
    KernelMatrix view = *this;
    view.host_ = std::move(host);
    view.noise_ = std::make_shared<const Vector<S>>(view.host_.noise());
    return view;
  }

  /// Writes k(rows' points, y) V to the columns of `result` from `first` on, as far as they go.
  template <int Width>
  void multiply(Passes& passes, const Points& y, const Matrix<S>& V, Index first,
                Matrix<S>& result) const {
    const detail::gpu::KernelPair<Tree, S> pair{tree_, weights_.data<S>()};
    const auto sums = passes.reduce(pair, down_->points, y, V, detail::gpu::Products<S, Width>{});
    for (Index c = 0; c < std::min<Index>(Width, result.cols() - first); ++c) {
      for (Index i = 0; i < rows(); ++i) result(i, first + c) = sums[detail::to_size(i)].values[c];
    }
  }

  [[nodiscard]] Matrix<S> product(const Matrix<S>& V) const {
    Matrix<S> result = Matrix<S>::Zero(rows(), V.cols());
    for (Index first = 0; first < V.cols() && cols() > 0; first += batch) {
      const Index count = std::min<Index>(batch, V.cols() - first);
      Matrix<S> padded = Matrix<S>::Zero(cols(), count == 1 ? 1 : batch);
      std::copy_n(&V(0, first), count * cols(), padded.data());
      pool_->lend(device_, [&](Passes& passes) {
        if (count == 1) return multiply<1>(passes, across_->points, padded, first, result);
        multiply<batch>(passes, across_->points, padded, first, result);
      });
    }
    if (noise_) result += noise_->asDiagonal() * V;
    return result;
  }

  pleach::KernelMatrix<K, S> host_;  // It checks the input, before the device is looked for.
  Device device_;
  Tree tree_;
  detail::gpu::Buffer weights_;
  std::shared_ptr<const PointSet> down_;
  std::shared_ptr<const PointSet> across_;
  std::shared_ptr<const Vector<S>> noise_;  // Null if there is none.
  std::shared_ptr<Pool> pool_ = std::make_shared<Pool>();
};

/// The symmetric matrix of `kernel` on the rows of x, which it copies to the current GPU. It throws
/// as `pleach::kernel_matrix` does, and if there is no GPU.
template <class Device = detail::gpu::Runtime, class K, Dense X>
[[nodiscard]] auto kernel_matrix(K kernel, const X& x) {
  using S = detail::EngineScalar<typename X::Scalar>;
  return KernelMatrix<K, S, Device>(kernel, x.template cast<S>(), nullptr, {});
}

/// The matrix of `kernel(x1.row(i), x2.row(j))`, likewise.
template <class Device = detail::gpu::Runtime, class K, Dense X1, Dense X2>
[[nodiscard]] auto kernel_matrix(K kernel, const X1& x1, const X2& x2) {
  using S = detail::EngineScalar<std::common_type_t<typename X1::Scalar, typename X2::Scalar>>;
  const Matrix<S> across = x2.template cast<S>();
  return KernelMatrix<K, S, Device>(kernel, x1.template cast<S>(), &across, {});
}

}  // namespace pleach::cuda
