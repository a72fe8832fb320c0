// The spellings that outside programs are written against, used together through the one header.
#include <pleach/pleach.hpp>

#include "support/testing.hpp"

#include <string>
#include <utility>
#include <vector>

namespace {

struct Sphere {
  Eigen::Vector3d center;
  double radius;
};

struct Ray {
  Eigen::Vector3d direction;
};

double trace(const Sphere& sphere, const Ray& ray) {
  return sphere.center.dot(ray.direction) - sphere.radius;
}

}  // namespace

TEST_CASE("the first page: trees and vmap") {
  const Sphere sphere{{1, 2, 3}, 4};
  auto [leaves, structure] = pl::flatten(sphere);
  const Sphere same = pl::unflatten(structure, leaves);
  const Sphere sum = pl::tree_map([](const auto& a, const auto& b) { return a + b; }, sphere, same);
  const Eigen::VectorXd flat = pl::ravel(sum);
  CHECK(flat == Eigen::VectorXd{{2, 4, 6, 8}});
  CHECK(pl::unravel(sphere, flat).radius == 8);
  CHECK(pl::leaf_paths(sphere) == std::vector<std::string>{"center", "radius"});

  const std::vector<Sphere> spheres{sphere, sum};
  const Ray ray{{0, 0, 1}};
  const pl::Stacked<Sphere> stacked = pl::stack(spheres);
  const Eigen::VectorXd hits = pl::vmap(trace)(spheres, pl::broadcast(ray));
  CHECK(hits == Eigen::VectorXd{{-1, -2}});
  CHECK(pl::vmap(trace)(stacked, pl::broadcast(ray)) == hits);
  CHECK(stacked.field(&Sphere::center)(1, 2) == 6);
  const std::vector<Sphere> again = pl::unstack(stacked);
  CHECK(again[1].center == sum.center);
}

TEST_CASE("the first page: data sets") {
  const Eigen::MatrixXd X = pts(5, 2, 1);
  const Eigen::VectorXd y = pts(5, 1, 2);
  const pl::Dataset data{X, y};
  const auto both = data + data;
  CHECK(both.n() == 10);
  CHECK(both.in_dim() == 2);
  CHECK(both.out_dim() == 1);
  CHECK(both.X()(7, 1) == X(2, 1));
  CHECK(both.y()[9] == y[4]);
  CHECK(pl::Dataset{X}.is_unsupervised());
  CHECK(pl::Dataset{pl::none, y}.n() == 5);
}

TEST_CASE("the first page: transport") {
  const Eigen::MatrixXd x = pts(20, 2, 1);
  const Eigen::MatrixXd y = pts(20, 2, 2);
  const auto plan = pl::sinkhorn(x, y, {.epsilon = 0.1, .threshold = 1e-3, .max_iterations = 2000});
  CHECK(plan.converged());
  CHECK(plan.iterations() > 0);
  CHECK(plan.epsilon() == 0.1);
  CHECK(plan.primal_cost() < plan.reg_ot_cost());
  CHECK(std::abs(plan.dense().sum() - 1) < 1e-3);
  const auto [rows, cols] = plan.sample(pl::Key{0}, 7);
  CHECK(rows.size() + cols.size() == 14);

  const auto [xs, ys] =
      pl::align(pl::Key{0}, x, y, {.epsilon = 0.01, .relative_epsilon = pl::Relative::std});
  CHECK((xs - ys).squaredNorm() < (x - y).squaredNorm());

  const std::vector<std::pair<Eigen::MatrixXd, Eigen::MatrixXd>> batches{{x, y}, {y, x}};
  pl::Index pairs = 0;
  for (auto [sources, targets] : batches | pl::aligned(pl::Key{0})) pairs += targets.rows();
  CHECK(pairs == 40);
}

TEST_CASE("the first page: kernel matrices") {
  const Eigen::MatrixXd x = pts(20, 2, 1);
  const Eigen::MatrixXd V = pts(20, 2, 2);
  const auto kernel = 2.0 * pl::Matern32{.lengthscale = 0.5} + pl::Rbf{.lengthscale = {3.0, 1.0}};
  const auto K = pl::kernel_matrix(kernel, x, x);
  const Eigen::MatrixXd KV = K * V;
  CHECK(matrix_error(K.transpose().dense() * V, KV) < 1e-14);
  CHECK(K.block(1, 1, 2, 3).diagonal() == Eigen::VectorXd{{3, 3}});
  const auto [d_kernel, d_x1, d_x2] = K.quad_form_derivative(V, V);
  CHECK(d_kernel.left.scale > 0);
  CHECK(matrix_error(d_x1, d_x2) < 1e-13);

  const auto fit =
      pl::solve(pl::kernel_matrix(kernel, x).add_jitter(0.01), KV + 0.01 * V, {.tolerance = 1e-4});
  CHECK(fit.converged());
  CHECK(fit.iterations() <= 20);
  CHECK(matrix_error(fit.solution(), V) < 1e-4);
}
