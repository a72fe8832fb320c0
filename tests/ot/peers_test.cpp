// Agreement with OTT-JAX, POT and SciPy, whose answers fixtures/make.py recorded.
#include "ot/support.hpp"

#include <fstream>
#include <string>
#include <vector>

namespace {

Eigen::MatrixXd recorded(const std::string& name) {
  std::ifstream file(PLEACH_TEST_DIR "/ot/fixtures/peers.txt");
  std::string word;
  while (file >> word && word != name) std::getline(file, word);
  pl::Index rows = 0;
  pl::Index cols = 0;
  file >> rows >> cols;
  Eigen::MatrixXd values(rows, cols);
  for (pl::Index k = 0; k < values.size(); ++k) file >> values(k / cols, k % cols);
  REQUIRE(file.good());
  return values;
}

template <class S>
void check_plan(const std::string& name, const pl::Plan<S>& plan) {
  INFO(name);
  CHECK(plan.converged());
  CHECK(relative_error(plan.dense(), recorded(name)) < (sizeof(S) == 4 ? 2e-7 : 1e-8));
}

Eigen::VectorXd peer_a() { return weights({3, 1, 2, 4, 1, 2, 3}) / 16; }
Eigen::VectorXd peer_b() { return weights({1, 2, 1, 3, 1}) / 8; }

}  // namespace

TEMPLATE_TEST_CASE("every cost and epsilon gives OTT's plan", "[ot]", float, double) {
  const auto x = pts<TestType>(7, 3, 1);
  const auto y = pts<TestType>(5, 3, 2);
  const auto plan = pl::sinkhorn(x, y, tight());
  CHECK(plan.epsilon() == about(recorded("ott.default.epsilon")(0)));
  CHECK(plan.primal_cost() == about(recorded("ott.default.primal_cost")(0)));
  CHECK(plan.reg_ot_cost() == about(recorded("ott.default.reg_ot_cost")(0)));
  CHECK(relative_error(plan.dense(), recorded("ott.default")) < 1e-6);
  CHECK(relative_error(plan.apply(y), recorded("ott.default.apply")) < 1e-6);
  CHECK(relative_error(plan.apply_transpose(x), recorded("ott.default.apply_transpose")) < 1e-6);

  const auto with = [&](const pl::SinkhornOptions& options) {
    return pl::sinkhorn(x, y, tight(options));
  };
  check_plan("ott.relative_mean", with({.epsilon = 0.1, .relative_epsilon = pl::Relative::mean}));
  check_plan("ott.relative_std", with({.epsilon = 0.2, .relative_epsilon = pl::Relative::std}));
  check_plan("ott.scale_mean", with({.epsilon = 0.1, .scale_cost = pl::CostScale::mean}));
  check_plan("ott.scale_max", with({.epsilon = 0.1, .scale_cost = pl::CostScale::max}));

  // OTT divides two of its p-norm costs by a constant, which is the same as a larger epsilon.
  const auto under = [&](const auto& cost, double divisor = 1) {
    return pl::sinkhorn(x, y, cost, tight({.epsilon = 0.5 * divisor}));
  };
  check_plan("ott.euclidean", under(pl::Euclidean{}));
  check_plan("ott.euclidean_p", under(pl::PNorm{.p = 2, .power = 1.5}));
  check_plan("ott.p_norm_p", under(pl::PNorm{.p = 3, .power = 3}, 3));
  check_plan("ott.sq_p_norm", under(pl::PNorm{.p = 1.5, .power = 2}, 2));
  check_plan("ott.cosine", under(pl::Cosine{}));
  check_plan("ott.neg_dot_product", under(pl::NegDotProduct{}));
  check_plan("ott.matrix", under(pl::cost_matrix(pts<TestType>(7, 5, 3))));
}

