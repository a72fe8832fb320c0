// Exact assignment, against brute force and against a certificate of optimality.
#include "ot/support.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

namespace {

/// The least total over every way to give each row a column. Needs rows <= columns.
double brute_force(const Eigen::MatrixXd& cost) {
  std::vector<pl::Index> cols(static_cast<std::size_t>(cost.cols()));
  std::iota(cols.begin(), cols.end(), 0);
  double best = pl::forbidden_cost;
  do {
    double total = 0;
    for (pl::Index i = 0; i < cost.rows(); ++i) total += cost(i, cols[static_cast<std::size_t>(i)]);
    best = std::min(best, total);
  } while (std::next_permutation(cols.begin(), cols.end()));
  return best;
}

/// Whether no cycle of exchanges lowers the cost, by Bellman and Ford. Needs rows <= columns.
/// A column that is left over counts as held by a row that costs nothing anywhere.
bool is_optimal(const Eigen::MatrixXd& cost, const pl::Indices& cols, double tolerance) {
  const pl::Index m = cost.cols();
  Eigen::MatrixXd exchange = Eigen::MatrixXd::Zero(m, m);
  for (pl::Index i = 0; i < cost.rows(); ++i) {
    for (pl::Index j = 0; j < m; ++j) exchange(j, cols[i]) = cost(i, j) - cost(i, cols[i]);
  }
  std::vector<double> distances(static_cast<std::size_t>(m));
  double* const distance = distances.data();
  for (pl::Index round = 0; round <= m; ++round) {
    bool changed = false;
    const double* step = exchange.data();
    for (pl::Index from = 0; from < m; ++from) {
      for (pl::Index to = 0; to < m; ++to, ++step) {
        if (distance[from] + *step >= distance[to] - tolerance) continue;
        distance[to] = distance[from] + *step;
        changed = true;
      }
    }
    if (!changed) return true;
  }
  return false;
}

/// Uniform costs; then ones with many ties, with forbidden pairs, and of very different sizes.
Eigen::MatrixXd random_costs(int seed, pl::Index n, pl::Index m) {
  Eigen::MatrixXd cost = pl::uniform(pl::Key{seed}, n, m);
  for (double& c : cost.reshaped()) {
    if (seed % 4 == 1) c = std::floor(4 * c) - 2;
    if (seed % 4 == 2 && c > 0.6) c = 1e32;
    if (seed % 4 == 3) c = std::pow(10, 12 * c);
  }
  return cost;
}

void check_pairs(const pl::Assignment& found, const Eigen::MatrixXd& cost) {
  pl::Indices rows = found.rows();
  pl::Indices cols = found.cols();
  REQUIRE(rows.size() == std::min(cost.rows(), cost.cols()));
  double total = 0;
  for (pl::Index k = 0; k < rows.size(); ++k) total += cost(rows[k], cols[k]);
  CHECK(found.total_cost() == Approx(total).epsilon(1e-12));
  std::sort(cols.begin(), cols.end());
  CHECK(std::adjacent_find(rows.begin(), rows.end(), std::greater_equal()) == rows.end());
  CHECK(std::adjacent_find(cols.begin(), cols.end()) == cols.end());
}

}  // namespace

TEST_CASE("assignment equals brute force", "[ot]") {
  for (int seed = 0; seed < 200; ++seed) {
    const pl::Index n = 1 + (seed / 4 % 6);
    const pl::Index m = 1 + (seed / 4 % 7);
    CAPTURE(seed, n, m);
    const Eigen::MatrixXd cost = random_costs(seed, n, m);
    const double best = brute_force(n <= m ? cost : cost.transpose());
    if (best >= pl::forbidden_cost) {
      CHECK_THROWS_WITH(pl::assignment(pl::cost_matrix(cost)),
                        says("too many pairs are forbidden"));
      continue;
    }
    const pl::Assignment found = pl::assignment(pl::cost_matrix(cost));
    check_pairs(found, cost);
    CHECK(found.total_cost() == Approx(best).epsilon(1e-12));
  }
}

