// error: pleach: grad needs a function that returns one number
#include <pleach/grad/derivatives.hpp>

int main() {
  pleach::grad([](auto x) { return std::pair{x, x}; })(2.0);
}
