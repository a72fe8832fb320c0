// error: pleach: vmap needs one Axis for each argument
#include <pleach/batch/vmap.hpp>

int main() {
  pleach::vmap<pleach::Axis::rows>([](int, int) {})(std::vector<int>(), 1);
}
