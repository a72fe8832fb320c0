// A lazy kernel matrix whose points are spread over ranks.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/index_list.hpp>
#include <pleach/core/progress.hpp>
#include <pleach/core/types.hpp>
#include <pleach/kernel.hpp>
#include <pleach/linalg/operator.hpp>
#include <pleach/linalg/sharding.hpp>
#include <pleach/mpi/communicator.hpp>
#include <pleach/mpi/ring.hpp>
#include <pleach/mpi/sharded_points.hpp>
#include <pleach/tree.hpp>

#include <mpi.h>

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace pleach::mpi {

/// The matrix of a kernel on points that are numbered in the order of the ranks. Each rank passes
/// and receives its own rows of every vector. It is a LinearOperator, so `pleach::solve` and
/// `log_determinant` take it. Members marked collective must be called by every rank.
template <class K, class S>
class KernelMatrix {
 public:
  /// float or double, as the points are.
  using Scalar = S;

  /// For `mpi::kernel_matrix`. `x2` is null for a symmetric matrix.
  KernelMatrix(detail::Internal /*tag*/, MPI_Comm comm, const K& kernel, Matrix<S> x1,
               const Matrix<S>* x2)
      : comm_("mpi::kernel_matrix", comm),
        down_(comm_, "mpi::kernel_matrix", x2 ? "x1" : "x", std::move(x1)),
        across_(x2 ? detail::ShardedPoints<S>(comm_, "mpi::kernel_matrix", "x2", *x2) : down_),
        own_(checked_own(kernel, x2 == nullptr)) {
    const Local one = pleach::kernel_matrix(kernel, Matrix<S>(Matrix<S>::Zero(1, down_.dim())));
    per_row_point_ = one.rows();
    per_col_point_ = one.cols();
  }

  /// This rank's rows.
  [[nodiscard]] Index rows() const { return own_.rows(); }

  /// This rank's columns: the rows of V that it passes to a product.
  [[nodiscard]] Index cols() const { return own_.cols(); }

  /// The rows on all ranks.
  [[nodiscard]] Index total_rows() const { return down_.shards.total() * per_row_point_; }

  /// The columns on all ranks.
  [[nodiscard]] Index total_cols() const { return across_.shards.total() * per_col_point_; }

  /// The rows on the ranks before this one.
  [[nodiscard]] Index first_row() const { return down_.first * per_row_point_; }

  /// The kernel that it was made from.
  [[nodiscard]] const K& kernel() const { return own_.kernel(); }

  /// The transpose, whose rows follow the other set of points.
  [[nodiscard]] KernelMatrix transpose() const {
    KernelMatrix view = with_own(own_.transpose());
    std::swap(view.down_, view.across_);
    std::swap(view.per_row_point_, view.per_col_point_);
    view.transposed_ = !transposed_;
    view.stored_ = nullptr;
    return view;
  }

  /// The matrix plus `jitter` times the identity. Collective.
  [[nodiscard]] KernelMatrix add_jitter(double jitter = 1e-3) const {
    return with_own(comm_.together([&] { return own_.add_jitter(jitter); }));
  }

  /// The matrix plus a diagonal, of which each rank passes its own rows. Collective.
  template <Dense Variances>
  [[nodiscard]] KernelMatrix add_noise(const Variances& variances) const {
    return with_own(comm_.together([&] { return own_.add_noise(variances); }));
  }

  /// The bytes that this rank may spend on entries: 1 GiB unless set.
  [[nodiscard]] KernelMatrix with_memory_budget(std::size_t bytes) const {
    return with_own(own_.with_memory_budget(bytes));
  }

  /// The same matrix, which reports the columns done to `progress`. A cancellation stops all ranks.
  [[nodiscard]] KernelMatrix with_progress(const ProgressCallback& progress) const {
    KernelMatrix view = *this;
    view.progress_ = progress;
    return view;
  }

  /// What `with_memory_budget` set.
  [[nodiscard]] std::size_t memory_budget() const { return own_.memory_budget(); }

  /// This rank's rows of the diagonal. Every rank must have as many columns as rows.
  [[nodiscard]] Vector<S> diagonal() const {
    for (std::size_t r = 0; r < down_.shards.counts.size(); ++r) {
      const Index height = down_.shards.counts[r] * per_row_point_;
      const Index width = across_.shards.counts[r] * per_col_point_;
      detail::require(height == width, "diagonal: rank {} has {} rows, but {} columns", r, height,
                      width);
    }
    return own_.diagonal();
  }

  /// This rank's rows of the listed columns, which are numbered across all ranks and must be the
  /// same on each. Collective.
  [[nodiscard]] Matrix<S> take_cols(const IndexList& list) const {
    comm_.require_same("take_cols", "the list", list.span());
    Indices points(list.size());
    Indices shown(list.size());
    for (Index j = 0; j < list.size(); ++j) {
      detail::require(list[j] >= 0 && list[j] < total_cols(),
                      "take_cols: column {} is outside a matrix of {}", list[j], total_cols());
      points[j] = list[j] / per_col_point_;
      shown[j] = (j * per_col_point_) + (list[j] % per_col_point_);
    }
    const Matrix<S> chosen = across_.gather(comm_, points);
    return comm_.together([&] {
      Matrix<S> columns = block_against(chosen).take_cols(shown).dense();
      const Vector<S> added = noise();
      for (Index j = 0; j < list.size(); ++j) {
        const Index i = list[j] - first_row();
        if (i >= 0 && i < added.size()) columns(i, j) += added[i];
      }
      return columns;
    });
  }

  /// The same matrix with this rank's rows computed now and kept. Throws if they do not fit in the
  /// memory budget. Collective.
  [[nodiscard]] KernelMatrix stored() const {
    if (stored_) return *this;
    comm_.together(
        [&] { detail::require_fits<S>("stored", rows(), total_cols(), memory_budget()); });
    KernelMatrix result = *this;
    std::vector<Local> blocks;
    for_each_block("stored", nullptr, [&](const Local& block, const Matrix<S>&, bool own) {
      (own ? result.own_ : blocks.emplace_back(block)) = block.stored().with_progress({});
      return detail::Parcel();
    });
    result.stored_ = std::make_shared<const std::vector<Local>>(std::move(blocks));
    return result;
  }

  /// This rank's rows of the product, from its own rows of V. Collective.
  template <Dense Right>
  friend detail::ShapedLike<S, Right> operator*(const KernelMatrix& matrix, const Right& V) {
    return matrix.product(
        matrix.comm_.template checked_rows<S>("product", "V", V.template cast<S>(), matrix.cols()));
  }

  /// The derivatives of tr(U' K V): by the hyperparameters, whole on every rank, and by this rank's
  /// own points. Collective.
  template <Dense Left, Dense Right>
  [[nodiscard]] KernelDerivative<K, S> quad_form_derivative(const Left& U, const Right& V,
                                                            DerivativeParts parts = {}) const {
    constexpr std::string_view operation = "quad_form_derivative";
    const auto left = comm_.checked_rows<S>(operation, "U", U.template cast<S>(), rows());
    const auto right = comm_.checked_rows<S>(operation, "V", V.template cast<S>(), cols());
    return derivative(left, right, parts);
  }

  // What the solvers ask for.

  /// The jitter and noise on this rank's part of the diagonal.
  [[nodiscard]] Vector<S> noise() const { return own_.noise(); }

  /// Roughly the arithmetic operations that an entry adds to a product.
  [[nodiscard]] double entry_cost() const { return own_.entry_cost(); }

  /// This rank's place among the others.
  [[nodiscard]] Sharding sharding() const { return comm_.sharding(first_row()); }

 private:
  using Local = pleach::KernelMatrix<K, S>;
  using Visit = std::function<detail::Parcel(const Local& block, const Matrix<S>& V, bool own)>;

  [[nodiscard]] Local checked_own(const K& kernel, bool symmetric) const {
    const Vector<double> flat = ravel<double>(kernel);
    comm_.require_same("mpi::kernel_matrix", "the kernel",
                       std::span(flat.data(), detail::to_size(flat.size())));
    return comm_.together([&] {
      return symmetric ? pleach::kernel_matrix(kernel, *down_.mine)
                       : pleach::kernel_matrix(kernel, *down_.mine, *across_.mine);
    });
  }

  [[nodiscard]] KernelMatrix with_own(Local own) const {
    KernelMatrix view = *this;
    view.own_ = std::move(own);
    return view;
  }

  /// The kernel between this rank's row points and these column points.
  [[nodiscard]] Local block_against(const Matrix<S>& points) const {
    const Local block = transposed_
                            ? pleach::kernel_matrix(kernel(), points, *down_.mine).transpose()
                            : pleach::kernel_matrix(kernel(), *down_.mine, points);
    return block.with_memory_budget(memory_budget());
  }

  /// Visits this rank's rows a block of columns at a time, with the block's rows of V, if any.
  void for_each_block(
      std::string_view operation, const Matrix<S>* V, const Visit& visit,
      std::function<void(const detail::RingBlock&, detail::Parcel&)> reply = {}) const {
    Index done = 0;
    const auto use = [&](const Local& block, const Matrix<S>& weights, bool own,
                         const ProgressCallback& poll) {
      const auto meanwhile = [&](const Progress& inner) {
        if (poll) poll(inner);
        detail::report(progress_, {operation, done, total_cols()});
        return true;
      };
      detail::Parcel answer = visit(block.with_progress(meanwhile), weights, own);
      detail::report(progress_, {operation, done += block.cols(), total_cols()});
      return answer;
    };
    const auto pack = [&](const detail::RingBlock& block) {
      detail::Parcel parcel;
      if (V)
        parcel.put<Matrix<S>>(
            V->middleRows(block.first * per_col_point_, block.count * per_col_point_));
      if (!stored_) parcel.put<Matrix<S>>(across_.mine->middleRows(block.first, block.count));
      return parcel;
    };
    const Matrix<S> nothing;
    const auto at_home = [&](const ProgressCallback& poll) {
      use(own_, V ? *V : nothing, true, poll);
    };
    std::size_t seen = 0;
    const auto away = [&](const detail::RingBlock& /*block*/, detail::Parcel& parcel,
                          const ProgressCallback& poll) {
      const Matrix<S> weights = V ? parcel.take<Matrix<S>>() : nothing;
      return use(stored_ ? (*stored_)[seen++] : block_against(parcel.take<Matrix<S>>()), weights,
                 false, poll);
    };
    detail::go_round(comm_, across_.shards, {pack, at_home, away, std::move(reply)});
  }

  [[nodiscard]] Matrix<S> product(const Matrix<S>& V) const {
    Matrix<double> sum = Matrix<double>::Zero(rows(), V.cols());
    for_each_block("product", &V, [&](const Local& block, const Matrix<S>& weights, bool /*own*/) {
      sum += (block * weights).template cast<double>();
      return detail::Parcel();
    });
    return sum.cast<S>();
  }

  /// A block's derivative by the columns' points is sent back to the rank that holds them.
  [[nodiscard]] KernelDerivative<K, S> derivative(const Matrix<S>& U, const Matrix<S>& V,
                                                  DerivativeParts parts) const {
    comm_.require_same<bool>("quad_form_derivative", "the choice of parts",
                             std::array{parts.kernel, parts.x1, parts.x2});
    detail::require(U.cols() == V.cols(), "quad_form_derivative: U has {} columns, but V has {}",
                    U.cols(), V.cols());
    Vector<double> by_kernel = Vector<double>::Zero(ravel_size(kernel()));
    Matrix<double> by_x1 = Matrix<double>::Zero(parts.x1 ? down_.mine->rows() : 0, down_.dim());
    Matrix<double> by_x2 = Matrix<double>::Zero(parts.x2 ? across_.mine->rows() : 0, down_.dim());
    const auto visit = [&](const Local& block, const Matrix<S>& weights, bool own) {
      const KernelDerivative<K, S> share = block.quad_form_derivative(U, weights, parts);
      detail::Parcel answer;
      by_kernel += ravel<double>(share.kernel);
      if (parts.x1) by_x1 += share.x1.template cast<double>();
      if (parts.x2 && own) by_x2 += share.x2.template cast<double>();
      if (parts.x2 && !own) answer.put(share.x2);
      return answer;
    };
    for_each_block("quad_form_derivative", &V, visit,
                   [&](const detail::RingBlock& block, detail::Parcel& answer) {
                     by_x2.middleRows(block.first, block.count) +=
                         answer.take<Matrix<S>>().template cast<double>();
                   });
    return {unravel(kernel(), detail::summed(sharding(), std::move(by_kernel))),
            parts.x1 ? Matrix<S>(by_x1.cast<S>()) : Matrix<S>(),
            parts.x2 ? Matrix<S>(by_x2.cast<S>()) : Matrix<S>()};
  }

  detail::Communicator comm_;
  detail::ShardedPoints<S> down_;    // The points of the rows.
  detail::ShardedPoints<S> across_;  // Those of the columns.
  Local own_;                        // This rank's diagonal block, which has all of its noise.
  Index per_row_point_ = 1;
  Index per_col_point_ = 1;
  bool transposed_ = false;
  std::shared_ptr<const std::vector<Local>> stored_;  // The other blocks, in the ring's order.
  ProgressCallback progress_;
};

/// The symmetric matrix of `kernel` on the rows that each rank passes, which may be none. Every
/// rank of `comm` must call it, with the same kernel.
template <class K, Dense X>
[[nodiscard]] auto kernel_matrix(MPI_Comm comm, K kernel, const X& my_x) {
  using S = detail::EngineScalar<typename X::Scalar>;
  return KernelMatrix<K, S>(detail::Internal{}, comm, kernel, my_x.template cast<S>(), nullptr);
}

/// The matrix of `kernel` on two sets of points, each of which is shared out in its own way.
template <class K, Dense X1, Dense X2>
[[nodiscard]] auto kernel_matrix(MPI_Comm comm, K kernel, const X1& my_x1, const X2& my_x2) {
  using S = detail::EngineScalar<std::common_type_t<typename X1::Scalar, typename X2::Scalar>>;
  const Matrix<S> x2 = my_x2.template cast<S>();
  return KernelMatrix<K, S>(detail::Internal{}, comm, kernel, my_x1.template cast<S>(), &x2);
}

}  // namespace pleach::mpi
