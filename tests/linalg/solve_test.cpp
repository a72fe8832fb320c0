#include "linalg/support.hpp"

#include <Eigen/SparseCore>

#include <limits>
#include <vector>

static_assert(pl::LinearOperator<Eigen::MatrixXf>);
static_assert(pl::LinearOperator<Eigen::SparseMatrix<double>>);
static_assert(pl::LinearOperator<BareOperator<double>>);
static_assert(!pl::LinearOperator<Eigen::MatrixXi>);
static_assert(!pl::LinearOperator<std::vector<double>>);

TEMPLATE_TEST_CASE("every method reaches the tolerance and reports the true residual", "[solve]",
                   float, double) {
  const auto A = rbf_operator<TestType>(pts(200, 3, 1), 1, 0.05);
  const pl::Matrix<TestType> B = pts<TestType>(200, 3, 2);
  const double tolerance = by_scalar<TestType>(2e-4, 1e-10);
  const auto check = [&](const pl::Solution<pl::Matrix<TestType>>& fit) {
    CHECK(fit.converged());
    CHECK(fit.residual() <= tolerance);
    CHECK(fit.residual() == fit.residuals().maxCoeff());
    CHECK(true_residual(A.entries, fit.solution(), B) ==
          Approx(fit.residual()).margin(tolerance / 10));
    return fit;
  };
  const auto dense = check(pl::solve(A, B, {.tolerance = tolerance}));
  const auto pivoted = check(pl::solve(A, B, {.tolerance = tolerance, .method = by_cg}));
  const auto plain =
      check(pl::solve(BareOperator<TestType>{A.entries}, B, {.tolerance = tolerance}));
  const auto matrix = check(pl::solve(A.entries, B, {.tolerance = tolerance, .method = by_cg}));
  CHECK(dense.method() == by_cholesky);
  CHECK(dense.iterations() == 1);
  CHECK(pivoted.method() == by_cg);
  CHECK(plain.preconditioner_rank() == 0);
  CHECK(4 * pivoted.iterations() < plain.iterations());
  CHECK(3 * matrix.iterations() < plain.iterations());
  CHECK(relative_error(pivoted.solution(), dense.solution()) < 2 * tolerance);
}

TEST_CASE("solve takes expressions, vectors, sparse matrices and other scalars", "[solve]") {
  using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const RowMajor K = rbf_system(pts(20, 2, 1), 1, 0.5);
  const Eigen::VectorXd x = pts(20, 1, 2);
  const Eigen::VectorXd b = Eigen::MatrixXd(K) * x;
  const auto fit = pl::solve(2 * K, b.cast<float>());
  STATIC_REQUIRE(std::is_same_v<decltype(fit.solution()), const Eigen::VectorXd&>);
  CHECK(relative_error(2 * fit.solution(), x) < 1e-6);

  // A diagonal over 38 orders of magnitude takes one step, for the diagonal is scaled away.
  Eigen::SparseMatrix<double> D(20, 20);
  for (int i = 0; i < 20; ++i) D.insert(i, i) = std::pow(100.0, i);
  const auto scaled = pl::solve(D, x);
  CHECK(scaled.converged());
  CHECK(scaled.iterations() == 1);
  CHECK(scaled.solution()[19] == Approx(x[19] * 1e-38).scale(0));
}

TEST_CASE("columns stop one by one, whatever their size", "[solve]") {
  const BareOperator<double> A{Eigen::VectorXd::LinSpaced(50, 1, 50).asDiagonal()};
  Eigen::MatrixXd B = Eigen::MatrixXd::Zero(50, 4);
  B(3, 1) = 1e200;
  B(7, 2) = 1e-200;
  B.col(3).setOnes();
  const auto fit = pl::solve(A, B);
  CHECK(fit.converged());
  CHECK(fit.solution().col(0).isZero(0));
  CHECK(fit.solution()(3, 1) == Approx(1e200 / 4));
  CHECK(fit.solution()(7, 2) == Approx(1e-200 / 8).scale(0));
  // A step and a check for each eigenvector, and nothing for the zeros.
  CHECK(A.calls->products == fit.iterations() + 1);
  CHECK(A.calls->product_columns == fit.iterations() + 1 + 4);

  CHECK(pl::solve(A, Eigen::MatrixXd(50, 0)).converged());
  for (const auto method : {by_cg, by_cholesky}) {
    CHECK(pl::solve(Eigen::MatrixXd(0, 0), Eigen::MatrixXd(0, 2), {.method = method}).converged());
  }
}

