// error: pleach: a struct's member cannot change its scalar type in tree_map
#include <pleach/tree/map.hpp>

struct Node {
  Eigen::Vector2d at;
};

int main() {
  pleach::tree_map([](const Eigen::Vector2d&) { return Eigen::Vector2f(); }, Node{});
}
