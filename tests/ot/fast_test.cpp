// Solves that take fast sums, against exact sums over the same potentials.
#include "ot/support.hpp"
#include "support/clouds.hpp"

#include <cmath>

namespace {

template <class S>
bool took_fast_sums(const pl::Plan<S>& plan) {
  return plan.solution(pl::detail::Internal{}).fast_sums != nullptr;
}

/// Row i of the plan, divided by its source's weight.
Eigen::VectorXd exact_row(const Eigen::MatrixXd& x, const Eigen::MatrixXd& y,
                          const Eigen::VectorXd& f, const Eigen::VectorXd& g,
                          const Eigen::VectorXd& b, double epsilon, pl::Index i) {
  Eigen::VectorXd row(y.rows());
  for (pl::Index j = 0; j < y.rows(); ++j) {
    row[j] = b[j] == 0
                 ? 0
                 : b[j] * std::exp((f[i] + g[j] - (x.row(i) - y.row(j)).squaredNorm()) / epsilon);
  }
  return row;
}

}  // namespace

TEST_CASE("Fast sums keep the true marginals and the map, outliers included", "[large]") {
  pl::Key key{0};
  for (const Shape shape : all_shapes) {
    for (const pl::Index d : {1, 2}) {
      key = key.fold_in(1);
      const pl::Index n = d == 1 ? 3'000 : 13'000;
      const Eigen::MatrixXd x = cloud_of(Shape::outliers, key.fold_in(2), n, d);
      const Eigen::MatrixXd y = cloud_of(shape, key.fold_in(3), n + 77, d);
      const Eigen::VectorXd a = uniform_weights(n);
      const Eigen::VectorXd b = random_weights(key.fold_in(4), y.rows());
      CAPTURE(shape, d);
      const auto plan = pl::sinkhorn(x, pl::weighted(y, b));
      REQUIRE(took_fast_sums(plan));
      CHECK(plan.converged());

      const auto& [f, g] = plan.potentials();
      const Eigen::MatrixXd map = plan.barycentric_map();
      for (pl::Index i = 0; i < n; i += i < 3 ? 1 : 1'000) {
        const Eigen::VectorXd row = exact_row(x, y, f, g, b, plan.epsilon(), i);
        CHECK(row.sum() == Approx(1).epsilon(2e-5));
        CHECK(matrix_error(map.row(i), row.transpose() * y / row.sum()) < 1e-8);
        const double received = b[i] * exact_row(y, x, g, f, a, plan.epsilon(), i).sum();
        if (b[i] > 0) CHECK(plan.col_marginal()[i] == Approx(received).epsilon(2e-5));
      }
    }
  }
}

