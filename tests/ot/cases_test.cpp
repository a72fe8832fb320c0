// Small problems with known answers, of the kinds that go wrong elsewhere.
#include "ot/support.hpp"

#include <vector>

TEMPLATE_TEST_CASE("two points against two have a closed form", "[ot]", float, double) {
  using S = TestType;
  const auto check = [](const pl::Plan<S>& plan) {
    CHECK(plan.converged());
    CHECK(plan.dense()(0, 0) == about(0.3655293));
    CHECK(plan.dense()(1, 0) == about(0.1344707));
    CHECK(plan.primal_cost() == about(0.2689414));
    CHECK(plan.reg_ot_cost() == about(0.3798855));
  };
  check(pl::sinkhorn(pl::cost_matrix(swap_cost<S>()), {.epsilon = 1}));

  const auto far = line<S>({10000, 10001});
  check(pl::sinkhorn(far, far, {.epsilon = 1}));
  const auto sharp = pl::sinkhorn(far, far, {.epsilon = 1e-4});
  CHECK(sharp.converged());
  CHECK(relative_error(sharp.dense(), Eigen::MatrixXd::Identity(2, 2) / 2) < 1e-7);
}

TEMPLATE_TEST_CASE("the default epsilon follows the cost, anywhere", "[ot]", float, double) {
  using S = TestType;
  const auto shift = static_cast<S>(GENERATE(0, 1e4));
  const double threshold = GENERATE(3e-5, 1e-9);
  const pl::Matrix<S> x = pts<S>(256, 2, 1).array() + shift;
  const pl::Matrix<S> y = pts<S>(256, 2, 2).array() + shift;
  const auto plan = pl::sinkhorn(x, y, {.threshold = threshold});
  CHECK(plan.converged());
  CHECK(plan.epsilon() == about(0.2309325));
  CHECK(plan.primal_cost() == about(0.2709768).margin(threshold));
  CHECK(plan.reg_ot_cost() == about(0.8035957));
}

TEMPLATE_TEST_CASE("a small epsilon comes near the exact assignment", "[ot]", float, double) {
  const auto x = pts<TestType>(256, 2, 1);
  const auto y = pts<TestType>(256, 2, 2);
  pl::SinkhornOptions options{
      .epsilon = 0.001, .relative_epsilon = pl::Relative::std, .threshold = 1e-7};
  const auto plan = pl::sinkhorn(x, y, options);
  CHECK(plan.converged());
  CHECK(plan.primal_cost() == about(0.09477962));
  CHECK(plan.reg_ot_cost() == about(0.1169477));
  CHECK(pl::assignment(x, y).mean_cost() == about(0.09350034));

  for (const pl::Index iterations : {1, 5, 20}) {
    options.max_iterations = iterations;
    const auto cut = pl::sinkhorn(x, y, options);
    CHECK_FALSE(cut.converged());
    CHECK(cut.iterations() == iterations);
    CHECK(cut.epsilon() == plan.epsilon());
    CHECK(std::max(cut.row_error(), cut.col_error()) ==
          Approx(marginal_error(wide(cut.dense()))).epsilon(1e-3));
  }
}

TEMPLATE_TEST_CASE("the sides may differ in size", "[ot]", float, double) {
  const auto plan =
      pl::sinkhorn(line<TestType>({0, 1}), line<TestType>({0, 1, 2}), tight({.epsilon = 1}));
  CHECK(plan.dense()(0, 0) == about(0.2935990));
  CHECK(plan.primal_cost() == about(0.6589372));
  CHECK(plan.reg_ot_cost() == about(0.8774795));
}

TEMPLATE_TEST_CASE("a cost that does not vary still has an epsilon", "[ot]", float, double) {
  using Points = pl::Matrix<TestType>;
  const auto single = pl::sinkhorn(Points{{0, 0}}, Points{{3, 4}});
  CHECK(single.converged());
  CHECK(single.dense()(0, 0) == about(1));
  CHECK(single.primal_cost() == about(25));

  const Points copies = Points{{1, 2}}.replicate(8, 1);
  const auto flat = pl::sinkhorn(copies, copies);
  CHECK(flat.converged());
  CHECK(relative_error(flat.dense(), Eigen::MatrixXd::Constant(8, 8, 1.0 / 64)) < 1e-7);
}

TEMPLATE_TEST_CASE("points without weight are never drawn", "[ot]", float, double) {
  const auto x = pl::weighted(pts<TestType>(4, 2, 1), weights({0, 1, 0, 0}));
  const auto y = pl::weighted(pts<TestType>(4, 2, 2), weights({1, 0, 0, 0}));
  const auto plan = pl::sinkhorn(x, y);
  for (const auto& [rows, cols] :
       {plan.sample(pl::Key{0}, 1000), plan.sample_per_source(pl::Key{0}, 7),
        plan.sample_distinct(pl::Key{0}, 1)}) {
    CHECK((rows.array() == 1).all());
    CHECK((cols.array() == 0).all());
  }
  CHECK_THROWS_WITH(plan.sample_distinct(pl::Key{0}, 2), says("only 1 are possible"));
}

TEMPLATE_TEST_CASE("a permutation pairs equal values", "[ot]", float, double) {
  const auto result = pl::align(pl::Key{0}, line<TestType>({0, 1, 2}), line<TestType>({1, 2, 0}),
                                {.sampling = pl::Sampling::permutation});
  CHECK(result.source() == result.target());
  CHECK(result.rows() == pl::Indices{{0, 1, 2}});
  CHECK(result.cols() == pl::Indices{{2, 0, 1}});
}

