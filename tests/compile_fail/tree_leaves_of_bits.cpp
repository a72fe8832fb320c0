// error: pleach: this tree has leaves that are not objects
#include <pleach/tree/flatten.hpp>

int main() {
  std::vector<bool> bits;
  pleach::leaves(bits);
}
