// error: pleach: a function to differentiate must be generic in its scalar
#include <pleach/grad/derivatives.hpp>

int main() {
  pleach::grad([](double x) { return x; })(2.0);
}
