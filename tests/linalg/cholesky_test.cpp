#include "linalg/support.hpp"

#include <limits>
#include <set>

TEMPLATE_TEST_CASE("a Cholesky factor reproduces its matrix, across block edges", "[cholesky]",
                   float, double) {
  using M = pl::Matrix<TestType>;
  const pl::Index n = GENERATE(1, 2, 127, 128, 129, 290);
  const M A = rbf_system<TestType>(pts(n, 3, 1), 0.7, 0.1);
  const M B = pts<TestType>(n, 67, 2);
  const auto factored = pl::cholesky(A);
  const M L = factored.factor();
  const double tolerance = by_scalar<TestType>(2e-5, 1e-13);
  CHECK(factored.rows() == n);
  CHECK(factored.jitter() == 0);
  CHECK(L.isLowerTriangular(0));
  CHECK(true_residual(L, L.transpose(), A) < tolerance);
  CHECK(true_residual(A, factored.solve(B), B) < tolerance);
  CHECK(true_residual(L, factored.whiten(B), B) < tolerance);
  const M inverse = factored.inverse();
  CHECK(true_residual(A, inverse, M::Identity(n, n)) < tolerance);
  CHECK(inverse == inverse.transpose());
}

TEST_CASE("a Cholesky factor worked by hand", "[cholesky]") {
  const Eigen::Matrix2d A{{4, 2}, {2, 10}};
  const auto factored = pl::cholesky(A);
  CHECK(factored.factor() == Eigen::Matrix2d{{2, 0}, {1, 3}});
  CHECK(factored.log_determinant() == Approx(std::log(36)));
  const auto x = factored.solve(Eigen::Vector2d{8, 22});
  STATIC_REQUIRE(std::is_same_v<decltype(x), const Eigen::VectorXd>);
  CHECK(relative_error(x, Eigen::Vector2d{1, 2}) < 1e-15);
  CHECK(pl::cholesky(BareOperator<double>{A}).factor() == factored.factor());
  CHECK(pl::cholesky(Eigen::MatrixXd(0, 0)).solve(Eigen::MatrixXd(0, 3)).cols() == 3);
}

TEMPLATE_TEST_CASE("four identical points have rank one, and jitter is reported", "[cholesky]",
                   float, double) {
  const pl::Matrix<TestType> A = pl::Matrix<TestType>::Ones(4, 4);
  const auto low_rank = pl::pivoted_cholesky(A);
  CHECK(low_rank.rank() == 1);
  CHECK(low_rank.factor().rows() == 4);
  CHECK(low_rank.factor().isOnes(ieee ? 0 : std::numeric_limits<TestType>::epsilon()));
  CHECK(low_rank.trace_error() == 0);

  const auto factored = pl::cholesky(A);
  CHECK(factored.jitter() > 0);
  CHECK(factored.jitter() < by_scalar<TestType>(1e-4, 1e-12));
  CHECK(pl::log_determinant(A).jitter() == factored.jitter());
  CHECK_THROWS_WITH(pl::cholesky(A, {.max_jitter = 0}), says("the pivot of row 1"));
}

TEST_CASE("cholesky names what is wrong with a matrix", "[cholesky]") {
  using M = Eigen::MatrixXd;
  CHECK_THROWS_WITH(pl::cholesky(M{{1, 2}, {2, 1}}), says("not positive definite"));
  CHECK_THROWS_WITH(pl::cholesky(M{{0, 0}, {0, 0}}), says("not positive definite"));
  CHECK_THROWS_WITH(pl::cholesky(M{{1, 0}, {0, -1}}), says("diagonal is -1 at row 1"));
  CHECK_THROWS_WITH(pl::cholesky(M{{1, 0.5}, {0, 1}}), says("not symmetric"));
  CHECK_THROWS_WITH(pl::cholesky(M(2, 3)), says("square, not 2 x 3"));
  const double nan = std::numeric_limits<double>::quiet_NaN();
  CHECK_THROWS_WITH(pl::cholesky(M{{1, 0}, {nan, 1}}), says("row 1, column 0"));
  CHECK_THROWS_WITH(pl::cholesky(M{{1.0}}).solve(M(2, 1)), says("1 rows, but the right-hand side"));
  CHECK(pl::cholesky(M{{1, 2}, {2, 1}}, {.max_jitter = 1.5}).jitter() == 1.5);
  CHECK_THROWS_AS(pl::cholesky(M{{1.0}}, {.progress = [](const pl::Progress&) { return false; }}),
                  pl::Cancelled);
}

