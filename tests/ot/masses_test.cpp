// Weights, labels and penalties at their extremes.
#include "ot/support.hpp"

#include <cstdint>
#include <numeric>
#include <vector>

TEMPLATE_TEST_CASE("a plan whose mass underflows converges, and moves nothing", "[ot]", float,
                   double) {
  const auto x = line<TestType>({0, 1});
  const auto y = line<TestType>({20, 21});
  const auto plan = pl::sinkhorn(x, y, {.epsilon = 0.05, .rho = 0.1});
  CHECK(plan.converged());
  CHECK(plan.row_marginal().sum() == 0);
  CHECK(plan.reg_ot_cost() == about(0.25));  // rho (|a| + |b|) + epsilon |a| |b|
  CHECK_THROWS_WITH(pl::align(pl::Key{0}, x, y, {.epsilon = 0.05, .rho = 0.1}),
                    says("no mass moves"));
}

// A constant c in the cost multiplies the plan by exp(-c / (2 rho + epsilon)).
TEMPLATE_TEST_CASE("a faint plan is as right as a heavy one", "[ot]", float, double) {
  const pl::Matrix<TestType> cost = pair_costs(pts(9, 1, 1), pts(7, 1, 2)).cast<TestType>();
  const pl::SinkhornOptions options{.epsilon = 0.25, .threshold = 1e-6, .rho = 0.375};
  const auto heavy = pl::sinkhorn(pl::cost_matrix(cost), options);
  for (const double constant : {50.0, 600.0, 5000.0}) {
    const pl::Matrix<TestType> raised = cost.array() + TestType(constant);
    const auto faint = pl::sinkhorn(pl::cost_matrix(raised), options);
    CHECK(faint.converged());
    const Eigen::VectorXd gain = faint.potentials().g - heavy.potentials().g;
    CHECK((gain.array() - (0.375 * constant)).abs().maxCoeff() < 1e-3);
    if (constant > 700) continue;
    CHECK(relative_error(faint.row_marginal() * std::exp(constant), heavy.row_marginal()) < 1e-3);
  }
}

TEMPLATE_TEST_CASE("per_source serves every source with weight and a partner", "[ot]", float,
                   double) {
  const pl::AlignOptions options{.epsilon = 0.1, .sampling = pl::Sampling::per_source, .rho = 1};
  const auto x = line<TestType>({0, 30, 1});
  const auto near = pl::align(pl::Key{0}, x, line<TestType>({0, 1, 2}), options);
  CHECK(near.rows() == pl::Indices{{0, 1, 2}});
  CHECK(near.cols()[1] == 2);
  // The target at 60 is further off, but it has no other source.
  CHECK(pl::align(pl::Key{0}, x, line<TestType>({0, 1, 2, 60}), options).cols()[1] == 3);
}

TEMPLATE_TEST_CASE("under a penalty, a point with no partner gets no mass", "[ot]", float, double) {
  const auto x = pl::labelled(line<TestType>({0, 1, 2, 3}), std::vector{0, 0, 1, 2});
  const auto y = pl::labelled(line<TestType>({0, 1, 2, 3}), std::vector{0, 0, 1, 1});
  for (const pl::SinkhornOptions& options : {pl::SinkhornOptions{.rho = 1}, {.source_rho = 1}}) {
    const auto plan = pl::sinkhorn(x, y, options);
    CHECK(plan.converged());
    CHECK(plan.row_marginal()[3] == 0);
    CHECK(plan.row_marginal().head(3).minCoeff() > 0.1);
    CHECK(plan.sample_per_source(pl::Key{0}).rows == pl::Indices{{0, 1, 2}});
  }
  CHECK_THROWS_WITH(pl::sinkhorn(x, y, {.target_rho = 1}), says("row 3 of the source"));

  // A forbidden pair is the limit of a dear one.
  pl::Matrix<TestType> cost{{0, 1, 1e4}, {1, 0, 1e4}, {1e4, 1e4, 1e4}};
  const auto options = tight({.epsilon = 0.5, .rho = 2});
  const auto dear = pl::sinkhorn(pl::cost_matrix(cost), options);
  cost = (cost.array() > 1).select(TestType(infinite), cost);
  const auto barred = pl::sinkhorn(pl::cost_matrix(cost), options);
  CHECK(barred.reg_ot_cost() == about(dear.reg_ot_cost()));
  CHECK(relative_error(barred.dense(), dear.dense()) < 1e-6);

  cost.setConstant(TestType(infinite));
  const auto none = pl::sinkhorn(pl::cost_matrix(cost), options);
  CHECK(none.converged());
  CHECK(none.dense().isZero(0));
  CHECK(none.reg_ot_cost() == about(4.5));
}

