// Reading files and serving batches. peers/data.py times the same work in Python.
// PLEACH_MNIST_DIR names a folder of gzipped MNIST files; by default, Debian's Fashion-MNIST.
#include <pleach/data.hpp>
#include <pleach/io.hpp>

#include "support.hpp"

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <random>

namespace pl = pleach;

namespace {

template <class S>
void read_mnist(benchmark::State& state) {
  const char* const chosen = std::getenv("PLEACH_MNIST_DIR");
  const char* const folder = chosen != nullptr ? chosen : "/usr/share/datasets/fashion-mnist";
  try {
    bench::share("images", pl::read_mnist<S>(folder).test.X());
    bench::time(state, [&] { benchmark::DoNotOptimize(pl::read_mnist<S>(folder).test.n()); });
  } catch (const pl::Error& error) {
    state.SkipWithError(error.what());
  }
}

/// Data of MNIST's size. `read_mnist` gives row-major images; Eigen's default is column-major.
template <int Order>
void shuffled_epoch(benchmark::State& state) {
  using Images = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Order>;
  pl::Loader loader{pl::Dataset{Images::Constant(60'000, 784, 0.5F), Eigen::VectorXi::Ones(60'000)},
                    {.batch_size = 256, .shuffle = pl::Key{0}}};
  bench::time(state, [&] {
    for (const auto& batch : loader) {
      benchmark::DoNotOptimize(batch.X().data());
      benchmark::ClobberMemory();
    }
  });
}

/// Ten columns of normal draws, with all their digits (0) or rounded to this many decimals.
void read_csv(benchmark::State& state) {
  Eigen::MatrixXd values = pl::normal(pl::Key{0}, state.range(0), 10);
  if (state.range(1) > 0) {
    const double scale = std::pow(10.0, static_cast<double>(state.range(1)));
    values = (values.array() * scale).round() / scale;
  }
  const auto path = std::filesystem::temp_directory_path() /
                    fmt::format("pleach-bench-{}.csv", std::random_device{}());
  pl::write_csv(path, values);
  Eigen::MatrixXd read;
  bench::time(state, [&] { read = pl::read_matrix(path); });
  remove(path);
  if (read != values) state.SkipWithError("the file did not read back to the same bits");
  bench::share("values", values);
}

BENCHMARK(read_mnist<float>)->Name("read_mnist/float")->Apply(bench::wall_time);
BENCHMARK(read_mnist<std::uint8_t>)->Name("read_mnist/bytes")->Apply(bench::wall_time);
BENCHMARK(shuffled_epoch<Eigen::RowMajor>)->Name("epoch/row-major")->Apply(bench::wall_time);
BENCHMARK(shuffled_epoch<Eigen::ColMajor>)->Name("epoch/column-major")->Apply(bench::wall_time);
BENCHMARK(read_csv)->ArgsProduct({{20'000, 200'000}, {0, 3}})->Apply(bench::wall_time);

}  // namespace
