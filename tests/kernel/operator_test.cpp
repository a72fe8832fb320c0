#include <pleach/batch.hpp>
#include <pleach/linalg.hpp>

#include "kernel/support.hpp"

#include <Eigen/IterativeLinearSolvers>
#include <unsupported/Eigen/IterativeSolvers>

#ifdef PLEACH_TEST_SPECTRA
#include <Spectra/SymEigsSolver.h>
#endif

#include <vector>

TEST_CASE("a kernel matrix is an operator for pleach's solver and Eigen's") {
  const auto K = pl::kernel_matrix(pl::Rbf{}, pts(100, 2, 1)).add_jitter(0.5);
  using Lazy = std::remove_const_t<decltype(K)>;
  const VectorXd expected = pts(100, 1, 2);
  const VectorXd b = K * expected;
  CHECK(matrix_error(pl::solve(K, b, {.tolerance = 1e-12}).solution(), expected) < 1e-9);

  const Eigen::ConjugateGradient<Lazy, Eigen::Lower | Eigen::Upper, Eigen::IdentityPreconditioner>
      cg(K);
  CHECK(matrix_error(VectorXd(cg.solve(b)), expected) < 1e-9);
  const Eigen::MINRES<Lazy, Eigen::Lower | Eigen::Upper> minres(K);
  CHECK(matrix_error(VectorXd(minres.solve(b)), expected) < 1e-9);
}

#ifdef PLEACH_TEST_SPECTRA
TEST_CASE("a kernel matrix is an operator for Spectra") {
  auto K = pl::kernel_matrix(pl::Rbf{}, pts(100, 2, 1));
  Spectra::SymEigsSolver<decltype(K)> solver(K, 3, 12);
  solver.init();
  REQUIRE(solver.compute() == 3);
  const MatrixXd vectors = solver.eigenvectors();
  CHECK(matrix_error(K.dense() * vectors, vectors * solver.eigenvalues().asDiagonal()) < 1e-8);
}
#endif

TEST_CASE("vmap makes, multiplies and differentiates batches of lazy matrices") {
  const std::vector<pl::Rbf> kernels{{.lengthscale = 1}, {.lengthscale = 2}};
  const std::vector<MatrixXd> inputs{pts(9, 2, 1), pts(9, 2, 2)};
  const VectorXd v = pts(9, 1, 3);
  const auto single = [&](std::size_t k, std::size_t x) {
    return pl::kernel_matrix(kernels[k], inputs[x]);
  };

  const auto both = pl::vmap(pl::kernel_matrix)(pl::stack(kernels), pl::stack(inputs));
  CHECK(both[1].dense() == single(1, 1).dense());
  CHECK(pl::vmap(pl::kernel_matrix)(kernels, pl::broadcast(inputs[0]))[1].dense() ==
        single(1, 0).dense());
  CHECK(pl::vmap(pl::kernel_matrix)(pl::broadcast(kernels[0]), inputs)[1].dense() ==
        single(0, 1).dense());

  const MatrixXd products = pl::vmap([&](const auto& K) { return K * v; })(both);
  CHECK(products.row(1).transpose() == single(1, 1) * v);
  const auto derivatives =
      pl::vmap([&](const auto& K) { return K.quad_form_derivative(v, v); })(both);
  CHECK(derivatives[1].x1 == single(1, 1).quad_form_derivative(v, v).x1);
}

TEST_CASE("each column of the points can have a matrix of its own") {
  const MatrixXd x = pts(9, 2, 1);
  const pl::Rbf kernel{.lengthscale = {0.5, 2}};
  const auto matrices = pl::kernel_matrices_by_column(kernel, x);
  REQUIRE(matrices.size() == 2);
  CHECK(matrix_error(matrices[0].dense().cwiseProduct(matrices[1].dense()),
                     pl::kernel_matrix(kernel, x).dense()) < 1e-14);
  CHECK(pl::kernel_matrices_by_column(kernel, x, x.topRows(4))[1].cols() == 4);
}