TEST_CASE("weights that were normalised in float are accepted", "[ot]") {
  std::vector<float> a(10'000, 0.3F);
  const float sum = std::accumulate(a.begin(), a.end(), 0.F);
  for (float& weight : a) weight /= sum;
  const auto x = pl::weighted(pts<float>(10'000, 1, 1), a);
  CHECK(pl::sinkhorn(x, pts<float>(2, 1, 2), {.epsilon = 10}).converged());
  CHECK_THROWS_WITH(pl::sinkhorn(x, pl::weighted(pts<float>(2, 1, 2), weights({0.5, 0.501}))),
                    says("equal masses"));
}

TEMPLATE_TEST_CASE("the mass of the weights only scales the plan", "[ot]", float, double) {
  const auto x = pts<TestType>(30, 2, 1);
  const auto y = pts<TestType>(25, 2, 2);
  const Eigen::VectorXd a = random_weights(pl::Key{1}, 30);
  const Eigen::VectorXd b = random_weights(pl::Key{2}, 25);
  const auto solve = [&](double mass, double other, const pl::SinkhornOptions& options) {
    return pl::sinkhorn(pl::weighted(x, mass * a), pl::weighted(y, other * b), options);
  };
  const auto unit = solve(1, 1, {});
  for (const double mass : {273'280.0, 1e-30, 1e30}) {
    const auto plan = solve(mass, mass, {});
    CHECK(plan.converged());
    CHECK(plan.iterations() == unit.iterations());
    CHECK(relative_error(plan.col_marginal() / mass, unit.col_marginal()) < 1e-6);
  }
  for (const pl::SinkhornOptions& options :
       {tight(), tight({.rho = 3}), tight({.source_rho = 3}), tight({.target_rho = 3})}) {
    const double other = pl::detail::is_balanced(options) ? 40 : 0.1;
    const auto plan = solve(40, other, options);
    const Eigen::MatrixXd exact =
        plan_of(plan.potentials(), pair_costs(wide(x), wide(y)), 40 * a, other * b, plan.epsilon());
    CHECK(relative_error(plan.dense(), exact) < 1e-6);
    const auto wanted = [&](const Eigen::VectorXd& w, const Eigen::VectorXd& f, bool soft) {
      return Eigen::VectorXd(w.array() * (f.array() * (soft ? -1.0 / 3 : 0)).exp());
    };
    CHECK(marginal_error(
              exact, wanted(40 * a, plan.potentials().f, options.rho || options.source_rho),
              wanted(other * b, plan.potentials().g, options.rho || options.target_rho)) < 1e-7);
  }
}

TEMPLATE_TEST_CASE("a point without weight changes nothing", "[ot]", float, double) {
  pl::Matrix<TestType> x(257, 2);
  x << pts<TestType>(256, 2, 1), 1000, 1000;
  Eigen::VectorXd a(257);
  a << uniform_weights(256), 0;
  const auto y = pts<TestType>(256, 2, 2);
  for (const auto& plan : {pl::sinkhorn(pl::weighted(x, a), y, {.threshold = 3e-5}),
                           pl::sinkhorn(y, pl::weighted(x, a), {.threshold = 3e-5})}) {
    CHECK(plan.epsilon() == about(0.2309325));
    CHECK(plan.primal_cost() == about(0.2709768).margin(3e-5));
  }
}

TEMPLATE_TEST_CASE("labels are compared exactly, and by value", "[ot]", std::int64_t,
                   std::uint64_t) {
  const auto x = line<float>({0, 10});
  const auto cost = [&](const auto& mine, const auto& theirs) {
    return pl::sinkhorn(pl::labelled(x, mine), pl::labelled(x, theirs)).primal_cost();
  };
  for (const TestType label :
       {TestType{1} << 60U, static_cast<TestType>(-(1LL << 60U)), TestType{7}}) {
    const TestType next = label + 1;
    CHECK(cost(std::vector{label, next}, pl::Vector<TestType>{{next, label}}) == about(100));
    CHECK_THROWS_WITH(cost(std::vector{label, next}, std::vector{label, label}),
                      says(fmt::format("the label {},", next)));
  }
  CHECK(cost(std::vector<TestType>{TestType{1} << 60U, 3}, std::vector{3.0, 0x1p60}) == about(100));
  CHECK_THROWS_WITH(cost(std::vector{0.0, infinite}, std::vector{0, 1}), says("finite at row 1"));
}
