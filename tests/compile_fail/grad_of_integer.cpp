// error: pleach: there is nothing to differentiate by
#include <pleach/grad/derivatives.hpp>

int main() {
  pleach::grad([](auto x) { return x; })(2);
}