TEST_CASE("a solve that is cut off says so, and can be resumed", "[solve]") {
  const BareOperator<double> A{rbf_system(pts(150, 2, 1), 1, 0.01)};
  const Eigen::MatrixXd B = pts(150, 2, 2);
  CHECK(pl::solve(A, B, {.max_iterations = 0}).residual() == 1);
  const auto cut = pl::solve(A, B, {.max_iterations = 5});
  CHECK_FALSE(cut.converged());
  CHECK(cut.iterations() == 5);
  CHECK(cut.residual() == Approx(true_residual(A.entries, cut.solution(), B)));

  const auto cold = pl::solve(A, B);
  const auto warm = pl::solve(A, B, pl::solve(A, B, {.tolerance = 1e-6}).solution());
  CHECK(warm.converged());
  CHECK(2 * warm.iterations() < cold.iterations());
  const auto done = pl::solve(A, B, cold.solution());
  CHECK(done.iterations() == 0);
  CHECK(done.solution() == cold.solution());
}

TEMPLATE_TEST_CASE("a singular system converges or says that it did not", "[solve]", float,
                   double) {
  const Eigen::ArrayXd x = Eigen::ArrayXd::LinSpaced(200, 0, 1);
  const auto A = rbf_operator<TestType>(x.matrix(), 0.05, 0);
  const pl::Matrix<TestType> y = (60 * x.pow(4)).sin().matrix().template cast<TestType>();
  for (const auto method : {by_cg, by_cholesky}) {
    const auto fit = pl::solve(A, y, {.tolerance = 1e-6, .method = method});
    const double truth = true_residual(A.entries, fit.solution(), y);
    CAPTURE(method, truth, fit.iterations());
    CHECK(pl::detail::all_finite(fit.solution()));
    CHECK(fit.converged() == (truth <= 1e-6));
    CHECK(fit.residual() == Approx(truth).epsilon(0.5));
    CHECK(truth < 1);  // Better than zero, though CG's own iterates are far worse.
  }
  // No x gives A x = (1, -1).
  const auto none = pl::solve(BareOperator<TestType>{pl::Matrix<TestType>::Ones(2, 2)},
                              pl::Matrix<TestType>{{1}, {-1}});
  CHECK_FALSE(none.converged());
  CHECK(none.residual() == 1);
}

TEST_CASE("a tolerance that float cannot reach is given up early", "[solve]") {
  const auto A = rbf_operator<float>(pts(300, 2, 1), 1, 1e-3);
  const Eigen::MatrixXf B = pts<float>(300, 2, 2);
  for (const auto method : {by_cg, by_cholesky}) {
    const auto fit = pl::solve(A, B, {.tolerance = 1e-9, .method = method});
    CHECK_FALSE(fit.converged());
    CHECK(fit.iterations() < 60);
    CHECK(fit.residual() < 1e-3);
    CHECK(fit.residual() > 0.8 * true_residual(A.entries, fit.solution(), B));
  }
}

TEST_CASE("the preconditioner follows noise that differs by row", "[solve]") {
  auto A = rbf_operator(pts(200, 2, 1), 1, 0);
  A.added = (4 * pts(200, 1, 3).array() - 5).exp();
  A.entries.diagonal() += A.added;
  const auto fit = pl::solve(A, pts(200, 1, 2), {.tolerance = 1e-7, .preconditioner_rank = 200});
  CHECK(fit.converged());
  CHECK(fit.method() == by_cg);
  CHECK(fit.iterations() < 10);
  CHECK(fit.preconditioner_rank() < 150);
}

