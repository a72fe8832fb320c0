// error: pleach: this class cannot be rebuilt from its fields
#include <pleach/tree/map.hpp>

class Node {
 public:
  double value() const { return 1; }
  using TreeFields = pleach::Fields<&Node::value>;
};

int main() {
  pleach::tree_map([](double x) { return x; }, Node{});
}