TEMPLATE_TEST_CASE("weights and OTT's tau carry over", "[ot]", float, double) {
  const auto solve = [](const Eigen::VectorXd& a, const Eigen::VectorXd& b,
                        const pl::SinkhornOptions& options) {
    return pl::sinkhorn(pl::weighted(pts<TestType>(7, 3, 1), a),
                        pl::weighted(pts<TestType>(5, 3, 2), b), tight(options));
  };
  check_plan("ott.zero_weights", solve(weights({3, 0, 2, 4, 0, 4, 3}) / 16,
                                       weights({1, 2, 0, 4, 1}) / 8, {.epsilon = 1}));

  // A tau is rho = epsilon tau / (1 - tau), with the weights raised to the power tau.
  const Eigen::VectorXd a = peer_a().array().pow(0.8);
  const Eigen::VectorXd b = (2 * peer_b()).array().pow(0.6);
  check_plan("ott.tau", solve(a, b, {.epsilon = 1, .source_rho = 4, .target_rho = 1.5}));
  check_plan("ott.tau_b", solve(peer_a(), b, {.epsilon = 1, .target_rho = 1.5}));

  check_plan("pot.rho", solve(peer_a(), 2 * peer_b(), {.epsilon = 1, .rho = 3}));
  check_plan("pot.source_rho", solve(peer_a(), 2 * peer_b(), {.epsilon = 1, .source_rho = 3}));
}

TEMPLATE_TEST_CASE("every cost gives POT's plan", "[ot]", float, double) {
  using S = TestType;
  const auto x = pl::weighted(pts<S>(7, 3, 1), peer_a());
  const auto y = pl::weighted(pts<S>(5, 3, 2), peer_b());
  const auto under = [&](const auto& cost) {
    return pl::sinkhorn(x, y, cost, tight({.epsilon = 1}));
  };
  check_plan("pot.sqeuclidean", under(pl::SqEuclidean{}));
  check_plan("pot.euclidean", under(pl::Euclidean{}));
  check_plan("pot.cityblock", under(pl::PNorm{.p = 1}));
  check_plan("pot.chebyshev", under(pl::PNorm{.p = infinite}));
  check_plan("pot.minkowski", under(pl::PNorm{.p = 3}));
  check_plan("pot.cosine", under(pl::Cosine{}));
  check_plan("pot.own", under(LogCost{}));

  pl::Matrix<S> given = pts<S>(7, 5, 3);
  for (S& cost : given.reshaped()) cost = cost > 1.5 ? S(pl::forbidden_cost) : cost;
  check_plan("pot.forbidden", under(pl::cost_matrix(given)));
  check_plan(
      "pot.labels",
      pl::sinkhorn(pl::labelled(x, std::vector{'a', 'a', 'b', 'b', 'b', 'a', 'b'}),
                   pl::labelled(y, std::vector{'a', 'a', 'b', 'b', 'b'}), tight({.epsilon = 1})));
}

TEST_CASE("the divergence and its gradients are OTT's", "[ot]") {
  const auto divergence =
      pl::sinkhorn_divergence(pl::weighted(pts(7, 3, 1), peer_a()),
                              pl::weighted(pts(5, 3, 2), peer_b()), tight({.epsilon = 2}));
  CHECK(divergence.value() == Approx(recorded("ott.divergence")(0)).epsilon(1e-9));
  CHECK(relative_error(divergence.source_gradient(), recorded("ott.divergence.x")) < 1e-8);
  CHECK(relative_error(divergence.target_gradient(), recorded("ott.divergence.y")) < 1e-8);
}

TEST_CASE("exact assignment agrees with POT and SciPy", "[ot]") {
  CHECK(pl::assignment(pts(100, 3, 1), pts(100, 3, 2)).mean_cost() ==
        Approx(recorded("pot.emd")(0)).epsilon(1e-9));
  const pl::Assignment tall = pl::assignment(pts(7, 3, 1), pts(5, 3, 2));
  const Eigen::MatrixXd expected = recorded("scipy.assignment").transpose();
  CHECK(relative_error(tall.rows(), expected.col(0)) == 0);
  CHECK(relative_error(tall.cols(), expected.col(1)) == 0);
}
