// error: pleach: datasets can be added only if the same halves are present
#include <pleach/data/dataset.hpp>

int main() {
  using Numbers = std::vector<int>;
  pleach::Dataset<Numbers>() + pleach::Dataset<Numbers, Numbers>();
}
