// error: pleach: a function to differentiate must be generic in its scalar
#include <pleach/grad/derivatives.hpp>

int main() {
  pleach::grad([](const Eigen::VectorXd& x) { return x.sum(); })(Eigen::VectorXd(2));
}
