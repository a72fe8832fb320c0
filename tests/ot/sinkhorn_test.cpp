// What holds of every solve, on seeded problems of many shapes.
#include "ot/support.hpp"
#include "support/simd.hpp"

#include <atomic>
#include <stdexcept>
#include <vector>

namespace {

double plan_distance(const Eigen::MatrixXd& p, const Eigen::MatrixXd& q) {
  return (p - q).lpNorm<1>();
}

bool all_finite(const Eigen::MatrixXd& values) {
  return std::all_of(values.data(), values.data() + values.size(),
                     [](double v) { return pl::detail::is_finite(v); });
}

pl::SinkhornOptions relative(double epsilon, double threshold = 1e-3) {
  return {.epsilon = epsilon, .relative_epsilon = pl::Relative::std, .threshold = threshold};
}

}  // namespace

// A plan of the Gibbs form that has the right marginals is the optimal one.
TEMPLATE_TEST_CASE("a solve meets its marginals, and reports them truly", "[ot]", float, double) {
  for (int seed = 0; seed < 24; ++seed) {
    const auto [shape, kx, ky, ka, kb] = pl::Key{seed}.split<5>();
    pl::Random random(shape);
    const pl::Index n = 1 + random.below(seed % 2 == 0 ? 140 : 9);
    const pl::Index m = 1 + random.below(seed % 3 == 0 ? 9 : 140);
    const pl::Index d = 1 + random.below(seed % 4 == 0 ? 40 : 4);
    const double epsilon = std::pow(10, 1 - (3.5 * random.uniform()));
    const auto options = relative(epsilon, std::pow(10, -2 - (5 * random.uniform())));
    CAPTURE(seed, n, m, d, *options.epsilon, options.threshold);
    const auto x = pl::normal<TestType>(kx, n, d);
    const auto y = pl::uniform<TestType>(ky, m, d);
    const Eigen::VectorXd a = random_weights(ka, n);
    const Eigen::VectorXd b = random_weights(kb, m);

    const auto plan = pl::sinkhorn(pl::weighted(x, a), pl::weighted(y, b), options);
    REQUIRE(plan.converged());
    const Eigen::MatrixXd exact =
        plan_of(plan.potentials(), pair_costs(wide(x), wide(y)), a, b, plan.epsilon());
    const double error = marginal_error(exact, a, b);
    CHECK(error <= options.threshold);
    CHECK(std::max(plan.row_error(), plan.col_error()) ==
          Approx(error).margin(options.threshold / 10));
    CHECK(plan_distance(wide(plan.dense()), exact) <= std::max(options.threshold / 4, 1e-7));
  }
}

TEMPLATE_TEST_CASE("the plan ignores shifts, units and row order", "[ot]", float, double) {
  using Points = pl::Matrix<TestType>;
  const pl::Index d = GENERATE(2, 40);
  const Points x = pts<TestType>(70, d, 1);
  const Points y = pts<TestType>(45, d, 2);
  const auto solve = [](const Points& from, const Points& to) {
    return wide(pl::sinkhorn(from, to, {.threshold = 1e-4}).dense());
  };
  const Eigen::MatrixXd plan = solve(x, y);
  CHECK(plan_distance(solve(x.array() + 4096, y.array() + 4096), plan) < 1e-4);
  for (const double unit : {0x1p-100, 0x1p-20, 0x1p20, 0x1p100}) {
    CAPTURE(unit);
    CHECK(plan_distance(solve(x * TestType(unit), y * TestType(unit)), plan) < 1e-3);
  }
  const pl::Indices rows = pl::permutation(pl::Key{0}, 70);
  const pl::Indices cols = pl::permutation(pl::Key{1}, 45);
  CHECK(plan_distance(solve(pl::take(x, rows), pl::take(y, cols)), plan(rows, cols)) < 1e-4);
  CHECK(plan_distance(solve(y, x), plan.transpose()) < 1e-3);

  // Moving one side alone adds a term for each row and each column, which the potentials take up.
  const pl::SinkhornOptions fixed{.epsilon = 2, .threshold = 1e-5};
  const Points moved = y.array() + 100;
  CHECK(plan_distance(wide(pl::sinkhorn(x, moved, fixed).dense()),
                      wide(pl::sinkhorn(x, y, fixed).dense())) < 1e-4);
}

