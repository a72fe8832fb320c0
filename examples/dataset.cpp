// A Dataset keeps inputs and outputs in step while rows are joined, picked and mapped over.
#include <pleach/pleach.hpp>

namespace pl = pleach;

int main() {
  const Eigen::MatrixXd X{{1, 2}, {3, 4}, {5, 6}};
  const Eigen::VectorXd y{{1, 0, 1}};

  const pl::Dataset data{X, y};
  fmt::print("{}\n", data);

  // Any Eigen expression will do.
  const auto both = data + pl::Dataset{10 * X.topRows(2), y.head(2)};
  fmt::print("joined: n = {}, in_dim = {}, out_dim = {}\n", both.n(), both.in_dim(),
             both.out_dim());
  fmt::print("rows 4 and 0: {}\n", both.take({4, 0}));
  fmt::print("shuffled: {}\n", both.take(pl::permutation(pl::Key{0}, both.n())));

  // Either half may be absent.
  const pl::Dataset inputs{X};
  fmt::print("supervised: {} and {}\n", data.is_supervised(), inputs.is_supervised());

  const auto error = [](const Eigen::Vector2d& x, double label) { return (x.mean() / 10) - label; };
  fmt::print("errors: {:.2f}\n", pl::show(pl::vmap(error)(both)));

  try {
    const pl::Dataset uneven{X, y.head(2)};
  } catch (const pl::Error& mistake) {
    fmt::print("{}\n", mistake.what());
  }
}
