// error: pleach: vmap_simd needs elements that hold only floats, or only doubles
#include <pleach/batch/vmap_simd.hpp>

int main() {
  pleach::vmap_simd([](const auto& x) { return x; })(std::vector<int>());
}
