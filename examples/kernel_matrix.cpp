// A kernel matrix that is multiplied, sliced, solved and differentiated, but never formed.
#include <pleach/kernel.hpp>
#include <pleach/linalg.hpp>

#include <fmt/format.h>

namespace pl = pleach;

int main() {
  // In full, this matrix would take 3.2 GB.
  const Eigen::MatrixXd x = pl::normal(pl::Key{0}, 20'000, 2);
  const Eigen::VectorXd y = x.col(0).array().sin() + x.col(1).array().sin();
  const auto kernel = 2.0 * pl::Rbf{.lengthscale = {1.0, 1.5}};
  const auto K = pl::kernel_matrix(kernel, x);
  fmt::print("K is {} x {}, and K(0, 1) = {:.3f}\n", K.rows(), K.cols(), K(0, 1));

  // Kernel ridge regression, and its prediction at a new point.
  const auto fit = pl::solve(K.add_jitter(0.1), y, {.tolerance = 1e-4});
  const Eigen::RowVector2d query(0.5, 1);
  const Eigen::VectorXd predicted = pl::kernel_matrix(kernel, query, x) * fit.solution();
  fmt::print("after {} iterations, predicted {:.3f} for {:.3f}\n", fit.iterations(), predicted[0],
             query.array().sin().sum());

  // The derivative of v' K v by the kernel is itself a kernel.
  const Eigen::VectorXd v = y.head(100);
  const auto by_kernel = K.block(0, 0, 100, 100).quad_form_derivative(v, v).kernel;
  fmt::print("derivative on a block: {:.1f}\n", pl::show(by_kernel));
  return fit.converged() ? 0 : 1;
}
