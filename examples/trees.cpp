// Plain structs and classes as trees: paths, maps, a flat vector, and frozen parameters.
#include <pleach/pleach.hpp>

#include <string>
#include <vector>

namespace pl = pleach;

// A class needs one declaration.
class Line {
  double gradient_;
  double intercept_;

 public:
  using TreeFields = pl::Fields<&Line::gradient_, &Line::intercept_>;
  Line(double gradient, double intercept) : gradient_(gradient), intercept_(intercept) {}
  [[nodiscard]] double y(double x) const { return (gradient_ * x) + intercept_; }
};

// A struct needs none.
struct Model {
  std::string name;  // Rides along.
  Eigen::Vector2d weights;
  std::vector<Line> lines;
};

int main() {
  const Model model{"small", {0.5, -1}, {{2, 1}, {3, 0}}};
  fmt::print("{}\n", pl::show(model));
  fmt::print("{}\n", pl::structure(model));
  fmt::print("paths: {}\n", pl::show(pl::leaf_paths(model)));

  const Model sum = pl::tree_map([](const auto& a, const auto& b) { return a + b; }, model, model);
  fmt::print("y(10) was {} and is {}\n", model.lines[0].y(10), sum.lines[0].y(10));

  const Eigen::VectorXd flat = pl::ravel(model);
  fmt::print("as a vector: {}\n", pl::show(flat));
  fmt::print("of length 1: {:.2f}\n", pl::show(pl::unravel(model, flat.normalized())));

  const auto [free, frozen] =
      pl::partition(model, [](const std::string& path) { return path.ends_with("intercept"); });
  const auto scaled = pl::tree_map([](const auto& x) { return 10 * x; }, free);
  fmt::print("intercepts alone: {}\n", pl::show(pl::combine(scaled, frozen)));
}