TEMPLATE_TEST_CASE("pivoted Cholesky is exact on its pivots and knows its error", "[pivoted]",
                   float, double) {
  const auto A = rbf_operator<TestType>(pts(300, 2, 1), 0.5, 0);
  const auto low_rank = pl::pivoted_cholesky(A, {.max_rank = 90, .key = pl::Key{3}});
  REQUIRE(low_rank.rank() == 90);
  const Eigen::MatrixXd L = low_rank.factor().template cast<double>();
  const Eigen::MatrixXd error = A.entries.template cast<double>() - L * L.transpose();
  const pl::Indices pivots = low_rank.pivots();
  CHECK(std::set(pivots.begin(), pivots.end()).size() == 90);
  for (const pl::Index pivot : pivots) {
    CHECK(error.col(pivot).norm() < by_scalar<TestType>(1e-4, 1e-12));
  }
  CHECK(low_rank.trace_error() == Approx(error.trace()).epsilon(1e-3));
  CHECK(error.norm() < low_rank.trace_error());
  CHECK(low_rank.trace_error() < 0.01 * 300);
  CHECK(A.calls->columns_taken < 180);
  CHECK(A.calls->products + A.calls->dense == 0);

  const auto loose = pl::pivoted_cholesky(A, {.max_rank = 300, .tolerance = 0.1});
  CHECK(loose.trace_error() <= 30);
  CHECK(loose.rank() < 90);
  CHECK(pl::pivoted_cholesky(A, {.max_rank = 90, .key = pl::Key{3}}).pivots() == pivots);
  CHECK(pl::pivoted_cholesky(A, {.max_rank = 90, .key = pl::Key{4}}).pivots() != pivots);
}

TEST_CASE("blocked pivots follow the law of one-at-a-time pivots", "[pivoted]") {
  // After row 0, rows 1 and 2 have residuals 0.36 and 2; row 0 comes first once in four.
  const Eigen::MatrixXd A{{1, 0.8, 0}, {0.8, 1, 0}, {0, 0, 2}};
  constexpr int draws = 3000;
  double first = 0;
  double both = 0;
  for (int seed = 0; seed < draws; ++seed) {
    const pl::Indices pivots = pl::pivoted_cholesky(A, {.key = pl::Key{seed}}).pivots();
    first += pivots[0] == 0 ? 1 : 0;
    both += pivots[0] == 0 && pivots[1] == 1 ? 1 : 0;
  }
  CHECK(first / draws == Approx(0.25).margin(0.025));
  CHECK(both / first == Approx(0.36 / 2.36).margin(0.04));
}

TEST_CASE("pivoted Cholesky stops at the rank, and refuses bad requests", "[pivoted]") {
  const Eigen::MatrixXd x = pts(60, 5, 1);
  auto A = FullOperator<double>{{x * x.transpose()}, {}};
  CHECK(pl::pivoted_cholesky(A).rank() == 5);
  CHECK(pl::pivoted_cholesky(A, {.max_rank = 0}).trace_error() == Approx(x.squaredNorm()));
  CHECK_THROWS_WITH(pl::pivoted_cholesky(A, {.max_rank = -1}), says("max_rank"));
  CHECK_THROWS_WITH(pl::pivoted_cholesky(BareOperator<double>{A.entries}), says("take_cols"));
  A.budget = 1000;
  CHECK_THROWS_WITH(pl::pivoted_cholesky(A), says("memory_budget is 1000"));
}
