// Sinkhorn and its draws on a device, against whole matrices and known answers.
#include "cuda/support.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

namespace {

VectorXd equal_weights(Index n) { return VectorXd::Constant(n, 1 / static_cast<double>(n)); }

/// Checks a plan against the matrix that its potentials stand for, and returns that matrix.
template <class Plan>
MatrixXd check_plan(const Plan& plan, const MatrixXd& C, const VectorXd& a, const VectorXd& b) {
  const auto [f, g] = plan.potentials();
  MatrixXd P = MatrixXd::Zero(C.rows(), C.cols());
  VectorXd row_excess = -a;
  VectorXd col_excess = -b;
  double cost = 0;
  for (Index i = 0; i < C.rows(); ++i) {
    for (Index j = 0; j < C.cols(); ++j) {
      if (a[i] * b[j] == 0 || C(i, j) >= pl::forbidden_cost) continue;
      P(i, j) = a[i] * b[j] * std::exp((f[i] + g[j] - C(i, j)) / plan.epsilon());
      row_excess[i] += P(i, j);
      col_excess[j] += P(i, j);
      cost += P(i, j) * C(i, j);
    }
  }
  CHECK(plan.converged());
  CHECK(row_excess.lpNorm<1>() == Approx(plan.row_error()).margin(1e-5));
  CHECK(col_excess.lpNorm<1>() == Approx(plan.col_error()).margin(1e-5));
  CHECK(plan.primal_cost() == Approx(cost).epsilon(1e-5));

  // Each draw lies where its share of the row's running sum falls.
  const pl::Key key{7};
  const auto [rows, cols] = plan.sample(key, 131);
  const MatrixXd shares = pl::uniform(key.fold_in(1), 131);
  Index misplaced = 0;
  for (Index k = 0; k < 131; ++k) {
    double before = 0;
    for (Index j = 0; j < cols[k]; ++j) before += P(rows[k], j);
    const double mass = row_excess[rows[k]] + a[rows[k]];
    const double into = shares(k, 0) - (before / mass);
    const double share = P(rows[k], cols[k]) / mass;
    if (share == 0 || into < -1e-5 || into > share + 1e-5) ++misplaced;
  }
  CHECK(misplaced == 0);
  return P;
}

void check_shape(Index n, Index m, Index d) {
  CAPTURE(n, m, d);
  const MatrixXf x = pts<float>(n, d, 1);
  const MatrixXf y = pts<float>(m, d, 2);
  const MatrixXd C = all_pairs(widened(x), widened(y), pl::SqEuclidean{});
  const auto plan =
      pl::cuda::sinkhorn<Device>(x, y, {.epsilon = 1, .relative_epsilon = pl::Relative::std});
  const double deviation = std::sqrt((C.array() - C.mean()).square().mean());
  CHECK(plan.epsilon() == Approx(deviation).epsilon(1e-5));
  check_plan(plan, C, equal_weights(n), equal_weights(m));
}

Approx figure(double value) { return Approx(value).epsilon(2e-6); }

}  // namespace

TEST_CASE("a plan is right at every ragged edge", "[cuda]") {
  check_shape(1, 2, 2);
  check_shape(128, 129, 2);
  check_shape(3, 1025, 2);
  check_shape(1153, 2, 2);
  for (const Index d : {1, 3, 4, 40}) check_shape(5, 131, d);
}

TEST_CASE("two points against two have their closed form on a device", "[cuda]") {
  const MatrixXf far = on_a_line({10000, 10001});
  const auto plan = pl::cuda::sinkhorn<Device>(far, far, {.epsilon = 1});
  CHECK(plan.primal_cost() == figure(0.2689414));
  CHECK(plan.reg_ot_cost() == figure(0.3798855));

  const auto soft =
      pl::cuda::sinkhorn<Device>(far, far, {.epsilon = 1, .threshold = 1e-9, .rho = 1});
  CHECK(soft.primal_cost() == figure(2 * 0.1184769));
  CHECK(soft.reg_ot_cost() == figure(0.3568172));

  for (const double epsilon : {1e-4, 1e-40, 1e-300}) {
    const auto sharp = pl::cuda::sinkhorn<Device>(far, far, {.epsilon = epsilon});
    CHECK(sharp.converged());
    CHECK(sharp.primal_cost() == 0);
    const auto [rows, cols] = sharp.sample(pl::Key{0}, 20);
    CHECK(rows == cols);
  }
  CHECK(pl::cuda::sinkhorn<Device>(far, far, {.epsilon = 1e40}).primal_cost() == figure(0.5));
}

TEST_CASE("a device turns to double when float will not do", "[cuda]") {
  const MatrixXf x = pts<float>(12, 2, 1);
  const MatrixXf y = pts<float>(9, 2, 2);
  const auto plain = pl::cuda::sinkhorn<Device>(x, y, {.threshold = 1e-11});
  CHECK(plain.converged());
  for (const float scale : {0x1p-80F, 0x1p70F}) {
    const auto scaled =
        pl::cuda::sinkhorn<Device>(MatrixXf(scale * x), MatrixXf(scale * y), {.threshold = 1e-11});
    const double epsilon = scaled.epsilon() / scale / scale;
    CHECK(epsilon == figure(plain.epsilon()));
    const auto same = pl::cuda::sinkhorn<Device>(x, y, {.epsilon = epsilon, .threshold = 1e-11});
    CHECK(scaled.primal_cost() / scale / scale == Approx(same.primal_cost()).epsilon(1e-9));
  }
  const MatrixXf copies = MatrixXf::Ones(8, 2);
  CHECK(pl::cuda::sinkhorn<Device>(copies, copies).converged());
}

