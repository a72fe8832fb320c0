// error: pleach: vmap's function cannot be called with one element of each batch
#include <pleach/batch/vmap.hpp>

int main() {
  pleach::vmap([](int&) {})(std::vector<int>());
}