TEST_CASE("neither the budget nor the threads change a bit", "[ot]") {
  const pl::Index d = GENERATE(2, 28);
  const auto x = pts<float>(d == 2 ? 150 : 520, d, 1);
  const auto y = pts<float>(d == 2 ? 576 : 64, d, 2);
  const auto solve = [&](double share, int threads) {
    pl::SinkhornOptions options = relative(0.5);
    options.memory_budget = static_cast<std::size_t>(share * 4 * double(x.rows() * y.rows()));
    return on_threads(threads, [&] {
      const auto plan = pl::sinkhorn(x, y, options);
      return std::pair(plan.potentials().g, plan.sample(pl::Key{0}, 50).cols);
    });
  };
  const auto stored = solve(2, 1);
  CHECK(solve(1.5, 3) == stored);
  CHECK(solve(0.5, 2) == stored);
  CHECK(solve(0, 3) == stored);
}

TEMPLATE_TEST_CASE("every instruction set gives the same plan", "[ot]", float, double) {
  const auto x = pts<TestType>(67, 3, 1);
  const auto y = pts<TestType>(130, 3, 2);
  const Eigen::MatrixXd costs = pair_costs(wide(x), wide(y));
  on_every_simd([&] {
    const auto plan = pl::sinkhorn(x, y, relative(0.02));
    const Eigen::MatrixXd exact = plan_of(plan.potentials(), costs, uniform_weights(67),
                                          uniform_weights(130), plan.epsilon());
    CHECK(marginal_error(exact) <= 1e-3);
    CHECK(relative_error(plan.dense(), exact) < (sizeof(TestType) == 4 ? 1e-5 : 1e-12));
  });
}

TEST_CASE("acceleration and a warm start change the time, not the answer", "[ot]") {
  const Eigen::MatrixXd x = pts(60, 2, 1);
  const Eigen::MatrixXd y = pts(50, 2, 2);
  pl::SinkhornOptions options = relative(0.02, 1e-8);
  options.rho = GENERATE(std::optional<double>(), std::optional<double>(30));
  const auto fast = pl::sinkhorn(x, y, options);
  options.accelerate = false;
  const auto plain = pl::sinkhorn(x, y, options);
  REQUIRE((fast.converged() && plain.converged()));
  CHECK(plan_distance(fast.dense(), plain.dense()) < 1e-6);
  CHECK(3 * fast.iterations() < plain.iterations());

  options.accelerate = true;
  options.warm_start = plain.potentials();
  CHECK(pl::sinkhorn(x, y, options).iterations() == 1);
  options.warm_start->g = 1000 * pl::normal(pl::Key{0}, 50);
  options.max_iterations = 100'000;
  CHECK(plan_distance(pl::sinkhorn(x, y, options).dense(), plain.dense()) < 1e-6);
  CHECK_THROWS_WITH(pl::sinkhorn(y, x, options), says("warm_start.g has 50 entries for 60"));
}

TEST_CASE("no epsilon and no outlier gives a NaN, or a false report", "[ot]") {
  Eigen::MatrixXf x = pts<float>(20, 2, 1);
  const Eigen::MatrixXf y = pts<float>(25, 2, 2);
  for (const float outlier : {0.F, 1e4F, 1e30F}) {
    x(3, 0) = outlier;
    for (const double epsilon : {1e-300, 1e-20, 1e-8, 1e-3, 1e3, 1e20, 1e300}) {
      for (const bool accelerate : {false, true}) {
        CAPTURE(outlier, epsilon, accelerate);
        const auto plan = pl::sinkhorn(
            x, y, {.epsilon = epsilon, .max_iterations = 60, .accelerate = accelerate});
        const Eigen::MatrixXd dense = wide(plan.dense());
        CHECK(all_finite(dense));
        CHECK(all_finite(plan.potentials().g));
        CHECK(all_finite(weights({plan.primal_cost(), plan.reg_ot_cost(), plan.col_error()})));
        CHECK((!plan.converged() || marginal_error(dense) <= 1e-3));
      }
    }
  }
}

