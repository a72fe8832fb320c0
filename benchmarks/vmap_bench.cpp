// tree_map and vmap against loops written by hand. peers/vmap.py times the ray tracer in JAX too.
#include <pleach/batch.hpp>
#include <pleach/core.hpp>
#include <pleach/scalar.hpp>
#include <pleach/tree.hpp>

#include "support.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <limits>
#include <utility>
#include <vector>

namespace pl = pleach;
using pl::Index;

namespace {
std::atomic<long> allocations = 0;
}

// Eigen and operator new both end in malloc, which glibc lets a program replace.
#ifdef __GLIBC__
extern "C" void* __libc_malloc(std::size_t);
extern "C" void* malloc(std::size_t size) {
  allocations.store(allocations.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  return __libc_malloc(size);
}
#endif

namespace {

template <class S>
struct Sphere {
  Eigen::Vector3<S> center;
  S radius;
};

template <class S>
struct Ray {
  Eigen::Vector3<S> origin;
  Eigen::Vector3<S> direction;
};

struct Layer {
  Eigen::MatrixXf weight;
  Eigen::VectorXf bias;
};

/// How far along the ray it enters the sphere, or -1.
template <class S>
inline S trace(const Sphere<S>& sphere, const Ray<S>& ray) {
  const Eigen::Vector3<S> offset = sphere.center - ray.origin;
  const S along = offset.dot(ray.direction);
  const S discriminant = (along * along) - offset.squaredNorm() + (sphere.radius * sphere.radius);
  return pl::select(discriminant > 0, along - pl::sqrt(pl::max(discriminant, 0)), -1);
}

const auto any_trace = [](const auto& sphere, const auto& ray) { return trace(sphere, ray); };
const auto plus = [](const auto& a, const auto& b) { return a + b; };
constexpr pl::VmapOptions one_thread{.threads = false};

struct Scene {
  std::vector<Sphere<float>> list;
  pl::Stacked<Sphere<float>> stacked;
  Ray<float> ray{{0, 0, -50}, {0, 0, 1}};

  explicit Scene(const benchmark::State& state) {
    const Eigen::MatrixXf centers = 5 * pl::normal<float>(pl::Key{0}, state.range(0), 3);
    const Eigen::VectorXf radii = pl::uniform<float>(pl::Key{1}, state.range(0));
    for (Index i = 0; i < radii.size(); ++i) list.push_back({centers.row(i), radii[i]});
    stacked = pl::stack(list);
    benchmark::DoNotOptimize(ray);
  }

  /// The loop that vmap replaces.
  template <class SphereAt>
  [[nodiscard]] Eigen::VectorXf trace_all(const SphereAt& sphere_at) const {
    Eigen::VectorXf hits(stacked.size());
    for (Index i = 0; i < hits.size(); ++i) hits[i] = trace(sphere_at(i), ray);
    return hits;
  }

  [[nodiscard]] Eigen::VectorXf trace_list() const {
    return trace_all([&](Index i) -> auto& { return list[static_cast<std::size_t>(i)]; });
  }
};

/// Kept out of line, so that neither side is optimised together with the clock's loop.
template <class Work>
[[gnu::noinline]] double milliseconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  auto result = work();
  benchmark::DoNotOptimize(result);
  const auto end = std::chrono::steady_clock::now();
  return std::chrono::duration<double, std::milli>(end - start).count();
}

/// Times the two in turn, so that they see the same noise, once they are known to agree.
template <class Library, class Hand>
void race(benchmark::State& state, const Library& library, const Hand& hand) {
  const long before = allocations;
  const auto ours = library();
  const long between = allocations;
  const auto theirs = hand();
  state.counters["hand_allocations"] = static_cast<double>(allocations - between);
  state.counters["allocations"] = static_cast<double>(between - before);
  if (!pl::approx_equal(ours, theirs)) return state.SkipWithError("the results differ");
  double best = std::numeric_limits<double>::max();
  double best_hand = best;
  for ([[maybe_unused]] auto _ : state) {
    best = std::min(best, milliseconds(library));
    best_hand = std::min(best_hand, milliseconds(hand));
  }
  state.counters["best_ms"] = best;
  state.counters["hand_ms"] = best_hand;
}

void map_structs(benchmark::State& state) {
  const auto a = Scene(state).list;
  const auto b = Scene(state).list;
  const auto hand = [&] {
    std::vector<Sphere<float>> sum;
    sum.reserve(a.size());
    for (std::size_t i = 0; i < a.size(); ++i) {
      sum.push_back({a[i].center + b[i].center, a[i].radius + b[i].radius});
    }
    return sum;
  };
  race(state, [&] { return pl::tree_map(plus, a, b); }, hand);
}

void map_layers(benchmark::State& state) {
  const Index width = state.range(0);
  const Layer layer{pl::normal<float>(pl::Key{0}, width, width),
                    pl::normal<float>(pl::Key{1}, width)};
  const std::vector<Layer> a(16, layer);
  const std::vector<Layer> b(16, layer);
  const auto hand = [&] {
    std::vector<Layer> sum;
    sum.reserve(a.size());
    for (std::size_t i = 0; i < a.size(); ++i) {
      sum.push_back({a[i].weight + b[i].weight, a[i].bias + b[i].bias});
    }
    return sum;
  };
  race(state, [&] { return pl::tree_map(plus, a, b); }, hand);
}

void vmap_list(benchmark::State& state) {
  const Scene scene(state);
  race(
      state, [&] { return pl::vmap(any_trace, one_thread)(scene.list, pl::broadcast(scene.ray)); },
      [&] { return scene.trace_list(); });
}

void vmap_pointer(benchmark::State& state) {
  const Scene scene(state);
  race(
      state,
      [&] { return pl::vmap(trace<float>, one_thread)(scene.list, pl::broadcast(scene.ray)); },
      [&] { return scene.trace_list(); });
}

void vmap_threads(benchmark::State& state) {
  const Scene scene(state);
  race(
      state, [&] { return pl::vmap(trace<float>)(scene.list, pl::broadcast(scene.ray)); },
      [&] { return scene.trace_list(); });
}

void vmap_stacked(benchmark::State& state) {
  const Scene scene(state);
  const auto& centers = scene.stacked.field(&Sphere<float>::center);
  const auto& radii = scene.stacked.field(&Sphere<float>::radius);
  const auto sphere_at = [&](Index i) { return Sphere<float>{centers.row(i), radii[i]}; };
  race(
      state,
      [&] { return pl::vmap(any_trace, one_thread)(scene.stacked, pl::broadcast(scene.ray)); },
      [&] { return scene.trace_all(sphere_at); });
}

/// A struct for a result.
void vmap_to_stacked(benchmark::State& state) {
  const Scene scene(state);
  const auto moved = [](const Sphere<float>& sphere, const Ray<float>& ray) {
    return Sphere<float>{sphere.center - ray.origin, 2 * sphere.radius};
  };
  using Columns = std::pair<Eigen::MatrixX3f, Eigen::VectorXf>;
  const auto library = [&] {
    auto all = pl::vmap(moved, one_thread)(scene.list, pl::broadcast(scene.ray));
    auto [centers, radii] = pl::leaves(all);
    return Columns(std::move(centers), std::move(radii));
  };
  const auto hand = [&] {
    Columns all(Eigen::MatrixX3f(scene.list.size(), 3), Eigen::VectorXf(scene.list.size()));
    for (Index i = 0; i < all.second.size(); ++i) {
      const Sphere<float> sphere = moved(scene.list[static_cast<std::size_t>(i)], scene.ray);
      all.first.row(i) = sphere.center;
      all.second[i] = sphere.radius;
    }
    return all;
  };
  race(state, library, hand);
}

/// Rows whose width is known only at run time, in and out.
void vmap_rows(benchmark::State& state) {
  const Eigen::MatrixXf x = pl::normal<float>(pl::Key{0}, state.range(0), 8);
  const auto normalise = [](const Eigen::VectorXf& row) { return row / row.norm(); };
  const auto hand = [&] {
    Eigen::MatrixXf unit(x.rows(), x.cols());
    Eigen::VectorXf row;
    for (Index i = 0; i < x.rows(); ++i) {
      row = x.row(i);
      unit.row(i) = normalise(row);
    }
    return unit;
  };
  race(state, [&] { return pl::vmap(normalise, one_thread)(x); }, hand);
}

void simd_stacked(benchmark::State& state) {
  const Scene scene(state);
  Eigen::VectorXf hits;
  bench::time(state,
              [&] { hits = pl::vmap_simd(any_trace)(scene.stacked, pl::broadcast(scene.ray)); });
  bench::share("centers", scene.stacked.field(&Sphere<float>::center));
  bench::share("radii", scene.stacked.field(&Sphere<float>::radius));
  bench::share("hits", hits);
}

void simd_list(benchmark::State& state) {
  const Scene scene(state);
  Eigen::VectorXf hits;
  bench::time(state,
              [&] { hits = pl::vmap_simd(any_trace)(scene.list, pl::broadcast(scene.ray)); });
}

BENCHMARK(map_structs)->Arg(10'000)->Apply(bench::wall_time);
BENCHMARK(map_layers)->Arg(8)->Arg(256)->Apply(bench::wall_time);
BENCHMARK(vmap_list)->Arg(1'000)->Arg(1'000'000)->Apply(bench::wall_time);
BENCHMARK(vmap_pointer)->Arg(1'000'000)->Apply(bench::wall_time);
BENCHMARK(vmap_threads)->Arg(1'000'000)->Apply(bench::wall_time);
BENCHMARK(vmap_stacked)->Arg(1'000'000)->Apply(bench::wall_time);
BENCHMARK(vmap_to_stacked)->Arg(100'000)->Apply(bench::wall_time);
BENCHMARK(vmap_rows)->Arg(100'000)->Apply(bench::wall_time);
BENCHMARK(simd_stacked)->Arg(1'000'000)->Apply(bench::wall_time);
BENCHMARK(simd_list)->Arg(1'000'000)->Apply(bench::wall_time);

}  // namespace