TEST_CASE("no exchange improves a large assignment", "[ot]") {
  for (const auto& [n, m] : {std::pair(40, 40), {50, 70}, {10, 100}, {260, 260}}) {
    for (int seed = n > 100 ? 4 : 0; seed < (n > 100 ? 5 : 6); ++seed) {
      CAPTURE(n, m, seed);
      // The last two are geometric: points in the plane, and a few points many times over.
      Eigen::MatrixXd x = pts(n, 2, 1);
      if (seed == 5) x = x.array().round();
      const Eigen::MatrixXd cost =
          seed < 4 ? random_costs(seed, n, m) : pair_costs(x, pts(m, 2, 2));
      const pl::Assignment found = pl::assignment(pl::cost_matrix(cost));
      check_pairs(found, cost);
      CHECK(is_optimal(cost, found.cols(), 1e-12));

      const Eigen::MatrixXd tall = cost.transpose();
      const pl::Assignment mirrored = pl::assignment(pl::cost_matrix(tall));
      check_pairs(mirrored, tall);
      CHECK(mirrored.total_cost() == Approx(found.total_cost()).epsilon(1e-12));
    }
  }
  CHECK_FALSE(is_optimal(swap_cost<double>(), pl::Indices{{1, 0}}, 1e-12));
}

TEST_CASE("assignment is exact on repeated and rounded points, stored or streamed", "[ot]") {
  const auto lopsided = [](const auto& a, const auto& b) {
    return pl::abs(a[0] - b[1]) + pl::abs((2 * a[1]) - b[0]);
  };
  for (const auto& [n, m] : {std::pair(70, 70), {50, 70}, {70, 50}, {9, 70}}) {
    for (int kind = 0; kind < 4; ++kind) {
      CAPTURE(n, m, kind);
      const pl::Index d = kind == 3 ? 17 : 2;
      Eigen::MatrixXd x = pts(n, d, 1);
      Eigen::MatrixXd y = pts(m, d, 2);
      if (kind != 1) x = x.array().round();
      if (kind != 0) y = y.array().round();
      const auto check = [&](const auto& function) {
        const Eigen::MatrixXd cost = pair_costs(x, y, function);
        const pl::Assignment found = pl::assignment(x, y, function);
        check_pairs(found, cost);
        CHECK((x.rows() > y.rows() || is_optimal(cost, found.cols(), 1e-12)));
        CHECK(found.total_cost() ==
              Approx(pl::assignment(pl::cost_matrix(cost)).total_cost()).epsilon(1e-12));
        CHECK(pl::assignment(x, y, function, {.memory_budget = 0}).cols() == found.cols());
      };
      check(pl::SqEuclidean{});
      check(lopsided);
    }
  }
}

TEST_CASE("assignment is exact on costs that are rounded to any grain, or nearly all", "[ot]") {
  for (int seed = 0; seed < 24; ++seed) {
    const double grain = std::array{1.0, 0.1, 3.0}[static_cast<std::size_t>(seed % 3)];
    const double unit = seed % 2 == 0 ? 1 : 1e-7;
    const pl::Index n = seed % 4 == 3 ? 70 : 100;
    CAPTURE(seed);
    const Eigen::MatrixXd x = pl::normal(pl::Key{seed}, n, 3);
    const Eigen::MatrixXd y = pl::normal(pl::Key{seed + 100}, 100, 3);
    Eigen::MatrixXd cost = ((pair_costs(x, y) / grain).array().round() - (seed % 5)) * grain * unit;
    // The grain is read from a sample of the rows, which passes over these.
    if (seed >= 12) cost.middleRows(1, 2) += 1e-6 * unit * pl::uniform(pl::Key{seed}, 2, 100);
    const pl::Assignment found = pl::assignment(pl::cost_matrix(cost));
    check_pairs(found, cost);
    CHECK(is_optimal(cost, found.cols(), 1e-12 * unit));
  }
}

TEST_CASE("assignment takes no weights, lends its rows, and can be cancelled", "[ot]") {
  const Eigen::MatrixXd x = pts(40, 2, 1);
  const pl::Assignment found = pl::assignment(x, x);
  CHECK(found.cols().end() - found.cols().begin() == 40);
  CHECK(&found.rows() == &found.rows());
  CHECK_THROWS_WITH(pl::assignment(pl::weighted(x, uniform_weights(40)), x), says("no weights"));
  CHECK_THROWS_AS(pl::assignment(x, x, {.progress = [](const pl::Progress&) { return false; }}),
                  pl::Cancelled);
}
