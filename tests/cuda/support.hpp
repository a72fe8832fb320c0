// What the tests of both devices share. Under nvcc they run on a GPU, and otherwise on HostDevice.
#pragma once

#include <pleach/cuda/kernel_matrix.hpp>
#include <pleach/cuda/sinkhorn.hpp>
#include <pleach/linalg.hpp>

#include "support/testing.hpp"

#include <initializer_list>
#include <iterator>

#ifdef __CUDACC__
#include <pleach/cuda.hpp>
using Device = pleach::detail::gpu::Runtime;
#else
#include "cuda/host_device.hpp"
using Device = HostDevice;
#endif

using Eigen::MatrixXd;
using Eigen::MatrixXf;
using Eigen::VectorXd;
using pl::Index;

/// 1 / (1 + r^2): a user's profile.
struct Cauchy {
  template <class T>
  PLEACH_HOST_DEVICE T operator()(const T& r2) const {
    return 1 / (1 + r2);
  }
};

/// A kernel for three columns, with every kind of leaf and node in it.
inline auto every_kernel() {
  const auto seasons = pl::on_columns(pl::Periodic{{0.7, 1.5}, {2.0, 0.3}}, {2, 0});
  const auto repeats = pl::on_columns(pl::on_columns(pl::Polynomial{3, 0.5}, {1, 1, 0}), {2, 1});
  return (2.0 * pl::Matern32{{1.0, 2.0, 3.0}}) + (seasons * repeats * 0.01) +
         (pl::radial(Cauchy{}, 0.5) * pl::Constant{3} * pl::Linear{0.3}) +
         pl::RationalQuadratic{1.5, 0.7};
}

/// A user's cost that is one of the built-in ones, or else is lopsided and forbids long moves.
struct AnyCost {
  static constexpr int kinds = 7;
  static constexpr int lopsided = 6;
  int kind;

  template <class Point>
  PLEACH_HOST_DEVICE auto operator()(const Point& x, const Point& y) const {
    using T = pl::detail::CoordinateOf<Point>;
    if (kind == 0) return T(pl::Euclidean{}(x, y));
    if (kind == 1) return T(pl::Cosine{}(x, y));
    if (kind == 2) return T(pl::NegDotProduct{}(x, y));
    if (kind < lopsided) return T(pl::PNorm{kind == 5 ? 1e40 : (2 * kind) - 5, 1.5}(x, y));
    const T bent = (x[0] - (2 * y[0])) * (x[0] - y[1]);
    return T(pl::select(pl::SqEuclidean{}(x, y) > 9, T(1e32), bent));
  }
};

/// `f` of every pair of rows, in double.
template <class F>
MatrixXd all_pairs(const MatrixXd& x, const MatrixXd& y, const F& f) {
  using View = pl::detail::gpu::PointView<double>;
  const auto dim = static_cast<int>(x.cols());
  const MatrixXd xt = x.transpose();
  const MatrixXd yt = y.transpose();
  MatrixXd entries(x.rows(), y.rows());
  for (Index i = 0; i < x.rows(); ++i) {
    for (Index j = 0; j < y.rows(); ++j) {
      entries(i, j) = f(View{xt.data() + (i * dim), 1, dim}, View{yt.data() + (j * dim), 1, dim});
    }
  }
  return entries;
}

/// Points on a line. nvcc would read `MatrixXf{{1}, {2}}` as one row.
inline MatrixXf on_a_line(std::initializer_list<float> values) {
  return Eigen::Map<const MatrixXf>(values.begin(), std::ssize(values), 1);
}

inline MatrixXd widened(const MatrixXf& x) { return x.cast<double>(); }

/// A B, without the time that Eigen's product takes to compile.
inline MatrixXd times(const MatrixXd& A, const MatrixXd& B) { return A.lazyProduct(B); }
