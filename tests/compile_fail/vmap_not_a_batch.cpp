// error: pleach: an argument of vmap is not a batch
#include <pleach/batch/vmap.hpp>

int main() {
  pleach::vmap([](int, int) {})(std::vector<int>(), 1);
}
