// error: pleach: a struct with a reference member cannot be a tree
#include <pleach/tree/ravel.hpp>

struct Node {
  const double& value;
};

int main() {
  const double value = 1;
  pleach::ravel(Node{value});
}
