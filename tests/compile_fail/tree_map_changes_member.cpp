// error: pleach: a struct keeps its type in tree_map
#include <pleach/tree/map.hpp>

struct Node {
  double value;
};

int main() {
  pleach::tree_map([](double) { return std::string(); }, Node{});
}
