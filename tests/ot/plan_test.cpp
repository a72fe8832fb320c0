// A plan's sums and draws, held against the whole matrix.
#include "ot/support.hpp"

#include <algorithm>
#include <cmath>

namespace {

/// Pearson's statistic in standard deviations from its mean. Rare cells are pooled.
double chi_square_score(const Eigen::MatrixXd& counts, const Eigen::MatrixXd& shares) {
  const double total = counts.sum() / shares.sum();
  double statistic = 0;
  double cells = 0;
  double rare_seen = 0;
  double rare_expected = 0;
  for (pl::Index k = 0; k < counts.size(); ++k) {
    const double expected = total * shares(k);
    if (expected == 0) REQUIRE(counts(k) == 0);
    if (expected < 5) {
      rare_seen += counts(k);
      rare_expected += expected;
    } else {
      statistic += std::pow(counts(k) - expected, 2) / expected;
      ++cells;
    }
  }
  if (rare_expected > 0) statistic += std::pow(rare_seen - rare_expected, 2) / rare_expected;
  return std::abs(statistic - cells) / std::sqrt(2 * cells);
}

Eigen::MatrixXd tally(const pl::Pairs& pairs, pl::Index n, pl::Index m) {
  Eigen::MatrixXd counts = Eigen::MatrixXd::Zero(n, m);
  for (pl::Index k = 0; k < pairs.rows.size(); ++k) ++counts(pairs.rows[k], pairs.cols[k]);
  return counts;
}

}  // namespace

TEMPLATE_TEST_CASE("a plan's sums are those of its matrix", "[ot]", float, double) {
  const double tolerance = sizeof(TestType) == 4 ? 1e-5 : 1e-11;
  const auto x = pts<TestType>(130, 3, 1);
  const auto y = pts<TestType>(75, 3, 2);
  const Eigen::VectorXd a = random_weights(pl::Key{0}, 130);
  const Eigen::VectorXd b = random_weights(pl::Key{1}, 75);
  const auto rho = GENERATE(std::optional<double>(), std::optional<double>(0.5));
  const auto plan = pl::sinkhorn(pl::weighted(x, a), pl::weighted(y, b),
                                 {.epsilon = 0.05,
                                  .threshold = tolerance * 10,
                                  .scale_cost = pl::CostScale::mean,
                                  .rho = rho});

  const Eigen::MatrixXd squares = pair_costs(wide(x), wide(y));
  const Eigen::VectorXd has_a = a.cwiseSign();
  const Eigen::VectorXd has_b = b.cwiseSign();
  CHECK(plan.cost_scale() == about(has_a.dot(squares * has_b) / (has_a.sum() * has_b.sum())));
  const Eigen::MatrixXd costs = squares / plan.cost_scale();
  const Eigen::MatrixXd p = plan_of(plan.potentials(), costs, a, b, plan.epsilon());
  const Eigen::VectorXd row_sums = p.rowwise().sum();
  const Eigen::VectorXd col_sums = p.colwise().sum();
  CHECK(relative_error(plan.row_marginal(), row_sums) < tolerance);
  CHECK(relative_error(plan.col_marginal(), col_sums) < tolerance);
  CHECK(relative_error(plan.apply(y), p * wide(y)) < tolerance);
  CHECK(plan.apply(Eigen::VectorXd::Ones(75))[7] == Approx(row_sums[7]).epsilon(10 * tolerance));
  CHECK(relative_error(plan.apply_transpose(x), p.transpose() * wide(x)) < tolerance);
  CHECK(relative_error(row_sums.asDiagonal() * wide(plan.barycentric_map()), p * wide(y)) <
        tolerance);

  const auto kl = [](const Eigen::MatrixXd& u, const Eigen::MatrixXd& v) {
    double sum = v.sum() - u.sum();
    for (pl::Index k = 0; k < u.size(); ++k) sum += u(k) > 0 ? u(k) * std::log(u(k) / v(k)) : 0;
    return sum;
  };
  const double cost = p.cwiseProduct(costs).sum();
  const double objective = cost + (plan.epsilon() * kl(p, a * b.transpose())) +
                           (rho.value_or(0) * (kl(row_sums, a) + kl(col_sums, b)));
  CHECK(plan.primal_cost() == Approx(cost).epsilon(tolerance));
  CHECK(plan.reg_ot_cost() == Approx(objective).epsilon(10 * tolerance));
  CHECK(plan.entropy() ==
        Approx((130 * 75) - p.sum() - kl(p, Eigen::MatrixXd::Ones(130, 75))).epsilon(1e-6));

  const auto [cols, mass] = plan.top_k(4);
  for (pl::Index i = 0; i < 130; i += 7) {
    Eigen::VectorXd sorted = p.row(i);
    std::sort(sorted.begin(), sorted.end(), std::greater());
    for (pl::Index k = 0; k < 4; ++k) {
      CHECK(p(i, cols(i, k)) == sorted[k]);
      CHECK(mass(i, k) == Approx(sorted[k]).epsilon(tolerance));
    }
  }
}

