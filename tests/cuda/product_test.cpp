// Kernel products on a device, against whole matrices.
#include "cuda/support.hpp"

#include <cmath>
#include <limits>

namespace {

MatrixXd rbf_entries(const MatrixXf& x, const MatrixXf& y, double lengthscale = 1) {
  return all_pairs(widened(x), widened(y), [&](const auto& a, const auto& b) {
    return std::exp(-pl::SqEuclidean{}(a, b) / (2 * lengthscale * lengthscale));
  });
}

void check_product(Index n, Index m, Index d, Index columns) {
  CAPTURE(n, m, d, columns);
  const MatrixXf x = pts<float>(n, d, 1);
  const MatrixXf y = pts<float>(m, d, 2);
  const MatrixXf V = pts<float>(m, columns, 3).cwiseAbs();
  const double lengthscale = std::sqrt(static_cast<double>(d) + 1);
  const MatrixXf product = pl::cuda::kernel_matrix<Device>(pl::Rbf{lengthscale}, x, y) * V;
  CHECK(matrix_error(widened(product), times(rbf_entries(x, y, lengthscale), widened(V))) < 3e-6);
}

}  // namespace

TEST_CASE("a product is right at every ragged edge", "[cuda]") {
  // Blocks have 128 rows, tiles 128 columns, and slices 1,024.
  for (const Index n : {0, 1, 127, 128, 129, 257}) check_product(n, 130, 3, 1);
  for (const Index m : {0, 1, 127, 128, 129, 1024, 1025, 2177}) check_product(3, m, 3, 1);
  check_product(130, 1030, 2, 2);
  for (const Index columns : {0, 2, 7, 8, 9, 17}) check_product(5, 131, 3, columns);
}

TEST_CASE("a product is right in every dimension", "[cuda]") {
  // A tile has 4,096 numbers: from d = 32 it holds under 128 points, and from d = 4,096 none.
  for (const Index d : {0, 1, 2, 3, 4, 5, 31, 32, 100}) check_product(3, 133, d, 1);
  for (const Index d : {4095, 4096}) check_product(2, 3, d, 1);
  for (const Index d : {4088, 4089}) check_product(2, 3, d, 2);
}

TEST_CASE("float products keep their accuracy far from the origin", "[cuda]") {
  const MatrixXf x = on_a_line({0, 10000, 10000.5});
  const auto K = pl::cuda::kernel_matrix<Device>(pl::Rbf{}, x);
  CHECK(K.take_cols({2, 1})(1, 0) == Approx(0.8824969).epsilon(1e-6));

  // These distances overflow.
  const MatrixXf apart = on_a_line({-3e38F, 0, 3e38F});
  const MatrixXf ones = MatrixXf::Ones(3, 1);
  CHECK(pl::cuda::kernel_matrix<Device>(pl::Rbf{1e-50}, apart) * ones == ones);
}

TEST_CASE("every kernel has the entries that it has on the CPU", "[cuda]") {
  const auto K = pl::cuda::kernel_matrix<Device>(every_kernel(), pts(9, 3, 1), pts(131, 3, 2));
  MatrixXd entries(9, 131);
  for (Index j = 0; j < 131; ++j)
    entries.col(j) = K.to_host().block(0, j, 9, 1).repeat(1, 9).diagonal();
  const MatrixXd V = pts(131, 9, 3);
  const MatrixXd U = pts(9, 1, 4);
  CHECK(matrix_error(K * V, times(entries, V)) < 1e-13);
  CHECK(matrix_error(K.transpose() * U, times(entries.transpose(), U)) < 1e-13);
}

TEST_CASE("noise reaches products, columns and the diagonal", "[cuda]") {
  const MatrixXf x = pts<float>(20, 2, 1);
  const Eigen::VectorXf variances = pts<float>(20, 1, 2).cwiseAbs();
  const auto K = pl::cuda::kernel_matrix<Device>(pl::Rbf{}, x).add_jitter(0.5).add_noise(variances);
  MatrixXd entries = rbf_entries(x, x);
  for (Index i = 0; i < 20; ++i) entries(i, i) += 0.5 + variances[i];

  const Eigen::VectorXf v = pts<float>(20, 1, 3);
  CHECK(matrix_error(widened(K.transpose() * v), times(entries, widened(v))) < 1e-6);
  CHECK(matrix_error(widened(K.diagonal()), entries.diagonal()) < 1e-6);
  const pl::Indices list{{19, 0, 3, 3, 7, 8, 9, 10, 2, 19}};
  const MatrixXd columns = widened(K.take_cols(list));
  for (Index j = 0; j < list.size(); ++j) {
    CHECK(matrix_error(columns.col(j), entries.col(list[j])) < 1e-6);
  }
}

TEST_CASE("conjugate gradients run on the device's products", "[cuda]") {
  const MatrixXf x = pts<float>(150, 2, 1);
  const MatrixXf B = pts<float>(150, 2, 2);
  const auto K = pl::cuda::kernel_matrix<Device>(pl::Rbf{}, x).add_jitter(0.1);
  const auto fit = pl::solve(K, B, {.tolerance = 1e-4});
  CHECK(fit.converged());
  CHECK(fit.method() == pl::SolveMethod::conjugate_gradients);
  CHECK(fit.iterations() < 10);
  const MatrixXd X = widened(fit.solution());
  CHECK(matrix_error(times(rbf_entries(x, x), X) + (0.1 * X), widened(B)) < 2e-4);

  // The budget holds 20 columns, and building a preconditioner may take twice its factor.
  CHECK(fit.preconditioner_rank() > 10);
  const auto thrifty = pl::solve(K.with_memory_budget(sizeof(float) * 150 * 20), B);
  CHECK(thrifty.preconditioner_rank() == 10);
}

TEST_CASE("a kernel matrix on a device checks its input", "[cuda]") {
  MatrixXf x = pts<float>(4, 2, 1);
  const auto K = pl::cuda::kernel_matrix<Device>(pl::Rbf{}, x, pts<float>(3, 2, 2));
  CHECK_THROWS_WITH(K * x, says("a 4 x 3 kernel matrix times a 4 x 2 matrix"));
  CHECK_THROWS_WITH(K.add_jitter(), says("must be square"));
  CHECK_THROWS_WITH(K.take_cols({3}), says("column 3 is outside"));
  CHECK_THROWS_WITH(pl::cuda::kernel_matrix<Device>(pl::Rbf{-1}, x), says("must be positive"));
  CHECK_THROWS_WITH(pl::cuda::kernel_matrix<Device>(pl::Rbf{{1.0, 2.0, 3.0}}, x),
                    says("3 lengthscales for 2 columns"));
  x(3, 1) = std::numeric_limits<float>::quiet_NaN();
  CHECK_THROWS_WITH(pl::cuda::kernel_matrix<Device>(pl::Rbf{}, x), says("row 3"));
}
