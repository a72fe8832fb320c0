// error: pleach: vmap_simd needs a function that is generic in its scalar
#include <pleach/batch/vmap_simd.hpp>

int main() {
  pleach::vmap_simd([](float x) { return x; })(std::vector<float>());
}