TEST_CASE("a plan refuses what does not fit it", "[ot]") {
  const auto plan = pl::sinkhorn(pts(10, 2, 1), pts(20, 2, 2), {.memory_budget = 1599});
  CHECK_THROWS_WITH(plan.dense(), says("10 x 20 matrix needs 1600 bytes, but memory_budget is"));
  CHECK_THROWS_WITH(plan.apply(pts(10, 2, 1)), says("10 rows, but the plan has 20 targets"));
  CHECK_THROWS_WITH(plan.apply_transpose(pts(20, 2, 1)), says("the plan has 10 sources"));
  CHECK_THROWS_WITH(plan.top_k(21), says("k is 21"));
  CHECK_THROWS_WITH(plan.sample(pl::Key{0}, -1), says("negative"));
  CHECK_THROWS_WITH(pl::sinkhorn(pl::cost_matrix(swap_cost<double>())).barycentric_map(),
                    says("has no points"));
}

TEMPLATE_TEST_CASE("draws pass a chi-square test against the plan", "[ot]", float, double) {
  const auto x = pl::weighted(pts<TestType>(9, 2, 1), random_weights(pl::Key{0}, 9));
  const auto y = pl::weighted(pts<TestType>(150, 2, 2), random_weights(pl::Key{1}, 150));
  const auto plan = pl::sinkhorn(x, y, {.epsilon = 1});
  Eigen::MatrixXd p = wide(plan.dense());
  const Eigen::MatrixXd joint = tally(plan.sample(pl::Key{2}, 50'000), 9, 150);
  CHECK(chi_square_score(joint, p) < 4);
  CHECK(chi_square_score(joint, wide(pl::sinkhorn(x, y, {.epsilon = 1.2}).dense())) > 4);

  for (pl::Index i = 0; i < 9; ++i) p.row(i) /= std::max(p.row(i).sum(), 1e-300);
  CHECK(chi_square_score(tally(plan.sample_per_source(pl::Key{3}, 50'000), 9, 150), p) < 4);
}

TEST_CASE("a second distinct draw comes from the cells that the first left", "[ot]") {
  // One cell has nearly all the mass, so that the second draw often needs another round.
  const auto plan = pl::sinkhorn(pl::cost_matrix(swap_cost<double>()), weights({0.97, 0.03}),
                                 weights({0.96, 0.04}), {.epsilon = 2});
  const Eigen::MatrixXd p = plan.dense();
  Eigen::MatrixXd expected(4, 4);
  for (pl::Index first = 0; first < 4; ++first) {
    for (pl::Index second = 0; second < 4; ++second) {
      expected(first, second) = first == second ? 0 : p(first) * p(second) / (1 - p(first));
    }
  }
  Eigen::MatrixXd counts = Eigen::MatrixXd::Zero(4, 4);
  for (int seed = 0; seed < 2000; ++seed) {
    const auto [rows, cols] = plan.sample_distinct(pl::Key{seed}, 2);
    ++counts(rows[0] + (2 * cols[0]), rows[1] + (2 * cols[1]));
  }
  CHECK(chi_square_score(counts, expected) < 4);
}