TEST_CASE("the method follows the costs and the memory budget", "[solve]") {
  auto A = rbf_operator(pts(400, 2, 1), 1, 0.01);
  const Eigen::MatrixXd b = pts(400, 1, 2);
  A.cost = 1;
  SECTION("cheap entries are iterated on, unless there are many columns") {
    CHECK(pl::solve(A, b).method() == by_cg);
    CHECK(A.calls->dense + A.calls->stored == 0);
    CHECK(pl::solve(A, pts(400, 10, 2)).method() == by_cholesky);
  }
  SECTION("slow iteration gives way to the dense method") {
    A.entries = rbf_system(pts(400, 2, 1), 0.2, 1e-6);
    A.added.setConstant(1e-6);
    const auto fit = pl::solve(A, b);
    CHECK(fit.converged());
    CHECK(fit.method() == by_cholesky);
    CHECK(fit.iterations() > 10);
  }
  SECTION("dear entries are stored") {
    A.cost = 1000;
    CHECK(pl::solve(A, b, {.method = by_cg}).converged());
    CHECK(A.calls->stored == 1);
    CHECK(A.calls->products == 0);
  }
  SECTION("nothing large is formed past the budget") {
    A.cost = 1000;
    const auto fit = pl::solve(A, b, {.memory_budget = 400 * 40 * sizeof(double)});
    CHECK(fit.converged());
    CHECK(fit.preconditioner_rank() == 20);
    CHECK(A.calls->dense + A.calls->stored == 0);
    A.budget = 1000;
    CHECK_THROWS_WITH(pl::solve(A, b, {.method = by_cholesky}), says("memory_budget is 1000"));
    CHECK_THROWS_WITH(pl::solve(A, b, {.preconditioner_rank = 9}), says("memory_budget is 1000"));
  }
}

TEST_CASE("solve reports progress and can be cancelled", "[solve]") {
  const BareOperator<double> A{rbf_system(pts(50, 2, 1), 1, 0.1)};
  const Eigen::MatrixXd b = pts(50, 1, 2);
  pl::Progress last;
  const auto fit = pl::solve(A, b, {.progress = [&](const pl::Progress& progress) {
                               last = progress;
                               return true;
                             }});
  CHECK(last.operation == "solve");
  CHECK(last.done == fit.iterations());
  CHECK(last.error == fit.residual());
  CHECK_THROWS_AS(pl::solve(A, b, {.progress = [](const pl::Progress& p) { return p.done < 3; }}),
                  pl::Cancelled);
}

TEST_CASE("solve names bad input", "[solve]") {
  using M = Eigen::MatrixXd;
  const M A = M::Identity(4, 4);
  const M b = M::Ones(4, 1);
  M bad = b;
  bad(3, 0) = std::numeric_limits<double>::infinity();
  CHECK_THROWS_WITH(pl::solve(A, bad), says("right-hand side is not finite at row 3"));
  CHECK_THROWS_WITH(pl::solve(A, b, bad), says("start is not finite at row 3"));
  CHECK_THROWS_WITH(pl::solve(A, M(3, 1)), says("4 rows, but the right-hand side has 3"));
  CHECK_THROWS_WITH(pl::solve(A, b, A), says("1 columns, but the start has 4"));
  CHECK_THROWS_WITH(pl::solve(A, b, {.tolerance = -1}), says("tolerance"));
  CHECK_THROWS_WITH(pl::solve(A, b, {.max_iterations = -1}), says("max_iterations"));
  CHECK_THROWS_WITH(pl::solve(A, b, {.preconditioner_rank = -1}), says("preconditioner_rank"));
  CHECK_THROWS_WITH(pl::solve(M(1e-200 * A), M(1e200 * b)), says("too large"));
  CHECK_THROWS_WITH(pl::solve(BareOperator<double>{bad.replicate(1, 4)}, b),
                    says("its product is not finite at row 3"));
}

TEST_CASE("a solve's bits do not depend on the number of threads", "[solve]") {
  const Eigen::MatrixXf A = rbf_system<float>(pts(530, 3, 1), 1, 0.1);
  const Eigen::MatrixXf B = pts<float>(530, 9, 2);
  for (const auto method : {by_cg, by_cholesky}) {
    const auto solve = [&] { return pl::solve(A, B, {.method = method}).solution(); };
    CHECK(on_threads(1, solve) == on_threads(3, solve));
  }
}