TEST_CASE("every cost runs on a device, with its points in order", "[cuda]") {
  const MatrixXd x = pts(20, 2, 1);
  const MatrixXd y = pts(17, 2, 2);
  for (int kind = 0; kind < AnyCost::kinds; ++kind) {
    CAPTURE(kind);
    const auto plan = pl::cuda::sinkhorn<Device>(x, y, AnyCost{kind}, {.epsilon = 0.5});
    check_plan(plan, all_pairs(x, y, AnyCost{kind}), equal_weights(20), equal_weights(17));
  }
}

TEST_CASE("on a device, points without weight or without a partner take no part", "[cuda]") {
  MatrixXf x = pts<float>(257, 2, 1);
  x.row(256).setConstant(1000);
  VectorXd a = VectorXd::Constant(257, 1.0 / 256);
  a[256] = 0;
  const MatrixXf y = pts<float>(256, 2, 2);
  const pl::SinkhornOptions brief{.max_iterations = 1};
  CHECK(pl::cuda::sinkhorn<Device>(pl::weighted(x, a), y, brief).epsilon() == figure(0.2309325));
  CHECK(pl::cuda::sinkhorn<Device>(y, pl::weighted(x, a), brief).epsilon() == figure(0.2309325));

  const auto plan =
      pl::cuda::sinkhorn<Device>(pl::labelled(x.topRows(4), std::vector{0, 0, 1, 2}),
                                 pl::labelled(y.topRows(4), std::vector{0, 0, 1, 1}), {.rho = 1});
  CHECK(plan.converged());
  CHECK(plan.row_marginal()[3] == 0);
  CHECK(plan.sample_per_source(pl::Key{0}).rows == pl::Indices{{0, 1, 2}});
}

TEST_CASE("a device never draws a point without weight, or across labels", "[cuda]") {
  const MatrixXf x = pts<float>(6, 2, 1);
  const MatrixXf y = pts<float>(1100, 2, 2);
  MatrixXd C = all_pairs(widened(x), widened(y), pl::SqEuclidean{});
  const VectorXd a{{0, 0.25, 0.25, 0, 0.25, 0.25}};
  // The first slice of every row is empty, and of the second, half is forbidden.
  VectorXd b = VectorXd::Zero(1100);
  b.segment(1030, 64).setConstant(1.0 / 64);
  std::vector<int> labels(1100);
  for (Index j = 0; j < 1100; ++j) {
    labels[pl::detail::to_size(j)] = static_cast<int>(j % 2);
    for (Index i = 0; i < 6; ++i) C(i, j) = i % 2 == j % 2 ? C(i, j) : pl::forbidden_cost;
  }
  const auto source = pl::labelled(pl::weighted(x, a), std::vector{0, 1, 0, 1, 0, 1});
  const auto plan =
      pl::cuda::sinkhorn<Device>(source, pl::labelled(pl::weighted(y, b), labels), {.epsilon = 1});
  check_plan(plan, C, a, b);
  CHECK(plan.sample_per_source(pl::Key{0}).rows == pl::Indices{{1, 2, 4, 5}});
  CHECK(plan.sample(pl::Key{0}, 0).cols.size() == 0);
  CHECK_THROWS_WITH(plan.sample(pl::Key{0}, -1), says("negative"));
}

TEST_CASE("align on a device returns the rows that its plan draws", "[cuda]") {
  const MatrixXf x = pts<float>(10, 2, 1);
  const MatrixXf y = pts<float>(14, 2, 2);
  const auto plan = pl::cuda::sinkhorn<Device>(x, y);
  const auto [rows, cols] = plan.sample(pl::Key{3}, 10);
  const auto [xs, ys] = pl::cuda::align<Device>(pl::Key{3}, x, y);
  CHECK(xs == pl::take(x, rows));
  CHECK(ys == pl::take(y, cols));

  const auto each =
      pl::cuda::align<Device>(pl::Key{3}, x, y, {.sampling = pl::Sampling::per_source});
  CHECK(each.source() == x);
  CHECK(each.cols() == plan.sample_per_source(pl::Key{3}).cols);

  const auto align = [&](const pl::AlignOptions& options) {
    return pl::cuda::align<Device>(pl::Key{3}, x, y, options);
  };
  CHECK(align({.count = 25}).size() == 25);
  CHECK_THROWS_WITH(align({.max_iterations = 1}), says("did not converge"));
  CHECK_FALSE(align({.max_iterations = 1, .on_unconverged = pl::Unconverged::report}).converged());
  CHECK_THROWS_WITH(align({.replace = false}), says("without replacement"));
  CHECK_THROWS_WITH(align({.sampling = pl::Sampling::permutation}), says("use pleach::align"));
  CHECK_THROWS_AS(align({.progress = [](const pl::Progress&) { return false; }}), pl::Cancelled);
}

TEST_CASE("transport on a device names what is wrong with its input", "[cuda]") {
  MatrixXd x = pts(4, 2, 1);
  const MatrixXd y = pts(1030, 2, 2);
  const auto solve = [&](int kind, const MatrixXd& target) {
    return pl::cuda::sinkhorn<Device>(x, target, AnyCost{kind});
  };
  CHECK_THROWS_WITH(solve(0, pts(4, 3, 2)), says("2 columns but the target has 3"));
  x(2, 0) = 100;
  CHECK_THROWS_WITH(solve(AnyCost::lopsided, y), says("row 2 has only forbidden pairs"));
  MatrixXd remote = y;
  remote(1027, 0) = 1e160;
  CHECK_THROWS_WITH(solve(2, remote), says("row 0, column 1027"));
  x(3, 1) = std::numeric_limits<double>::infinity();
  CHECK_THROWS_WITH(solve(0, y), says("the source is not finite at row 3"));
}
