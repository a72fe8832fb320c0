#include "kernel/support.hpp"

#include <atomic>
#include <vector>

namespace {

/// A chain of random lazy operations, applied alike to a lazy matrix and to its entries.
template <class Lazy>
Lazy random_view(pl::Key key, Lazy K, MatrixXd& dense) {
  pl::Random random(key);
  const auto list = [&](Index size, Index bound) {
    std::vector<Index> indices;
    for (Index k = 0; k < size; ++k) indices.push_back(random.below(bound));
    return indices;
  };
  for (int step = 0; step < 5; ++step) {
    const Index n = K.rows();
    const Index m = K.cols();
    const Index i = random.below(1 + (n / 2));
    const Index j = random.below(1 + (m / 2));
    const Index side = std::min(n - i, m - j);
    const auto rows = list(side, n);
    const auto cols = random.below(2) == 0 && n == m ? rows : list(side, m);
    const VectorXd noise = pl::uniform(key.fold_in(step), side);
    switch (random.below(7)) {
      case 0:
        K = K.transpose();
        dense.transposeInPlace();
        break;
      case 1:
        K = K.block(i, j, n - i, m - j);
        dense = dense.block(i, j, n - i, m - j).eval();
        break;
      case 2:
        K = K.take(rows, cols);
        dense = dense(rows, cols).eval();
        break;
      case 3:
        K = K.take(Eigen::seq(i, n - 1, 2), Eigen::seq(m - 1, 0, -3));
        dense = dense(Eigen::seq(i, n - 1, 2), Eigen::seq(m - 1, 0, -3)).eval();
        break;
      case 4:
        K = K.repeat(n < 100 ? 2 : 1, m < 100 ? 3 : 1);
        dense = dense.replicate(n < 100 ? 2 : 1, m < 100 ? 3 : 1).eval();
        break;
      case 5:
        K = K.stored();
        break;
      default:
        K = K.block(i, j, side, side).add_noise(noise).add_jitter();
        dense = dense.block(i, j, side, side).eval();
        dense.diagonal().array() += noise.array() + 1e-3;
    }
  }
  return K;
}

template <class K>
void check_random_views(const K& kernel, int count) {
  const MatrixXd x = pts(70, 2, 1);
  const MatrixXd y = pts(45, 2, 2);
  for (int seed = 0; seed < count; ++seed) {
    INFO("seed " << seed);
    const auto whole =
        seed % 2 == 0 ? pl::kernel_matrix(kernel, x) : pl::kernel_matrix(kernel, x, y);
    MatrixXd dense = whole.dense();
    const auto view = random_view(pl::Key{seed}, whole, dense);
    check_entries(view, dense, 1e-12);
  }
  check_derivative(kernel, x, y, [](const auto& matrix) {
    return matrix.take({3, 40, 3, 11}, Eigen::seq(1, 40, 3))
        .repeat(2, 1)
        .block(1, 2, 7, 7)
        .add_jitter();
  });
}

/// The RBF kernel with gradients, by differentiating the plain one.
MatrixXd rbf_blocks(const MatrixXd& x, const MatrixXd& y, const VectorXd& lengths) {
  const Index p = x.cols() + 1;
  MatrixXd K(x.rows() * p, y.rows() * p);
  for (Index row = 0; row < K.rows(); ++row) {
    for (Index col = 0; col < K.cols(); ++col) {
      using D = pl::Dual<pl::Dual<double>>;
      D r2 = 0;
      for (Index k = 0; k < x.cols(); ++k) {
        const D a(x(row / p, k), {row % p == k + 1 ? 1 : 0});
        const D b = pl::Dual<double>(y(col / p, k), {col % p == k + 1 ? 1.0 : 0.0});
        r2 += (a - b) * (a - b) / (lengths[k] * lengths[k]);
      }
      const D k = pl::exp(r2 / -2);
      const auto by_x = row % p == 0 ? k.value : k.tangent[0];
      K(row, col) = col % p == 0 ? by_x.value : by_x.tangent[0];
    }
  }
  return K;
}

MatrixXd kronecker(const MatrixXd& K, const MatrixXd& B) {
  return MatrixXd::NullaryExpr(K.rows() * B.rows(), K.cols() * B.cols(), [&](Index i, Index j) {
    return K(i / B.rows(), j / B.cols()) * B(i % B.rows(), j % B.cols());
  });
}

}  // namespace

