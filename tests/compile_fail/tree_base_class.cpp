// error: pleach: a struct with a base class must list its fields
#include <pleach/tree/map.hpp>

struct Base {
  double a;
};

struct Node : Base {
  double b;
};

int main() {
  pleach::tree_map([](double x) { return x; }, Node{});
}
