// error: pleach: an optimiser needs a function that returns the value and the gradient
#include <pleach/grad/lbfgs.hpp>

int main() {
  return pleach::lbfgs([](double x) { return x * x; }, 1.0).converged() ? 0 : 1;
}
