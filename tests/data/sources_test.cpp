// Generated data, and one-hot labels.
#include <pleach/data.hpp>

#include "support/testing.hpp"

#include <cmath>
#include <numbers>

TEST_CASE("moons lie on their two half circles, evenly") {
  const auto clean = pl::moons(pl::Key{0}, 20'000, {.noise = 0});
  Eigen::MatrixXd arcs(clean.n(), 2);
  for (pl::Index i = 0; i < clean.n(); ++i) {
    const Eigen::RowVector2d p = (clean.X().row(i) / 2) + Eigen::RowVector2d(0.5, 0.25);
    arcs.row(i) = clean.y()(i) == 0 ? p : Eigen::RowVector2d(1, 0.5) - p;
  }
  CHECK((arcs.rowwise().norm().array() - 1).abs().maxCoeff() < 1e-12);
  CHECK(arcs.col(1).minCoeff() >= 0);
  CHECK(arcs.col(0).mean() == Approx(0).margin(0.02));
  CHECK(arcs.col(1).mean() == Approx(2 / std::numbers::pi).margin(0.01));
  CHECK(clean.y().sum() == Approx(10'000).margin(300));

  const Eigen::MatrixXd noise = pl::moons(pl::Key{0}, 20'000).X() - clean.X();
  CHECK(noise.norm() / std::sqrt(noise.size()) == Approx(2 * 0.05).epsilon(0.02));
}

TEST_CASE("a source depends on its key alone, and not on its size or scalar") {
  const Eigen::MatrixXd many = pl::moons(pl::Key{1}, 50).X();
  CHECK(pl::moons(pl::Key{1}, 20).X() == many.topRows(20));
  CHECK(pl::moons<float>(pl::Key{1}, 50).X() == many.cast<float>());
  CHECK(pl::moons(pl::Key{2}, 50).X() != many);
  CHECK(pl::moons(pl::Key{1}, 0).n() == 0);
}

TEST_CASE("Gaussians scatter about their centres") {
  const Eigen::MatrixXd centers{{0, 0, 5}, {10, -3, 1}};
  const auto data = pl::gaussians(pl::Key{0}, 10'000, {.centers = centers, .noise = 0.5});
  Eigen::MatrixXd offsets = data.X();
  for (pl::Index i = 0; i < data.n(); ++i) offsets.row(i) -= centers.row(data.y()(i));
  CHECK(offsets.colwise().mean().norm() < 0.03);
  CHECK(offsets.norm() / std::sqrt(offsets.size()) == Approx(0.5).epsilon(0.02));
  CHECK(data.y().sum() == Approx(5'000).margin(200));

  const auto ring = pl::gaussians(pl::Key{0}, 200, {.noise = 0});
  CHECK(ring.X().rowwise().norm().isConstant(2));
  CHECK(ring.y().maxCoeff() == 7);
}

TEST_CASE("sine waves follow their parameters") {
  const auto data =
      pl::sine_waves(pl::Key{0}, 30, {.length = 16, .amplitude = {2, 3}, .frequency = {4, 4}});
  const Eigen::ArrayXd angles = Eigen::ArrayXd::LinSpaced(16, 0, 15) * std::numbers::pi / 2;
  for (pl::Index i = 0; i < data.n(); ++i) {
    const Eigen::VectorXd wave = data.y()(i, 0) * (angles + data.y()(i, 2)).sin();
    CHECK(relative_error(data.X().row(i).transpose(), wave) < 1e-12);
  }
  CHECK(data.y().col(0).minCoeff() >= 2);
  CHECK(data.y().col(0).maxCoeff() <= 3);
  const Eigen::MatrixXd noise =
      pl::sine_waves(pl::Key{0}, 100, {.noise = 0.3}).X() - pl::sine_waves(pl::Key{0}, 100).X();
  CHECK(noise.norm() / 100 == Approx(0.3).epsilon(0.03));
}

TEST_CASE("a source's bad options are named") {
  CHECK_THROWS_WITH(pl::moons(pl::Key{0}, -1), says("moons") && says("-1"));
  CHECK_THROWS_WITH(pl::gaussians(pl::Key{0}, 1, {.noise = -1}), says("noise"));
  CHECK_THROWS_WITH(pl::sine_waves(pl::Key{0}, 1, {.length = 0}), says("length"));
  CHECK_THROWS_WITH(pl::sine_waves(pl::Key{0}, 1, {.phase = {2, 1}}), says("phase"));
}

TEST_CASE("one-hot rows stay in bounds") {
  const Eigen::MatrixXd hot = pl::one_hot(Eigen::Vector2i(1, 26));
  REQUIRE(hot.cols() == 27);
  CHECK(hot.sum() == 2);
  CHECK(pl::one_hot(std::vector{1, 26}) == hot);
  CHECK(hot(0, 1) + hot(1, 26) == 2);
  CHECK(pl::one_hot(Eigen::MatrixXd{{2}, {0}}, 4) == Eigen::MatrixXd{{0, 0, 1, 0}, {1, 0, 0, 0}});
  CHECK_THROWS_WITH(pl::one_hot(Eigen::Vector2i(1, 26), 26), says("26 at row 1"));
  CHECK_THROWS_WITH(pl::one_hot(Eigen::Vector2i(-1, 1)), says("-1 at row 0"));
  CHECK_THROWS_WITH(pl::one_hot(Eigen::MatrixXd{{0.5}}), says("0.5"));
  CHECK_THROWS_WITH(pl::one_hot(hot), says("2 x 27"));
}
