// error: pleach: these trees differ in structure
#include <pleach/tree/map.hpp>

int main() {
  pleach::tree_map([](double a, double b) { return a + b; }, std::pair{1.0, 2.0}, 1.0);
}
