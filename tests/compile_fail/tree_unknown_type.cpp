// error: pleach: this type is neither a leaf nor a node of a tree
#include <pleach/tree/flatten.hpp>

struct Node {
  double* data;
};

int main() { pleach::leaf_count(Node{}); }