TEST_CASE("chains of lazy operations match the dense matrix") {
  check_random_views(pl::Rbf{.lengthscale = {1, 2}}, 60);
  check_random_views(pl::multitask(pl::Rbf{}, pts(2, 3, 1)), 20);
  check_random_views(pl::RbfWithGradient{}, 10);
}

TEST_CASE("kernels of several outputs follow their formulas") {
  const MatrixXd B = pts(2, 3, 3);
  check_kernel(pl::multitask(pl::Rbf{}, B),
               [&](auto& x, auto& y) { return kronecker(by_formula(rbf_formula, x, y), B); });
  const VectorXd lengths{{0.7, 2, 1.3}};
  check_kernel(pl::RbfWithGradient{.lengthscale = lengths},
               [&](auto& x, auto& y) { return rbf_blocks(x, y, lengths); });

  const MatrixXd C = pts(2, 2, 4);
  const auto mixed = 0.5 * pl::on_columns(pl::RbfWithGradient{}, {1}) + pl::multitask(pl::Rbf{}, C);
  check_kernel(mixed, [&](auto& x, auto& y) -> MatrixXd {
    return (0.5 * rbf_blocks(x.col(1), y.col(1), VectorXd::Ones(1))) +
           kronecker(by_formula(rbf_formula, x, y), C);
  });
  CHECK_THROWS_WITH(pl::kernel_matrix(decltype(mixed){mixed.left, {{}, B}}, pts(4, 2, 1)),
                    says("2 x 2 and 2 x 3 outputs"));
}

TEST_CASE("slices of the RBF with gradients start at any output") {
  const auto K = pl::kernel_matrix(pl::RbfWithGradient{}, pts(5, 6, 1) / 2);
  CHECK(K.block(0, 0, 7, 14).dense().sum() == Approx(7.553589));
  CHECK((K.block(3, 0, 8, 14) * VectorXd::Ones(14)).sum() == Approx(9.161501));
  check_entries(K.block(0, 0, 0, 14), MatrixXd(0, 14));

  const MatrixXd x = pts(40, 20, 1) / 8;
  const auto values = Eigen::seqN(0, 40, 21);
  CHECK(matrix_error(pl::kernel_matrix(pl::RbfWithGradient{}, x).take(values, values).dense(),
                     by_formula(rbf_formula, x, x)) < 1e-14);
}

TEST_CASE("only the pairs that a view shows are evaluated, each once") {
  std::atomic<Index> calls = 0;
  const Formula counting = [&](const VectorXd& x, const VectorXd& y) {
    ++calls;
    return rbf_formula(x, y);
  };
  const auto K = pl::kernel_matrix(counting, pts(150, 2, 1));
  const auto count = [&](const auto& use) {
    calls = 0;
    static_cast<void>(use());
    return calls.load();
  };
  const auto times_ones = [](const auto& matrix) { return matrix * VectorXd::Ones(matrix.cols()); };
  CHECK(count([&] { return K.add_jitter().transpose().repeat(2, 2).block(5, 5, 9, 9).row(1); }) ==
        0);
  CHECK(count([&] { return K(3, 4); }) == 1);
  CHECK(count([&] { return K.block(0, 7, 100, 30).diagonal(); }) == 30);
  CHECK(count([&] { return K.row(9).dense(); }) == 150);
  CHECK(count([&] { return times_ones(K.block(1, 2, 70, 5)); }) == 350);
  CHECK(count([&] { return times_ones(K); }) == 150 * 151 / 2);
  CHECK(count([&] { return times_ones(K.repeat(3, 2)); }) == 150 * 151 / 2);
  const auto stored = K.stored();
  CHECK(count([&] { return times_ones(stored.add_jitter().transpose()); }) == 0);

  const auto tasks =
      pl::kernel_matrix(pl::multitask(counting, MatrixXd::Ones(7, 7)), pts(5, 2, 1), pts(5, 2, 2));
  CHECK(count([&] { return tasks.block(0, 0, 7, 14).dense(); }) == 2);
  CHECK(count([&] { return times_ones(tasks.block(3, 0, 8, 14)); }) == 4);
}

