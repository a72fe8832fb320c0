// error: pleach: vmap needs at least one argument that is not broadcast
#include <pleach/batch/vmap.hpp>

int main() {
  pleach::vmap([](int) {})(pleach::broadcast(1));
}
