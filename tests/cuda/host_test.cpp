// What only HostDevice can show: the CPU engine's own results, races, and the traffic of a solve.
#include "cuda/support.hpp"

#include <cstddef>
#include <tuple>
#include <vector>

TEST_CASE("a device solves as the CPU engine does, and draws the same pairs", "[cuda]") {
  const MatrixXd x = pts(40, 2, 1);
  const MatrixXd y = pts(131, 2, 2);
  const pl::SinkhornOptions options{.epsilon = 0.3, .threshold = 1e-10, .target_rho = 5};
  const auto plan = pl::cuda::sinkhorn<Device>(x, y, AnyCost{AnyCost::lopsided}, options);
  const auto expected = pl::sinkhorn(x, y, AnyCost{AnyCost::lopsided}, options);
  CHECK(plan.converged());
  CHECK(plan.reg_ot_cost() == Approx(expected.reg_ot_cost()).epsilon(1e-9));
  CHECK(plan.primal_cost() == Approx(expected.primal_cost()).epsilon(1e-8));
  CHECK(matrix_error(plan.to_host().dense(), expected.dense()) < 1e-8);
  CHECK(plan.sample(pl::Key{1}, 200).cols == expected.sample(pl::Key{1}, 200).cols);
}

TEST_CASE("the order of threads and of blocks changes no bit", "[cuda]") {
  const MatrixXf x = pts<float>(130, 5, 1);
  const MatrixXf y = pts<float>(1030, 5, 2);
  const MatrixXf v = pts<float>(1030, 1, 3);
  const auto K = pl::cuda::kernel_matrix<Device>(pl::Rbf{}, x, y);
  const MatrixXf forwards = K * v;
  HostDevice::backwards = true;
  const MatrixXf backwards = K * v;
  HostDevice::backwards = false;
  CHECK(forwards == backwards);
}

TEST_CASE("an iteration uploads two vectors of offsets, and allocates nothing", "[cuda]") {
  constexpr std::size_t n = 100;
  std::vector<HostDevice::Ledger> ledgers;
  const auto record = [&](const pl::Progress&) {
    ledgers.push_back(HostDevice::ledger());
    return true;
  };
  HostDevice::ledger() = {};
  CHECK(pl::cuda::sinkhorn<Device>(pts<float>(n, 3, 1), pts<float>(n, 3, 2),
                                   {.epsilon = 2, .progress = record})
            .converged());
  REQUIRE(ledgers.size() > 2);
  CHECK(ledgers.back().allocations == ledgers.front().allocations);
  CHECK(ledgers.back().uploaded_bytes - ledgers.front().uploaded_bytes ==
        (ledgers.size() - 1) * 2 * n * sizeof(float));
  CHECK(ledgers.back().allocated_bytes < 200 * n);
}

TEST_CASE("a matrix's products and columns allocate only at first", "[cuda]") {
  const MatrixXd x = pts(150, 3, 1);
  const MatrixXd v = pts(150, 1, 2);
  const auto K = pl::cuda::kernel_matrix<Device>(pl::Rbf{}, x).add_jitter(0.1);
  const MatrixXd solution = pl::solve(K, v).solution();
  const MatrixXd columns = K.take_cols({3, 7});
  HostDevice::ledger() = {};
  CHECK(pl::solve(K, v).solution() == solution);
  CHECK(K.transpose().take_cols({7, 3}).col(1) == columns.col(0));
  CHECK(HostDevice::ledger().allocations == 0);
}

TEST_CASE("under a watchdog no launch is long, and no bit changes", "[cuda]") {
  const Index dim = GENERATE(2, 40);  // A tile has 128 points, or 99.
  const MatrixXf x = pts<float>(130, dim, 1);
  const MatrixXf y = pts<float>(1200, dim, 2);
  const MatrixXf v = pts<float>(1200, 1, 3);
  const auto K = pl::cuda::kernel_matrix<Device>(pl::Rbf{.lengthscale = 5}, x, y);
  const auto plan = pl::cuda::sinkhorn<Device>(x.leftCols(2), y.leftCols(2), {.max_iterations = 1});
  const auto results = [&] {
    return std::tuple(MatrixXf(K * v), plan.primal_cost(), plan.sample(pl::Key{0}, 50).cols);
  };
  const auto expected = results();
  const auto watched = [&](double step_seconds) {
    HostDevice::ledger() = {};
    HostDevice::watched = 2e6;
    HostDevice::step_seconds = step_seconds;
    CHECK((results() == expected));
    HostDevice::watched = 0;
    return HostDevice::ledger();
  };
  const HostDevice::Ledger slow = watched(0.01);
  CHECK(static_cast<double>(slow.steps) * 0.01 > 1);
  CHECK(slow.longest_launch < 0.15);
  CHECK(2 * watched(1e-6).timed_launches < slow.timed_launches);
}

TEST_CASE("slices are whole tiles, and their states take little memory", "[cuda]") {
  using pl::detail::gpu::block_size;
  for (const Index n : {Index{1}, Index{16384}, Index{100000}, Index{1} << 33U}) {
    for (const Index m : {Index{1}, Index{16384}, Index{100000}, Index{1} << 33U}) {
      const Index slice = pl::detail::gpu::slice_size(n, m);
      CHECK(slice % block_size == 0);
      CHECK(n * pl::detail::ceil_div(m, slice) <= n + (8192 * block_size));
    }
  }
}
