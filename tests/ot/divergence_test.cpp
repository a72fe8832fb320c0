// The Sinkhorn divergence: values with closed forms, its promise of 1%, and its gradients.
#include "ot/support.hpp"

#include <cmath>
#include <optional>
#include <vector>

TEMPLATE_TEST_CASE("the divergence is zero for equal points, in any order", "[ot]", float, double) {
  const auto x = pts<TestType>(64, 2, 1);
  const auto same = pl::sinkhorn_divergence(x, x, {.epsilon = 0.1});
  CHECK(same.converged());
  CHECK(same.value() == 0);
  const auto reversed = pl::sinkhorn_divergence(x, x.colwise().reverse(), {.epsilon = 0.1});
  CHECK(reversed.converged());
  CHECK(std::abs(reversed.value()) < 1e-11);
}

TEST_CASE("the divergence between copies of one point converges to zero", "[ot]") {
  const auto d = pl::sinkhorn_divergence(Eigen::MatrixXd::Ones(5, 2), Eigen::MatrixXd::Ones(7, 2));
  CHECK(d.converged());
  CHECK(std::abs(d.value()) < 1e-15);
}

TEMPLATE_TEST_CASE("the divergence of a shifted copy is the squared shift", "[ot]", float, double) {
  using S = TestType;
  const auto check = [](const pl::Matrix<S>& x, double shift, double expected) {
    const auto divergence = pl::sinkhorn_divergence(x, x.array() + S(shift), {.epsilon = 0.1});
    CHECK(divergence.converged());
    CHECK(divergence.value() == Approx(expected).epsilon(1e-3));
  };
  check(pts<S>(64, 2, 1), 0.001, 2e-6);
  check(pl::Vector<S>::LinSpaced(200, 0, 199), 0.1, 0.01);
}

TEMPLATE_TEST_CASE("the divergence sees a little mass that goes far", "[ot]", float, double) {
  const auto x = line<TestType>({0, 100});
  const auto divergence =
      pl::sinkhorn_divergence(pl::weighted(x, weights({0.5004, 0.4996})), x, {.epsilon = 1});
  CHECK(divergence.converged());
  CHECK(divergence.value() == Approx(3.997).epsilon(1e-3));
}

TEMPLATE_TEST_CASE("a divergence that has converged is right to 1%", "[ot]", float, double) {
  for (int seed = 0; seed < 12; ++seed) {
    const auto [shape, kx, ky] = pl::Key{seed}.split<3>();
    pl::Random random(shape);
    const auto x = pl::normal<TestType>(kx, 16, 2);
    const auto gap = static_cast<TestType>(std::pow(10, -3 * random.uniform()));
    const pl::Matrix<TestType> y = x + (gap * pl::normal<TestType>(ky, 16, 2));
    pl::SinkhornOptions options{.epsilon = std::pow(10, 0.5 - (1.5 * random.uniform()))};
    if (seed % 3 == 0) options.rho = 10;
    if (seed % 4 == 0) options.scale_cost = pl::CostScale::mean;
    CAPTURE(seed, gap, *options.epsilon);
    const auto divergence = pl::sinkhorn_divergence(x, y, options);
    CHECK(divergence.converged());
    options.threshold = 1e-12;
    CHECK(divergence.value() ==
          Approx(pl::sinkhorn_divergence(wide(x), wide(y), options).value()).epsilon(0.01));
  }
  const auto x = pts<TestType>(16, 2, 1);
  const pl::Matrix<TestType> y = x * TestType(1.0001);
  const auto cut =
      pl::sinkhorn_divergence(x, y, {.epsilon = 0.3, .threshold = 0.1, .max_iterations = 5});
  CHECK(cut.plan().converged());
  CHECK_FALSE(cut.converged());
}

TEMPLATE_TEST_CASE("the divergence is symmetric with labels", "[ot]", float, double) {
  const auto x = pl::labelled(line<TestType>({0, 0, 5}), std::vector{0, 0, 1});
  const auto y = pl::labelled(line<TestType>({1, 5, 5}), std::vector{0, 1, 1});
  const auto both_ways = [](const auto& from, const auto& to, const pl::SinkhornOptions& options) {
    const double value = pl::sinkhorn_divergence(from, to, options).value();
    CHECK(pl::sinkhorn_divergence(to, from, options).value() == Approx(value).epsilon(1e-4));
    return value;
  };
  // Only the label 0 moves, by a distance of 1.
  CHECK(both_ways(x, y, {.epsilon = 0.5}) == about(0.5));
  CHECK(both_ways(pl::weighted(x, weights({0.1, 0.1, 0.8})), y, {.epsilon = 0.5}) == about(0.2));
  CHECK(both_ways(x, y, {.epsilon = 0.5, .rho = 1}) > 0);

  const auto z = pl::labelled(line<TestType>({1, 5, 5}), std::vector{0, 1, 2});
  CHECK_THROWS_WITH(pl::sinkhorn_divergence(x, z), says("has the label 2"));
  CHECK_THROWS_WITH(pl::sinkhorn_divergence(z, x), says("has the label 2"));
}

