// A ray tracer in two vmaps: one ray against a list of spheres, and one function over the pixels.
//
//   ray_tracer [FILE]   writes a PPM image, spheres.ppm by default
#include <pleach/pleach.hpp>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <numbers>
#include <optional>
#include <vector>

namespace pl = pleach;
using Eigen::Vector3d;

namespace {

struct Sphere {
  Vector3d center;
  double radius;
  Vector3d colour;
  double mirror;  // The share of light that it reflects.
};

struct Ray {
  Vector3d origin;
  Vector3d direction;  // Of length 1.
};

using Scene = std::vector<Sphere>;

constexpr int width = 800;
constexpr int height = 450;
constexpr double missed = 1e30;

/// How far along the ray it enters the sphere. It knows nothing of batches.
double trace(const Sphere& sphere, const Ray& ray) {
  const Vector3d offset = sphere.center - ray.origin;
  const double along = offset.dot(ray.direction);
  const double square = (along * along) - offset.squaredNorm() + (sphere.radius * sphere.radius);
  if (square <= 0) return missed;
  const double distance = along - std::sqrt(square);
  return distance > 1e-6 ? distance : missed;
}

struct Hit {
  const Sphere* sphere;
  Vector3d point;
};

std::optional<Hit> first_hit(const Scene& scene, const Ray& ray) {
  const Eigen::VectorXd distances = pl::vmap(trace)(scene, pl::broadcast(ray));
  std::size_t nearest = 0;
  const double distance = distances.minCoeff(&nearest);
  if (distance == missed) return std::nullopt;
  return Hit{&scene[nearest], ray.origin + (distance * ray.direction)};
}

/// The light that comes back along a ray: sky, sun, shadows and reflections.
Vector3d light(const Scene& scene, const Ray& ray, int bounces) {
  const std::optional<Hit> hit = first_hit(scene, ray);
  if (!hit) {
    const double up = std::sqrt(std::clamp(ray.direction.y() + 0.08, 0.0, 1.0));
    return ((1 - up) * Vector3d(0.95, 0.9, 0.85)) + (up * Vector3d(0.15, 0.35, 0.85));
  }
  const Sphere& sphere = *hit->sphere;
  const Vector3d normal = (hit->point - sphere.center) / sphere.radius;
  const Vector3d sun = Vector3d(-1, 1.2, -0.7).normalized();
  const double lit = first_hit(scene, {hit->point, sun}) ? 0 : std::max(0.0, normal.dot(sun));
  Vector3d own = (0.2 + (0.8 * lit)) * sphere.colour;
  if (bounces == 0 || sphere.mirror == 0) return own;
  const Vector3d reflected = ray.direction - (2 * ray.direction.dot(normal) * normal);
  return ((1 - sphere.mirror) * own) +
         (sphere.mirror * light(scene, {hit->point, reflected}, bounces - 1));
}

Vector3d pixel_colour(int pixel, const Scene& scene) {
  const int row = pixel / width;
  const int column = pixel % width;
  const Vector3d through(column - (width / 2.0), (height / 14.0) - row, width);
  return light(scene, {{0, 3, -9}, through.normalized()}, 3);
}

/// A mirror ball in a ring of coloured ones, on a planet.
Scene make_scene() {
  Scene scene{{{0, -1000, 0}, 1000, {0.6, 0.6, 0.55}, 0}, {{0, 1.3, 0}, 1.3, {0.9, 0.9, 0.9}, 0.8}};
  constexpr double turn = 2 * std::numbers::pi;
  for (int i = 0; i < 12; ++i) {
    const double angle = turn * (i + 0.5) / 12;
    const Vector3d hue = (Eigen::Array3d(0, turn / 3, 2 * turn / 3) + angle).cos();
    scene.push_back({{2.7 * std::sin(angle), 0.45, 2.7 * std::cos(angle)},
                     0.45,
                     (0.5 + (0.5 * hue.array())).square(),
                     0.12});
  }
  return scene;
}

}  // namespace

int main(int argc, char** argv) {
  const char* const path = argc > 1 ? argv[1] : "spheres.ppm";
  const auto pixels = Eigen::VectorXi::LinSpaced(width * height, 0, (width * height) - 1);
  const Eigen::MatrixXd colours = pl::vmap(pixel_colour)(pixels, pl::broadcast(make_scene()));

  std::ofstream file(path, std::ios::binary);
  file << fmt::format("P6\n{} {}\n255\n", width, height);
  for (const auto pixel : colours.rowwise()) {
    for (const double channel : pixel) {
      file.put(static_cast<char>(std::lround(255 * std::pow(std::min(channel, 1.0), 1 / 2.2))));
    }
  }
  if (!file.flush()) {
    fmt::print(stderr, "ray_tracer: cannot write {}\n", path);
    return 1;
  }
  fmt::print("wrote {}\n", path);
}
