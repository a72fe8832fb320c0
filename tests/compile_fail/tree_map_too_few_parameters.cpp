// error: pleach: the function cannot be called on every leaf
#include <pleach/tree/map.hpp>

int main() {
  return pleach::tree_map([](const auto& leaf) { return leaf; }, 1, 2);
}