// With k = (epsilon + rho) / (epsilon + 2 rho), the plan between them is (a b)^k.
TEST_CASE("the divergence between two masses at one point has its closed form", "[ot]") {
  const Eigen::MatrixXd x = pts(1, 2, 1);
  const auto divergence =
      pl::sinkhorn_divergence(pl::weighted(x, std::vector{3.0}), pl::weighted(x, std::vector{0.5}),
                              {.epsilon = 1, .threshold = 1e-11, .rho = 2});
  const double gap = std::pow(3.0, 0.6) - std::pow(0.5, 0.6);
  CHECK(divergence.value() == Approx(5 * gap * gap / 2).epsilon(1e-9));
}

TEST_CASE("the divergence's gradients match finite differences", "[ot]") {
  const Eigen::MatrixXd x = pts(6, 5, 1);
  const Eigen::MatrixXd y = pts(4, 5, 2);
  const Eigen::MatrixXd dx = 1e-5 * pts(6, 5, 3);
  const Eigen::MatrixXd dy = 1e-5 * pts(4, 5, 4);
  pl::SinkhornOptions options{.epsilon = 2, .threshold = 1e-11};
  options.rho = GENERATE(std::optional<double>(), std::optional<double>(5));
  if (options.rho) options.source_rho = GENERATE(5.0, 1.0, infinite);
  const auto check = [&](const auto& cost) {
    const auto at = [&](const Eigen::MatrixXd& from, const Eigen::MatrixXd& to) {
      return pl::sinkhorn_divergence(from, to, cost, options);
    };
    const auto divergence = at(x, y);
    CHECK(divergence.converged());
    CHECK(2 * divergence.source_gradient().cwiseProduct(dx).sum() ==
          Approx(at(x + dx, y).value() - at(x - dx, y).value()).epsilon(1e-6));
    CHECK(2 * divergence.target_gradient().cwiseProduct(dy).sum() ==
          Approx(at(x, y + dy).value() - at(x, y - dy).value()).epsilon(1e-6));
  };
  check(pl::SqEuclidean{});
  check(pl::Euclidean{});
  check(pl::PNorm{.p = 3, .power = 1.5});
  check(pl::Cosine{});
  check(pl::NegDotProduct{});
  check(LogCost{});
  CHECK(pl::sinkhorn_divergence(x, x, options).value() == 0);
}

TEST_CASE("a divergence from new sources keeps the targets' own term", "[ot]") {
  const Eigen::MatrixXd y = pts(9, 2, 2);
  int own_calls = 0;
  const auto cost = [&](const Eigen::VectorXd& a, const Eigen::VectorXd& b) {
    own_calls += a == y.row(0).transpose() && b == y.row(1).transpose() ? 1 : 0;
    return (a - b).squaredNorm();
  };
  auto loss = pl::sinkhorn_divergence(pts(7, 2, 1), y, cost, {.epsilon = 0.5});
  own_calls = 0;
  loss = loss.with_source(pts(8, 2, 3));
  CHECK(own_calls == 0);
  CHECK(loss.value() ==
        Approx(pl::sinkhorn_divergence(pts(8, 2, 3), y, {.epsilon = 0.5}).value()).epsilon(1e-3));

  const auto scaled =
      pl::sinkhorn_divergence(pts(7, 2, 1), y, tight({.scale_cost = pl::CostScale::max, .rho = 1}));
  const auto again = scaled.with_source(pts(7, 2, 1));
  CHECK(again.value() == about(scaled.value()));
  CHECK(again.epsilon() == about(scaled.epsilon()));
  CHECK(relative_error(again.source_gradient(), scaled.source_gradient()) < 1e-6);
  CHECK(scaled.with_source(y).value() == Approx(0).margin(1e-15));
}

TEST_CASE("an infinite rho is a constraint, and a start may be infinite where there is no weight",
          "[ot]") {
  const auto x = pts(5, 2, 1);
  const auto y = pl::weighted(pts(3, 2, 2), weights({0.5, 0, 0.5}));
  const auto plan = pl::sinkhorn(x, y);
  CHECK(pl::sinkhorn(x, y, {.rho = infinite}).reg_ot_cost() == plan.reg_ot_cost());
  CHECK(pl::sinkhorn(x, y, {.rho = 1, .source_rho = infinite}).reg_ot_cost() ==
        pl::sinkhorn(x, y, {.target_rho = 1}).reg_ot_cost());
  pl::Potentials start = plan.potentials();
  start.g[1] = -infinite;
  CHECK(pl::sinkhorn(x, y, {.warm_start = start}).iterations() == 1);
  start.g[2] = -infinite;
  CHECK_THROWS_WITH(pl::sinkhorn(x, y, {.warm_start = start}), says("row 2"));
}