TEMPLATE_TEST_CASE("labels overrule distance", "[ot]", float, double) {
  const auto x = line<TestType>({0, 10});
  const auto plan =
      pl::sinkhorn(pl::labelled(x, std::vector{'A', 'B'}), pl::labelled(x, std::vector{'B', 'A'}));
  CHECK(plan.converged());
  CHECK(relative_error(plan.dense(), swap_cost<double>(0.5)) < 1e-7);
  CHECK(plan.primal_cost() == about(100));
}

TEMPLATE_TEST_CASE("forbidden pairs get no mass", "[ot]", float, double) {
  pl::Matrix<TestType> cost = swap_cost<TestType>(GENERATE(1e32, infinite));
  const auto plan = pl::sinkhorn(pl::cost_matrix(cost));
  CHECK(plan.converged());
  CHECK(relative_error(plan.dense(), Eigen::MatrixXd::Identity(2, 2) / 2) < 1e-7);
  CHECK(plan.primal_cost() == 0);

  cost(1, 1) = cost(1, 0);
  CHECK_THROWS_WITH(pl::sinkhorn(pl::cost_matrix(cost)), says("row 1 has only forbidden pairs"));
  cost(1, 0) = 0;
  CHECK_THROWS_WITH(pl::sinkhorn(pl::cost_matrix(cost)), says("column 1 has only forbidden pairs"));
}

TEMPLATE_TEST_CASE("penalties stand in for the marginals", "[ot]", float, double) {
  const auto cost = pl::cost_matrix(swap_cost<TestType>());
  const auto soft = pl::sinkhorn(cost, tight({.epsilon = 1, .rho = 1}));
  CHECK(soft.converged());
  CHECK(soft.dense()(0, 0) == about(0.3220536));
  CHECK(soft.dense()(0, 1) == about(0.1184769));
  CHECK(soft.reg_ot_cost() == about(0.3568172));

  const auto firm = pl::sinkhorn(cost, weights({0.3, 0.7}), weights({0.7, 0.3}),
                                 tight({.epsilon = 0.01, .rho = 100}));
  CHECK(firm.converged());
  CHECK(firm.dense()(0, 0) == about(0.3014896));
  CHECK(firm.dense()(1, 1) == about(0.3014896));
  CHECK(firm.dense()(1, 0) == about(0.3950266));
}

TEMPLATE_TEST_CASE("bad input is an error that names the cause", "[ot]", float, double) {
  using S = TestType;
  const auto x = pts<S>(8, 2, 1);
  for (const double bad : {std::numeric_limits<double>::quiet_NaN(), infinite}) {
    pl::Matrix<S> spoilt = x;
    spoilt(3, 1) = static_cast<S>(bad);
    CHECK_THROWS_WITH(pl::sinkhorn(spoilt, x), says("the source is not finite at row 3"));
    CHECK_THROWS_WITH(pl::align(pl::Key{0}, x, spoilt), says("the target is not finite at row 3"));
    CHECK_THROWS_WITH(pl::assignment(spoilt, x), says("row 3"));
  }
  CHECK_THROWS_WITH(pl::sinkhorn(x, x, {.epsilon = 0}), says("epsilon must be positive"));
  CHECK_THROWS_WITH(pl::sinkhorn(x, x, {.epsilon = -1}), says("epsilon must be positive"));
  CHECK_THROWS_WITH(pl::sinkhorn(x, x, {.threshold = -1}), says("threshold"));
  CHECK_THROWS_WITH(pl::sinkhorn(x, x, {.max_iterations = 0}), says("max_iterations"));
  CHECK_THROWS_WITH(pl::sinkhorn(x, x, {.rho = 0}), says("rho must be positive"));
  CHECK_THROWS_WITH(pl::sinkhorn(x, pts<S>(8, 3, 1)), says("2 columns but the target has 3"));
  CHECK_THROWS_WITH(pl::sinkhorn(pl::Matrix<S>(0, 2), x), says("the source has no rows"));
  CHECK_THROWS_WITH(pl::sinkhorn(x, x, pl::cost_matrix(x)), says("the cost matrix is 8 x 2"));

  const auto weighed = [&](const Eigen::VectorXd& a) {
    return pl::sinkhorn(pl::weighted(x, a), x);
  };
  CHECK_THROWS_WITH(weighed(weights({1, 0, -1, 1, 0, 0, 0, 0})), says("-1 at row 2"));
  CHECK_THROWS_WITH(weighed(Eigen::VectorXd::Ones(8)), says("equal masses"));
  CHECK_THROWS_WITH(weighed(Eigen::VectorXd::Zero(8)), says("all zero"));
  CHECK_THROWS_WITH(weighed(uniform_weights(7)), says("8 rows but 7 weights"));

  pl::Matrix<S> cost = swap_cost<S>();
  cost(1, 0) = std::numeric_limits<S>::quiet_NaN();
  CHECK_THROWS_WITH(pl::sinkhorn(pl::cost_matrix(cost)), says("NaN at row 1, column 0"));
  CHECK_THROWS_WITH(pl::assignment(pl::cost_matrix(cost)), says("NaN at row 1, column 0"));
  cost(1, 0) = -std::numeric_limits<S>::infinity();
  CHECK_THROWS_WITH(pl::sinkhorn(pl::cost_matrix(cost)), says("row 1, column 0 is -inf"));
}