TEST_CASE("Fast sums solve the problem that strips solve", "[large]") {
  const Eigen::MatrixXf x = cloud_of(Shape::normal, pl::Key{1}, 2'500, 1).cast<float>();
  const Eigen::MatrixXf y = cloud_of(Shape::clusters, pl::Key{2}, 2'600, 1).cast<float>();
  for (const pl::SinkhornOptions& options :
       {tight(), tight({.scale_cost = pl::CostScale::mean, .rho = 0.5})}) {
    const auto fast = pl::sinkhorn(x, y, options);
    const auto strips = pl::sinkhorn(pl::cost_matrix(pair_costs(wide(x), wide(y))), options);
    REQUIRE(took_fast_sums(fast));
    CHECK(fast.converged());
    CHECK(fast.epsilon() == about(strips.epsilon()));
    CHECK(fast.reg_ot_cost() == about(strips.reg_ot_cost()));
    CHECK(matrix_error(wide(fast.dense()), strips.dense()) < 1e-6);
  }
}

TEST_CASE("Fast means agree with direct ones, in space and at new points", "[large]") {
  const Eigen::MatrixXd y = cloud_of(Shape::clusters, pl::Key{3}, 4'000, 3);
  const Eigen::MatrixXd x = cloud_of(Shape::outliers, pl::Key{4}, 3'000, 3);
  const auto plan = pl::sinkhorn(x, y);
  const pl::detail::TransportSolution& solved = plan.solution(pl::detail::Internal{});
  const pl::detail::FastCost<double> fast(pl::detail::Points<double>(x),
                                          pl::detail::Points<double>(y),
                                          {uniform_weights(x.rows()), uniform_weights(y.rows())});
  CHECK(matrix_error(fast.means(solved.col_offsets, solved.epsilon, y, 1e-8).value(),
                     plan.barycentric_map()) < 1e-8);

  const auto on_a_line = pl::sinkhorn(x.leftCols(1), y.leftCols(1));
  Eigen::MatrixXd points =
      cloud_of(Shape::cauchy, pl::Key{5}, 10'000, 1).cwiseMax(-50).cwiseMin(50);
  for (const double furthest : {50.0, 1e12, 1e300}) {
    points(0, 0) = furthest;
    CHECK(matrix_error(on_a_line.transport(points).topRows(99),
                       on_a_line.transport(points.topRows(99))) < 1e-9);
  }
}

TEST_CASE("Draws that descend the tree follow the plan's rows", "[large]") {
  const Eigen::MatrixXd x = cloud_of(Shape::outliers, pl::Key{6}, 2'500, 1);
  const Eigen::MatrixXd y = cloud_of(Shape::crowded, pl::Key{7}, 2'500, 1);
  const Eigen::VectorXd b = random_weights(pl::Key{8}, y.rows());
  const auto plan = pl::sinkhorn(x, pl::weighted(y, b));
  REQUIRE(took_fast_sums(plan));

  // Pearson's statistic, over cells that each hold a run of sources and a run of targets.
  constexpr pl::Index draws = 200'000;
  const Eigen::MatrixXd dense = plan.dense();
  const auto cell = [](double point) {
    return std::clamp(static_cast<pl::Index>(4 + (2 * point)), pl::Index{0}, pl::Index{7});
  };
  const auto target_cell = [&](pl::Index j) { return cell((4 * std::sqrt(y(j, 0))) - 2); };
  Eigen::MatrixXd expected = Eigen::MatrixXd::Zero(8, 8);
  Eigen::MatrixXd counts = expected;
  for (pl::Index j = 0; j < y.rows(); ++j) {
    for (pl::Index i = 0; i < x.rows(); ++i)
      expected(cell(x(i, 0)), target_cell(j)) += draws * dense(i, j);
  }
  const auto [rows, cols] = plan.sample(pl::Key{9}, draws);
  for (pl::Index k = 0; k < draws; ++k) ++counts(cell(x(rows[k], 0)), target_cell(cols[k]));
  CHECK(((counts - expected).array().square() / (expected.array() + 1)).sum() < 100);
  CHECK(b(cols).minCoeff() > 0);
  CHECK(on_threads(1, [&] { return plan.sample(pl::Key{9}, draws).cols; }) == cols);
}

TEST_CASE("Fast sums stay finite at small epsilon, and far from the targets", "[large]") {
  const Eigen::MatrixXd x = (1.25 * pts(4'000, 1, 1)).array().round();
  const Eigen::MatrixXd y = (1.25 * pts(4'000, 1, 2)).array().round();
  const auto sharp = pl::sinkhorn(x, y, {.epsilon = 0.005});
  CHECK(took_fast_sums(sharp));
  CHECK(sharp.converged());

  const auto plan = pl::sinkhorn(cloud_of(Shape::normal, pl::Key{1}, 13'000, 2).cast<float>(),
                                 cloud_of(Shape::repeated, pl::Key{2}, 13'000, 2).cast<float>());
  for (const double spread : {10, 100}) {
    const Eigen::MatrixXd points = spread * cloud_of(Shape::normal, pl::Key{3}, 13'000, 2);
    const Eigen::MatrixXd moved = wide(plan.transport(points));
    CHECK(moved.allFinite());
    CHECK(matrix_error(moved.topRows(99), wide(plan.transport(points.topRows(99)))) < 1e-5);
  }
}

TEST_CASE("An outlier does not keep fast sums from converging, or else strips take over",
          "[large]") {
  for (const double out : {1e4, 1e7}) {
    Eigen::MatrixXd x = pts(2'100, 1, 3);
    Eigen::MatrixXd y = pts(2'100, 1, 4);
    x(0, 0) = y(0, 0) = out;
    const auto plan = pl::sinkhorn(x, y, {.epsilon = 0.1});
    CHECK(took_fast_sums(plan) == (out < 1e5));
    CHECK(plan.converged());
    CHECK(marginal_error(plan.dense()) < 1e-3);
  }
}

TEST_CASE("Fast sums are right on few points too, where the sanitizers can follow them") {
  for (const pl::Index d : {1, 2, 3}) {
    const Eigen::MatrixXd x = cloud_of(Shape::outliers, pl::Key{1}, 333, d);
    const Eigen::MatrixXd y = cloud_of(Shape::clusters, pl::Key{2}, 450, d);
    const pl::detail::FastCost<double> fast(pl::detail::Points<double>(x),
                                            pl::detail::Points<double>(y),
                                            {uniform_weights(x.rows()), uniform_weights(y.rows())});
    const Eigen::VectorXd h = Eigen::VectorXd::Zero(y.rows());
    const Eigen::VectorXd softmins = fast.softmins(0, h, 30, 1e-6).value();
    const Eigen::VectorXd sums = (pair_costs(x.topRows(9), y) / -30).array().exp().rowwise().sum();
    CHECK(matrix_error(softmins.head(9), -30 * sums.array().log()) < 1e-6);

    Eigen::Index nearest = 0;
    pair_costs(x.topRows(1), y).row(0).minCoeff(&nearest);
    CHECK(fast.draw(pl::Indices::Zero(1), {0.5}, h, 1e-7)[0] == nearest);
  }
}
