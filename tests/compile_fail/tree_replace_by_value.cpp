// error: pleach: the function given to tree_replace must return a reference
#include <pleach/tree/restructure.hpp>

int main() {
  pleach::tree_replace(std::pair{1.0, 2.0}, [](auto& tree) { return tree.first; }, 3.0);
}
