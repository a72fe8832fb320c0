// error: pleach: this class adds members to a base but inherits its TreeFields
#include <pleach/tree/flatten.hpp>

struct Base {
  double a;
  using TreeFields = pleach::Fields<&Base::a>;
};

struct Node : Base {
  double b;
};

int main() { pleach::leaf_count(Node{}); }
