// error: pleach: the function comes first, and then the trees
#include <pleach/tree/map.hpp>

int main() {
  std::pair tree{1.0, 2.0};
  pleach::tree_for_each(tree, [](auto& leaf) { leaf *= 2; });
}
