// error: pleach: the function given to tree_map returns nothing
#include <pleach/tree/map.hpp>

int main() {
  pleach::tree_map([](double) {}, 1.0);
}
