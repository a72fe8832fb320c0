// error: pleach: only an Eigen matrix can be mapped by columns
#include <pleach/batch/vmap.hpp>

int main() {
  pleach::vmap<pleach::Axis::columns>([](int) {})(std::vector<int>());
}
