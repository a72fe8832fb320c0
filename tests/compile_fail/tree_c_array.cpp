// error: pleach: a C array cannot be in a tree
#include <pleach/tree/flatten.hpp>

struct Node {
  int values[2];
  double weight;
};

int main() { pleach::flatten(Node{}); }
