#include <pleach/kernel.hpp>

#include "gp/recorded.hpp"

#include <string>

namespace {

template <class K>
void check_recorded(const std::string& name, const K& kernel) {
  INFO(name);
  const Eigen::MatrixXd x1 = pts(3, 2, 1) / 2;
  const Eigen::MatrixXd x2 = pts(2, 2, 2) / 2;
  const auto matrix = pl::kernel_matrix(kernel, x1, x2);
  CHECK(matrix_error(matrix.dense(), recorded(name + ".matrix")) < 1e-10);
  const auto [d_kernel, d_x1, d_x2] =
      matrix.quad_form_derivative(pts(matrix.rows(), 2, 3), pts(matrix.cols(), 2, 4));
  CHECK(matrix_error(d_x1, recorded(name + ".x1")) < 1e-10);
  CHECK(matrix_error(d_x2, recorded(name + ".x2")) < 1e-10);
  // GPyTorch has a factor of the tasks for its parameter, so their derivatives are not recorded.
  const Eigen::MatrixXd by_kernel = recorded(name + ".kernel");
  CHECK(matrix_error(pl::ravel(d_kernel).head(by_kernel.size()), by_kernel) < 1e-10);
}

}  // namespace

TEST_CASE("kernels and their derivatives are GPyTorch's") {
  const pl::Lengthscale lengths{0.7, 1.3};
  check_recorded("rbf", pl::Rbf{lengths});
  check_recorded("matern12", pl::Matern12{lengths});
  check_recorded("matern32", pl::Matern32{lengths});
  check_recorded("matern52", pl::Matern52{lengths});
  check_recorded("rq", pl::RationalQuadratic{lengths, 1.5});
  check_recorded("periodic", pl::Periodic{lengths, {0.9, 2.1}});
  check_recorded("rbf_with_gradient", pl::RbfWithGradient{lengths});
  check_recorded("composite",
                 2.0 * (pl::Linear{0.5} + pl::Constant{3}) * pl::on_columns(pl::Rbf{0.8}, {1}) +
                     0.1 * pl::Polynomial{.degree = 3, .offset = 0.7});
  check_recorded("multitask",
                 pl::multitask(pl::Rbf{lengths}, Eigen::MatrixXd{{1.25, -0.5}, {-0.5, 0.75}}));
}