TEMPLATE_TEST_CASE("a product does not depend on chunks, storage or threads", "", float, double) {
  using S = TestType;
  const auto K = pl::kernel_matrix(pl::Rbf{}, pts<S>(1003, 3, 1));
  const pl::Vector<S> ones = pl::Vector<S>::Ones(1003);
  const auto total = [&](const auto& matrix) {
    return (matrix * ones).template cast<double>().sum();
  };
  for (const Index chunk : {1, 7, 1003, 1004}) {
    CHECK(total(K.with_chunk_size(chunk)) == Approx(125895.3).epsilon(1e-6));
  }
  CHECK(total(K.stored()) == Approx(125895.3).epsilon(1e-6));
  CHECK(total(K.with_memory_budget(0)) == Approx(125895.3).epsilon(1e-6));
  const auto run = [&] { return std::pair(K * ones, K.quad_form_derivative(ones, ones).x2); };
  CHECK(on_threads(1, run) == on_threads(3, run));
}

TEST_CASE("a matrix owns its points, and a product may overwrite its argument") {
  MatrixXd x = pts(80, 2, 1);
  const auto K = pl::kernel_matrix(pl::Rbf{}, x);
  const MatrixXd expected = by_formula(rbf_formula, x, x) * x;
  x = K * x;
  CHECK(matrix_error(x, expected) < 1e-14);
  CHECK(matrix_error(K * pts(80, 2, 1), expected) < 1e-14);
}

TEST_CASE("noise is reported only while it is a diagonal") {
  const auto K = pl::kernel_matrix(pl::Rbf{}, pts(3, 1, 1)).add_noise(VectorXd{{1, 2, 3}});
  CHECK(K.take({2, 0}, {2, 0}).add_jitter(0.5).noise() == VectorXd{{3.5, 1.5}});
  CHECK(K.repeat(2, 2).noise().isZero());
}

TEST_CASE("misuse of a view is named") {
  const auto K = pl::kernel_matrix(pl::Rbf{}, pts(5, 2, 1), pts(4, 2, 2));
  const MatrixXd V = pts(3, 2, 1);
  CHECK_THROWS_WITH(K * V, says("5 x 4 kernel matrix times a 3 x 2"));
  CHECK_THROWS_WITH(V * K, says("3 x 2 matrix times a 5 x 4"));
  CHECK_THROWS_WITH(K.block(2, 0, 4, 1), says("4 x 1 entries at (2, 0)"));
  CHECK_THROWS_WITH(K.row(5), says("row 5 is out of range"));
  CHECK_THROWS_WITH(K(0, -1), says("column -1 is out of range"));
  CHECK_THROWS_WITH(K.add_jitter(), says("square, not 5 x 4"));
  CHECK_THROWS_WITH(K.block(0, 0, 2, 2).add_noise(VectorXd{{1, -1}}), says("-1 at row 1"));
  CHECK_THROWS_WITH(K.block(0, 0, 2, 2).add_noise(VectorXd::Ones(3)), says("noise is 3 x 1"));
  CHECK_THROWS_WITH(K.quad_form_derivative(V, V), says("U is 3 x 2"));
  CHECK_THROWS_WITH(K.with_memory_budget(159).dense(), says("160 bytes"));
  CHECK_THROWS_WITH(K.with_memory_budget(159).stored(), says("160 bytes"));
  const auto cancelled = K.with_progress([](const pl::Progress& /*now*/) { return false; });
  CHECK_THROWS_AS(cancelled * VectorXd::Ones(4), pl::Cancelled);
}
