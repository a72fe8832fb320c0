// error: pleach: tree_transpose swaps two levels of standard containers or tuples
#include <pleach/tree/restructure.hpp>

struct Node {
  double value;
};

int main() { pleach::tree_transpose(std::vector<Node>()); }
