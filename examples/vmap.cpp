// One function of one body, run over a list, over pairs, a pack at a time, and under a gradient.
#include <pleach/pleach.hpp>

#include <vector>

namespace pl = pleach;

template <class S>
struct Body {
  Eigen::Vector2<S> position;
  S mass;
};

int main() {
  const std::vector<Body<double>> bodies{{{0, 0}, 4}, {{3, 0}, 1}, {{0, 4}, 2}};
  const Eigen::Vector2d probe(3, 4);

  // Numbers come back as a vector. What is broadcast goes whole to every call.
  const auto potential = [](const auto& body, const auto& at) {
    return -body.mass / (body.position - at).norm();
  };
  const Eigen::VectorXd each = pl::vmap(potential)(bodies, pl::broadcast(probe));
  fmt::print("potentials: {:.3f}\n", pl::show(each));

  // Structs come back as a struct of arrays.
  const auto heavier = [](Body<double> body) { return Body<double>{body.position, 2 * body.mass}; };
  const pl::Stacked<Body<double>> stacked = pl::vmap(heavier)(bodies);
  fmt::print("masses: {}\n", pl::show(stacked.field(&Body<double>::mass)));

  // vmap nests: a row for each body, and a column for each row of `points`.
  const Eigen::MatrixXd points{{1, 1}, {3, 4}};
  const auto row = [&](const auto& body) {
    return pl::vmap(potential)(pl::broadcast(body), points);
  };
  fmt::print("table: {:.3f}\n", pl::show(pl::vmap(row)(bodies)));

  // A function that is generic in its scalar can also run on SIMD packs, and on dual numbers.
  fmt::print("SIMD: {:.3f}\n", pl::show(pl::vmap_simd(potential)(bodies, pl::broadcast(probe))));
  const auto total = [&](const auto& at) {
    return pl::vmap(potential)(bodies, pl::broadcast(at)).sum();
  };
  fmt::print("force: {:.3f}\n", pl::show(-pl::grad(total)(probe)));
}
