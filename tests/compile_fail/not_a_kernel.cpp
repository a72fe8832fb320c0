// error: pleach: this is not a kernel
#include <pleach/kernel.hpp>

int main() {
  pleach::kernel_matrix([](double r2) { return r2; }, Eigen::MatrixXd(2, 2));
}
