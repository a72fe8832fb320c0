// with_tolerance, against exact rows.
#include <pleach/linalg.hpp>

#include "kernel/support.hpp"
#include "support/clouds.hpp"

#include <cmath>

namespace {

/// The error of a random vector's product, over one row in fifty.
template <class Lazy>
double sampled_error(const Lazy& approximate, const Lazy& exact) {
  using S = typename Lazy::Scalar;
  const pl::Matrix<S> v = pl::normal<S>(pl::Key{7}, exact.cols(), 2);
  const auto rows = Eigen::seq(0, exact.rows() - 1, 50);
  return relative_error(pl::Matrix<S>(approximate * v)(rows, Eigen::indexing::all),
                        pl::Matrix<S>(exact.take_rows(rows) * v));
}

template <class Lazy>
bool is_shortened(const Lazy& approximate, const Lazy& exact) {
  return approximate.entry_cost() < exact.entry_cost();
}

}  // namespace

TEST_CASE("with_tolerance holds on clouds of any shape, at any lengthscale", "[large]") {
  int shortened = 0;
  pl::Key key{0};
  for (const Shape shape : all_shapes) {
    for (const Index d : {1, 2, 3}) {
      key = key.fold_in(1);
      const VectorXd u = pl::uniform(key.fold_in(0), 2 + d);
      const double tolerance = std::pow(10, -2 - (6 * u[0]));
      const VectorXd lengths = (2.3 * (u.tail(d).array() + (3 * u[1]) - 2.5)).exp();
      const MatrixXd x = cloud_of(shape, key.fold_in(2), 12'000, d);
      CAPTURE(shape, d, tolerance, lengths[0]);
      const auto check = [&](const auto& K) {
        const auto fast = K.with_tolerance(tolerance);
        shortened += is_shortened(fast, K) ? 1 : 0;
        CHECK(sampled_error(fast, K) < tolerance);
      };
      check(pl::kernel_matrix(pl::Matern12{lengths}, x));
      check(pl::kernel_matrix(pl::Rbf{lengths}, x, cloud_of(shape, key.fold_in(3), 9'000, d))
                .transpose());
    }
  }
  CHECK(shortened > 40);
}

TEST_CASE("with_tolerance sees a kink just beside a box", "[large]") {
  // Boxes of repeated points have them at their corners, where they touch their neighbours.
  const Eigen::MatrixXf x = cloud_of(Shape::repeated, pl::Key{1}, 60'000, 2).cast<float>();
  const auto K = pl::kernel_matrix(pl::Matern12{0.3}, x);
  const auto fast = K.with_tolerance(1e-5);
  REQUIRE(is_shortened(fast, K));
  CHECK(sampled_error(fast, K) < 1e-5);
}

TEST_CASE("with_tolerance does not interpolate across the edge of a compact support", "[large]") {
  const MatrixXd x = pl::uniform(pl::Key{8}, 12'000, 2);
  const auto spherical = [](const auto& r2) {
    const auto r = pl::sqrt(pl::min(r2, 1.0));
    return 1 - (1.5 * r) + (0.5 * r * r * r);
  };
  for (const double range : {0.1, 0.6}) {
    const auto K = pl::kernel_matrix(pl::radial(spherical, range), x);
    const auto fast = K.with_tolerance(1e-7);
    CHECK(is_shortened(fast, K) == (range < 0.5));
    CHECK(sampled_error(fast, K) < 1e-7);
  }
}

TEST_CASE("with_tolerance follows the ripples of a sum with a periodic part", "[large]") {
  const MatrixXd x = cloud_of(Shape::lattice, pl::Key{2}, 20'000, 1);
  const auto K = pl::kernel_matrix(4.0 * pl::Rbf{3.0} + pl::Periodic{0.5, 0.25}, x);
  const auto fast = K.with_tolerance(1e-7);
  REQUIRE(is_shortened(fast, K));
  CHECK(sampled_error(fast, K) < 1e-7);
}

TEST_CASE("A matrix with a tolerance is a lazy matrix like any other", "[large]") {
  const MatrixXd x = cloud_of(Shape::normal, pl::Key{3}, 20'000, 2);
  const MatrixXd V = pl::normal(pl::Key{4}, x.rows(), 2);
  const auto K = pl::kernel_matrix(pl::Rbf{}, x);
  const auto fast = K.with_tolerance(1e-4);
  REQUIRE(is_shortened(fast, K));
  const MatrixXd product = fast * V;

  CHECK(V.col(1).dot(product.col(0)) == Approx(V.col(0).dot(product.col(1))).epsilon(1e-11));
  CHECK(matrix_error(fast.transpose() * V, product) < 1e-14);
  CHECK(matrix_error(fast.add_jitter(2) * V, product + (2 * V)) < 1e-14);
  CHECK(on_threads(1, [&] { return MatrixXd(K.with_tolerance(1e-4) * V); }) == product);
  CHECK(fast.block(0, 0, 5, 5).dense() == K.block(0, 0, 5, 5).dense());

  const auto A = K.add_jitter(0.5);
  const auto solved = pl::solve(A.with_tolerance(1e-8), V, {.preconditioner_rank = 150});
  CHECK(solved.converged());
  CHECK(matrix_error(A * solved.solution(), V) < 1e-5);

  const auto picked = K.take_rows(Eigen::seq(0, x.rows() - 1, 2));
  CHECK(sampled_error(picked.with_tolerance(1e-4), picked) < 1e-4);
  CHECK_FALSE(is_shortened(fast.with_tolerance(0), K));
}

TEST_CASE("with_tolerance is exact where it would not pay", "[large]") {
  for (const MatrixXd& x : {pts(300, 2, 1), pts(9'000, 4, 2), pts(0, 2, 3)}) {
    const auto K = pl::kernel_matrix(pl::Rbf{}, x);
    const VectorXd v = pl::normal(pl::Key{5}, x.rows());
    CHECK(VectorXd(K.with_tolerance(0.1) * v) == VectorXd(K * v));
    CHECK_THROWS_WITH(K.with_tolerance(-1), says("with_tolerance: the tolerance"));
  }
}

TEST_CASE("with_tolerance is right on the fewest points that it takes") {
  const auto K = pl::kernel_matrix(pl::Matern12{}, cloud_of(Shape::curve, pl::Key{9}, 4'111, 2));
  const auto fast = K.with_tolerance(1e-2);
  REQUIRE(is_shortened(fast, K));
  CHECK(sampled_error(fast, K) < 1e-2);
}
