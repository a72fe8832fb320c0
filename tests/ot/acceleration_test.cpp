// Acceleration may never cost much more than what a user could do without it.
#include "ot/support.hpp"

#include <cmath>
#include <optional>
#include <utility>

namespace {

using Clouds = std::pair<Eigen::MatrixXd, Eigen::MatrixXd>;

/// The first n points of a square lattice, or of a line.
Eigen::MatrixXd lattice(pl::Index n, pl::Index d) {
  const auto side = d == 1 ? n : static_cast<pl::Index>(std::sqrt(n));
  Eigen::MatrixXd x(n, d);
  for (pl::Index i = 0; i < n; ++i) {
    for (pl::Index k = 0; k < d; ++k) x(i, k) = static_cast<double>(k == 0 ? i % side : i / side);
  }
  return x;
}

/// 6 x 6 images of a bright rectangle on black.
Eigen::MatrixXd rectangles(pl::Random& random, pl::Index n) {
  Eigen::MatrixXd images = Eigen::MatrixXd::Zero(n, 36);
  for (pl::Index i = 0; i < n; ++i) {
    const pl::Index top = random.below(3);
    const pl::Index left = random.below(3);
    const pl::Index width = 2 + random.below(2);
    for (pl::Index pixel = 0; pixel < 3 * width; ++pixel) {
      images(i, (6 * (top + (pixel / width))) + left + (pixel % width)) =
          1 - (random.uniform() / 2);
    }
  }
  return images;
}

/// A lattice, clusters, images, repeated points or a near-permutation, as the seed has it.
Clouds structured_clouds(int seed) {
  const auto [shape, kx, ky, kc] = pl::Key{seed}.split<4>();
  pl::Random random(shape);
  const pl::Index n = 16 + random.below(24);
  const pl::Index d = 1 + random.below(2);
  const auto around_centres = [&](double spread, pl::Key key) {
    const Eigen::MatrixXd centres = 5 * pl::normal(kc, 4, d);
    Eigen::MatrixXd x = spread * pl::normal(key, n, d);
    for (pl::Index i = 0; i < n; ++i)
      x.row(i) += centres.row(seed % 2 == 0 ? i % 4 : random.below(4));
    return x;
  };
  switch (seed % 5) {
    case 0:
      return {lattice(n, d), lattice(n, d).array() + (0.6 * random.uniform())};
    case 1:
      return {around_centres(0.3, kx), around_centres(0.3, ky)};
    case 2:
      return {rectangles(random, n), rectangles(random, n)};
    case 3:
      return {around_centres(0, kx), around_centres(0, ky)};
    default:
      return {pl::normal(kx, n, d), pl::normal(kx, n, d) + (0.1 * pl::normal(ky, n, d))};
  }
}

}  // namespace

TEMPLATE_TEST_CASE("acceleration never costs twice the plain iteration or a plain ladder", "[ot]",
                   float, double) {
  for (int seed = 0; seed < 30; ++seed) {
    const Clouds clouds = structured_clouds(seed);
    const pl::Matrix<TestType> x = clouds.first.cast<TestType>();
    const pl::Matrix<TestType> y = clouds.second.cast<TestType>();
    const int rungs = seed / 5 % 4;
    const double top = pl::sinkhorn(x, y, {.max_iterations = 1}).epsilon();
    const double epsilon = top * std::pow(0.1, rungs);
    CAPTURE(seed, epsilon);
    const auto fast = pl::sinkhorn(x, y, {.epsilon = epsilon});
    REQUIRE(fast.converged());

    // Neither rival may be done in half the iterations, give or take two.
    const pl::Index half = (fast.iterations() / 2) - 2;
    for (const int first : {0, rungs}) {
      pl::SinkhornOptions plain{.max_iterations = half, .accelerate = false};
      bool done = false;
      for (int rung = first; rung >= 0 && plain.max_iterations > 0; --rung) {
        plain.epsilon = epsilon * std::pow(10, rung);
        const auto plan = pl::sinkhorn(x, y, plain);
        plain.warm_start = plan.potentials();
        plain.max_iterations -= plan.iterations();
        done = rung == 0 && plan.converged();
      }
      CHECK_FALSE(done);
    }
  }
}

TEMPLATE_TEST_CASE("a lattice that is solved at once stays solved", "[ot]", float, double) {
  const pl::Matrix<TestType> x = lattice(300, 1).cast<TestType>();
  const auto same = pl::sinkhorn(x.topRows(100), x.topRows(100), {.epsilon = 0.1});
  CHECK(same.iterations() == 1);
  CHECK(same.primal_cost() == Approx(9.0e-5).epsilon(0.01));

  const auto shifted = pl::sinkhorn(x, x.array() + TestType(0.3), {.epsilon = 0.1});
  CHECK(shifted.converged());
  CHECK(shifted.primal_cost() == Approx(0.097).epsilon(0.01));
}

// Its error is just above the threshold, and spreads from the ends no faster than plain steps do.
TEST_CASE("a long lattice is not solved further than the threshold asks", "[ot]") {
  const Eigen::MatrixXf x = lattice(200, 1).cast<float>();
  const auto plain = pl::sinkhorn(x, x.array() + 0.1F, {.epsilon = 1, .accelerate = false});
  const auto fast = pl::sinkhorn(x, x.array() + 0.1F, {.epsilon = 1});
  CHECK(fast.iterations() <= 2 * (plain.iterations() + 2));
}

TEST_CASE("marginals that cannot be met leave the potentials finite", "[ot]") {
  const Eigen::MatrixXd cost{{0, 1, 2}, {1, infinite, infinite}, {2, infinite, infinite}};
  const auto plan = pl::sinkhorn(pl::cost_matrix(cost));
  CHECK_FALSE(plan.converged());
  CHECK(plan.potentials().g.cwiseAbs().maxCoeff() < 1e6);
  CHECK(marginal_error(plan.dense()) == Approx(2.0 / 3));
}
