// What only HostDevice can show: the CPU engine's own results, races, and the traffic of a solve.
#include "support.hpp"

#include <cstddef>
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
