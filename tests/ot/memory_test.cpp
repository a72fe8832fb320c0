// The budget bounds a call's working memory, and changes no bit while the solver's vectors fit.
#include "support/memory.hpp"

#include "ot/support.hpp"

#include <cstddef>
#include <utility>

TEST_CASE("sums down the columns do not depend on how many chunks run at once", "[ot]") {
  using Rows = pl::detail::CostRows<float>;
  const auto x = pl::detail::Points<float>(pts<float>(700, 2, 1));
  const auto y = pl::detail::Points<float>(pts<float>(70, 2, 2));
  const auto softmins = [&](double scratch, int threads) {
    Rows cost = pl::detail::cost_rows<float>(pl::SqEuclidean{}, x, y);
    cost.set_scratch(scratch);
    return on_threads(threads, [&] { return softmin_cols(cost, uniform_weights(700), 0.5); });
  };
  const Eigen::VectorXd all_at_once = softmins(1e9, 1);
  CHECK(softmins(0, 3) == all_at_once);
  CHECK(softmins(1e5, 3) == all_at_once);
}

TEST_CASE("the history of the steps is as long as the budget allows", "[ot]") {
  const auto history = [](std::size_t budget, pl::Index m) {
    return pl::detail::Allowance({.memory_budget = budget}, 100, m).history;
  };
  CHECK(history(0, 50'000) == 8);
  CHECK(history(pl::default_memory_budget, 3'000'000) == 8);
  CHECK(history(0, 75'000) == 2);
  CHECK(history(0, 100'000) == 0);
}

// These sizes need an optimised build.
#if PLEACH_TEST_GLIBC_MALLOC && defined(__OPTIMIZE__)

namespace {

/// Checks the peak memory of `call(x, y, budget)`, for n x d and m x d points.
template <class Call>
void check_cap(pl::Index n, pl::Index m, pl::Index d, std::size_t mebibytes, const Call& call) {
  CAPTURE(n, m, d, mebibytes);
  const Eigen::MatrixXf x = pts<float>(n, d, 1);
  const Eigen::MatrixXf y = pts<float>(m, d, 2);
  const double peak = peak_mebibytes([&] { call(x, y, mebibytes << 20U); });
  const double points = pl::detail::bytes_of<float>(n + m, d) / 0x1p20;
  CHECK(peak <= static_cast<double>(mebibytes) + (4 * points) + 24);
}

}  // namespace

TEST_CASE("a call takes its budget, four copies of the points and 24 MiB at most", "[ot]") {
  const auto solve = [](pl::Index iterations) {
    return [=](const auto& x, const auto& y, std::size_t budget) {
      const auto plan = pl::sinkhorn(
          x, y, {.threshold = 1e-6, .max_iterations = iterations, .memory_budget = budget});
      CHECK(plan.barycentric_map().rows() == x.rows());
    };
  };
  check_cap(2048, 100'000, 2, 1, solve(1));
  check_cap(16, 200'000, 2, 32, solve(12));
  check_cap(200'000, 64, 2, 0, solve(3));
  check_cap(128, 100'000, 16, 1, solve(2));
  check_cap(2560, 2560, 100, 26, [](const auto& x, const auto& y, std::size_t budget) {
    CHECK(pl::sinkhorn_divergence(x, y, {.memory_budget = budget}).converged());
  });
  check_cap(3000, 3000, 2, 1, [](const auto& x, const auto& y, std::size_t budget) {
    CHECK(pl::assignment(x, y, {.memory_budget = budget}).rows().size() == 3000);
  });
  check_cap(400'000, 16, 2, 50, [](const auto& x, const auto& y, std::size_t budget) {
    CHECK(pl::assignment(x, y, {.memory_budget = budget}).rows().size() == 16);
  });
}

TEST_CASE("a solve with no room for a history still converges", "[ot]") {
  const auto x = pts<float>(8, 2, 1);
  const auto y = pts<float>(100'000, 2, 2);
  const auto plan = pl::sinkhorn(x, y, {.memory_budget = 0});
  CHECK(plan.converged());
  CHECK(plan.reg_ot_cost() == Approx(pl::sinkhorn(x, y).reg_ot_cost()).epsilon(1e-4));
}

#endif