TEST_CASE("marginals that the allowed pairs cannot meet are reported", "[ot]") {
  const Eigen::MatrixXd cost{{0, 1, 2}, {1, infinite, infinite}, {2, infinite, infinite}};
  const auto plan = pl::sinkhorn(pl::cost_matrix(cost), {.max_iterations = 200});
  CHECK_FALSE(plan.converged());
  CHECK(plan.col_error() == Approx(2.0 / 3));
  CHECK(marginal_error(plan.dense()) == Approx(2.0 / 3));
}

TEST_CASE("each cost is the same at few coordinates and at many", "[ot]") {
  const pl::Index d = GENERATE(1, 15, 16);
  Eigen::MatrixXd x = pts(66, d, 1);
  const Eigen::MatrixXd y = pts(70, d, 2);
  x.row(5).setZero();
  x.row(6) = y.row(6);
  const auto check = [&](const auto& cost) {
    const auto plan = pl::sinkhorn(x, y, cost, relative(1));
    const Eigen::MatrixXd exact = plan_of(plan.potentials(), pair_costs(x, y, cost),
                                          uniform_weights(66), uniform_weights(70), plan.epsilon());
    CHECK(relative_error(plan.dense(), exact) < 1e-12);
  };
  check(pl::SqEuclidean{});
  check(pl::Euclidean{});
  check(pl::Cosine{});
  check(pl::NegDotProduct{});
  check(pl::PNorm{.p = 1});
  check(LogCost{});
  CHECK_THROWS_WITH(pl::sinkhorn(x, y, pl::PNorm{.p = 0.5}), says("p must be 1 or more"));
}

TEST_CASE("a user's cost is vectorised if it can be, and may forbid or throw", "[ot]") {
  const Eigen::MatrixXd x = pts(70, 2, 1);
  const Eigen::MatrixXd y = pts(70, 2, 2);
  std::atomic<bool> saw_pack = false;
  const auto generic = [&]<class Point>(const Point& a, const Point& b) {
    saw_pack = pl::detail::is_pack<typename Point::Scalar>;
    return pl::select(pl::abs(a[0] - b[0]) > 2, pl::forbidden_cost, (a - b).squaredNorm());
  };
  bool throws = false;
  const auto scalar = [&](const Eigen::VectorXd& a, const Eigen::VectorXd& b) {
    if (throws) throw std::domain_error("from the cost");
    return std::abs(a[0] - b[0]) > 2 ? infinite : (a - b).squaredNorm();
  };
  const Eigen::MatrixXd plan = pl::sinkhorn(x, y, generic, {.epsilon = 5}).dense();
  CHECK(saw_pack);
  CHECK(relative_error(pl::sinkhorn(x, y, scalar, {.epsilon = 5}).dense(), plan) < 1e-12);
  CHECK(((plan.array() == 0) == (pair_costs(x, y, scalar).array() > 1e29)).all());

  throws = true;
  CHECK_THROWS_AS(pl::sinkhorn(x, y, scalar), std::domain_error);
}

TEST_CASE("a cost may name its points' scalar and size", "[ot]") {
  const auto in_space = [](const Eigen::Vector3d& a, const Eigen::Vector3d& b) {
    return (a - b).squaredNorm();
  };
  const Eigen::MatrixXf x = pts<float>(9, 3, 1);
  const Eigen::MatrixXf y = pts<float>(7, 3, 2);
  CHECK(relative_error(pl::sinkhorn(x, y, in_space, {.epsilon = 5}).dense(),
                       pl::sinkhorn(x, y, {.epsilon = 5}).dense()) < 1e-5);
  CHECK_THROWS_WITH(pl::sinkhorn(pts<float>(9, 2, 1), pts<float>(7, 2, 2), in_space),
                    says("points of 2 columns do not fit"));
}

TEST_CASE("progress is told of every iteration, and can cancel", "[ot]") {
  const Eigen::MatrixXd x = pts(30, 2, 1);
  const Eigen::MatrixXd y = pts(30, 2, 2);
  std::vector<double> errors;
  std::size_t limit = 1000;
  const pl::SinkhornOptions options{.progress = [&](const pl::Progress& progress) {
    errors.push_back(progress.error.value());
    return errors.size() < limit;
  }};
  const auto plan = pl::sinkhorn(x, y, options);
  CHECK(std::ssize(errors) == plan.iterations());
  CHECK(errors.back() == plan.col_error());
  limit = errors.size() + 2;
  CHECK_THROWS_AS(pl::sinkhorn(x, y, options), pl::Cancelled);
}
