#include <pleach/pleach.hpp>

struct Sphere {
  Eigen::Vector3d center;
  double radius;
};

int main() {
  const Sphere sphere{{1, 2, 3}, 4};
  return pleach::ravel(sphere).sum() == 10 ? 0 : 1;
}
