// error: pleach: kernels of several outputs can be summed and scaled, but not multiplied
#include <pleach/kernel.hpp>

int main() {
  pleach::kernel_matrix(pleach::RbfWithGradient{} * pleach::Rbf{}, Eigen::MatrixXd(2, 2));
}
