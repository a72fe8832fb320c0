// vmap_simd against vmap, on every instruction set.
#include <pleach/batch.hpp>
#include <pleach/data/dataset.hpp>
#include <pleach/scalar.hpp>

#include "support/simd.hpp"
#include "support/trees.hpp"

namespace trees {
namespace {

template <class S>
struct Ball {
  Eigen::Vector3<S> center;
  S radius;
};

template <class S>
struct Ray {
  Eigen::Vector3<S> origin;
  Eigen::Vector3<S> direction;
};

template <class S>
S trace(const Ball<S>& ball, const Ray<S>& ray) {
  const Eigen::Vector3<S> offset = ball.center - ray.origin;
  const S along = offset.dot(ray.direction);
  const S discriminant = (along * along) - offset.squaredNorm() + (ball.radius * ball.radius);
  return pl::select(discriminant > 0, along - pl::sqrt(pl::max(discriminant, 0)), -1);
}

template <class S>
std::vector<Ball<S>> balls(pl::Index count) {
  const pl::Matrix<S> numbers = pts<S>(count, 4, 1);
  std::vector<Ball<S>> all;
  for (const auto row : numbers.rowwise()) all.push_back({row.head(3), row[3]});
  return all;
}

}  // namespace

TEST_CASE("vmap_simd equals vmap at every size", "[vmap]") {
  const pl::Index count = GENERATE(0, 1, 15, 16, 17, 47, 100003);
  const auto list = balls<float>(count);
  const auto stacked = pl::stack(list);
  const Ray<float> ray{{0, 0, -5}, {0, 0, 1}};
  const auto f = [](const auto& ball, const auto& along) { return trace(ball, along); };
  const Eigen::VectorXf expected = pl::vmap(f)(list, pl::broadcast(ray));
  on_every_simd([&] {
    const Eigen::VectorXf hits = pl::vmap_simd(f)(stacked, pl::broadcast(ray));
    // Fused multiply-adds round differently, which the root magnifies near a graze.
    CHECK(relative_error(hits, expected) < 1e-4);
    CHECK(pl::vmap_simd(f, {.threads = false})(stacked, pl::broadcast(ray)) == hits);
    CHECK(relative_error(pl::vmap_simd(f)(list, pl::broadcast(ray)), expected) < 1e-4);
  });
}

TEST_CASE("vmap_simd takes matrices and gives vectors, truths and trees", "[vmap]") {
  const Eigen::MatrixXd x = pts(21, 3, 1);
  const Eigen::Matrix<double, Eigen::Dynamic, 3, Eigen::RowMajor> by_rows = x;
  const Eigen::VectorXd y = pts(21, 1, 2);
  const auto times = [](const auto& row, const auto& a) { return row * a; };
  on_every_simd([&] {
    const Eigen::MatrixXd scaled = pl::vmap_simd(times)(pl::Dataset{x, y});
    CHECK(scaled == y.asDiagonal() * x);

    const auto above =
        pl::vmap_simd([](const auto& a, double limit) { return a > limit; })(y, pl::broadcast(0.5));
    CHECK(above == (y.array() > 0.5).matrix());

    const pl::Stacked<Ball<double>> made =
        pl::vmap_simd([]<class S>(const Eigen::Vector3<S>& at, const S& a) {
          return Ball<S>{at, pl::abs(a)};
        })(by_rows, y);
    CHECK(made.field(&Ball<double>::center) == x);
    CHECK(made.field(&Ball<double>::radius) == y.cwiseAbs());
  });
  CHECK_THROWS_WITH(pl::vmap_simd(times)(x, Eigen::VectorXd(y.head(2))),
                    says("21 elements") && says("has 2"));
}

}  // namespace trees
