// pleach's half of compare.py. It needs nothing but the headers that scripts/gpu stages, so
// matrices come and go as files of raw floats, a row after another.
//
//     timings device               names the GPU, or exits with 77
//     timings product FOLDER D     reads x and v; writes kv
//     timings align FOLDER D EPS   reads x and y; writes xs and ys
//
// A time runs from matrices in the CPU's memory to results there.
#include <pleach/cuda.hpp>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

namespace pl = pleach;

namespace {

using Rows = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

Eigen::MatrixXf read(const std::string& path, pl::Index cols) {
  std::ifstream file;
  file.exceptions(std::ios::failbit);
  file.open(path, std::ios::binary | std::ios::ate);
  const std::streamoff bytes = file.tellg();
  Rows rows(bytes / pl::Index{sizeof(float)} / cols, cols);
  file.seekg(0).read(reinterpret_cast<char*>(rows.data()), rows.size() * pl::Index{sizeof(float)});
  return rows;
}

void write(const std::string& path, const Rows& rows) {
  std::ofstream file;
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file.open(path, std::ios::binary);
  file.write(reinterpret_cast<const char*>(rows.data()), rows.size() * pl::Index{sizeof(float)});
}

/// The quickest of several calls, the first of which warms up.
template <class Work>
double best_ms(const Work& work) {
  using Clock = std::chrono::steady_clock;
  double best = std::numeric_limits<double>::max();
  for (int call = 0; call < 6; ++call) {
    const auto start = Clock::now();
    work();
    best = std::min(best, std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
  return best;
}

int name_device() {
  cudaDeviceProp properties{};
  if (!pl::cuda::available() || cudaGetDeviceProperties(&properties, 0) != cudaSuccess) {
    fmt::print("There is no CUDA device.\n");
    return 77;
  }
  fmt::print("{}\n", properties.name);
  return 0;
}

void time_product(const std::string& folder, pl::Index dim) {
  const Eigen::MatrixXf x = read(folder + "/x", dim);
  const Eigen::MatrixXf v = read(folder + "/v", 1);
  Eigen::MatrixXf kv;
  const double ms = best_ms([&] { kv = pl::cuda::kernel_matrix(pl::Rbf{}, x) * v; });
  write(folder + "/kv", kv);
  fmt::print("{{\"ms\": {}}}\n", ms);
}

void time_align(const std::string& folder, pl::Index dim, double epsilon) {
  const Eigen::MatrixXf x = read(folder + "/x", dim);
  const Eigen::MatrixXf y = read(folder + "/y", dim);
  pl::Aligned<Eigen::MatrixXf, Eigen::MatrixXf> pairs;
  const double ms =
      best_ms([&] { pairs = pl::cuda::align(pl::Key{0}, x, y, {.epsilon = epsilon}); });
  write(folder + "/xs", pairs.source());
  write(folder + "/ys", pairs.target());
  fmt::print("{{\"ms\": {}, \"iterations\": {}, \"cost\": {}}}\n", ms, pairs.status().iterations,
             pl::cuda::sinkhorn(x, y, {.epsilon = epsilon}).primal_cost());
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 1 && words[0] == "device") return name_device();
  if (words.size() == 3 && words[0] == "product") {
    time_product(words[1], std::stoi(words[2]));
  } else if (words.size() == 4 && words[0] == "align") {
    time_align(words[1], std::stoi(words[2]), std::stod(words[3]));
  } else {
    fmt::print(stderr, "usage: timings device | product FOLDER D | align FOLDER D EPSILON\n");
    return 2;
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
