// Re-pairs batches of noise and data by optimal transport, as flow matching wants them.
#include <pleach/pleach.hpp>

namespace pl = pleach;

/// The mean squared distance from each row of x to the same row of y.
double pair_cost(const Eigen::MatrixXd& x, const Eigen::MatrixXd& y) {
  return (x - y).rowwise().squaredNorm().mean();
}

int main() {
  // Any range of pairs of batches will do. This one is endless, and its targets have labels.
  const auto draw = [](pl::Index i) {
    const auto [noise_key, data_key] = pl::Key{0}.fold_in(i).split();
    return std::pair{pl::normal(noise_key, 512, 2), pl::moons(data_key, 512)};
  };
  const auto [noise, data] = draw(0);
  fmt::print("as drawn:  pair cost {:.2f}\n", pair_cost(noise, data.X()));

  // Each batch is solved when it is read, and the labels follow their rows.
  for (const auto& batch : pl::generated(draw) | pl::aligned(pl::Key{1}) | pl::limited(3)) {
    const auto& [sources, targets] = batch;
    fmt::print("aligned:   pair cost {:.2f} after {} iterations; {} targets in the lower moon\n",
               pair_cost(sources, targets.X()), batch.status().iterations, targets.y().sum());
  }

  // One batch alone, with each point used exactly once.
  const auto exact = pl::align(pl::Key{2}, noise, data, {.sampling = pl::Sampling::permutation});
  fmt::print("permuted:  pair cost {:.2f}\n", pair_cost(exact.source(), exact.target().X()));
}
