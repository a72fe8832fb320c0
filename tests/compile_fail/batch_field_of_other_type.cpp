// error: pleach: field takes a pointer to a data member
#include <pleach/batch/stacked.hpp>

struct Node {
  double value;
};

struct Other {
  double value;
};

int main() { pleach::Stacked<Node>().field(&Other::value); }
