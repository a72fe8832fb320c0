// Derivatives against finite differences and closed forms, alone and with vmap.
#include <pleach/batch.hpp>
#include <pleach/grad.hpp>

#include "support/simd.hpp"
#include "support/trees.hpp"

#include <functional>
#include <limits>

namespace trees {
namespace {

template <class S>
class Slope {
 public:
  Slope(S gradient, S intercept) : gradient_(gradient), intercept_(intercept) {}
  [[nodiscard]] S y(double x) const { return (gradient_ * x) + intercept_; }

 private:
  S gradient_;
  S intercept_;

 public:
  using TreeFields = pl::Fields<&Slope::gradient_, &Slope::intercept_>;
};

template <class F>
struct Term {
  double value;
  F f;
};

}  // namespace

TEST_CASE("gradients of numbers, vectors and classes", "[grad]") {
  const auto cube = [](auto x) { return x * x * x; };
  CHECK(pl::grad(cube)(2.0F) == 12.0F);
  CHECK(pl::grad(pl::grad(cube))(2.0) == 12);
  CHECK(pl::grad([](auto /*x*/) { return 3; })(2.0) == 0);

  int calls = 0;
  const auto energy = [&](const auto& x, const Eigen::VectorXd& w) {
    return ++calls, x.cwiseProduct(x).dot(w);
  };
  const Eigen::VectorXd x = pts(17, 1, 1);
  const Eigen::VectorXd w = pts(17, 1, 2);
  CHECK(pl::grad(energy)(x + x, w) == 4 * x.cwiseProduct(w));
  CHECK(calls == 3);
  CHECK(pl::grad<5>(energy)(x, w) == 2 * x.cwiseProduct(w));
  CHECK(calls == 7);
  CHECK(pl::grad(energy)(Eigen::VectorXd(), Eigen::VectorXd()).size() == 0);

  const Slope<double> by_line =
      pl::grad([](const auto& line) { return line.y(3); })(Slope(2.0, 1.0));
  CHECK(pl::ravel(by_line) == Eigen::Vector2d(3, 1));
}

TEST_CASE("matrices of duals multiply matrices of data", "[grad]") {
  const Eigen::MatrixXd x = pts(30, 20, 1);
  const Eigen::MatrixXd w = pts(20, 2, 2);
  const auto energy = [&](const auto& weights) {
    return (x * weights).squaredNorm() + (weights.transpose() * x.transpose()).sum() +
           (weights * x.col(0).head(2)).sum();
  };
  const Eigen::MatrixXd expected = (2 * x.transpose() * x * w) +
                                   x.colwise().sum().transpose().replicate(1, 2) +
                                   x.col(0).head(2).transpose().replicate(20, 1);
  CHECK(relative_error(pl::grad(energy)(w), expected) < 1e-12);

  const Eigen::Matrix2d a{{1, 2}, {3, 4}};
  const auto form = [&](const auto& v) { return v.transpose() * a * v; };
  CHECK(pl::grad(form)(Eigen::Vector2d(1, 1)) == Eigen::Vector2d(7, 13));
}

TEST_CASE("the less common functions have their derivatives", "[grad]") {
  const auto all = []<class S>(const S& x) {
    return std::array<S, 15>{
        pl::tan(x),  pl::asin(x),     pl::acos(x),      pl::atan(x),      pl::sinh(x),
        pl::cosh(x), pl::expm1(x),    pl::log2(x),      pl::log10(x),     pl::cbrt(x),
        pl::erf(x),  pl::hypot(x, 2), pl::hypot(-x, x), pl::atan2(x, -1), pl::atan2(1 - x, x)};
  };
  const double x = GENERATE(0.1, 0.4, 0.8);
  const auto [values, slopes] = pl::jvp(all, x, 1.0);
  const auto packs = all(pl::Pack<double>(x));
  for (std::size_t i = 0; i < values.size(); ++i) {
    CAPTURE(i);
    CHECK(values[i] == Approx(all(x)[i]).epsilon(1e-14));
    CHECK(packs[i][1] == Approx(all(x)[i]).epsilon(1e-14));
    CHECK(slopes[i] == Approx((all(x + 1e-6)[i] - all(x - 1e-6)[i]) / 2e-6).epsilon(1e-7));
  }
  CHECK(pl::grad(pl::grad([](auto v) { return pl::cosh(v * v); }))(0.0) == 0);
  CHECK(pl::grad(pl::grad([](auto v) { return pl::sinh(v * v); }))(0.0) == 2);
  CHECK(pl::grad([](auto v) { return pl::hypot(v, v) + pl::atan2(v, v); })(0.0) == 0);
}

#ifndef __FAST_MATH__
TEMPLATE_TEST_CASE("a branch not taken leaves no NaN", "[grad]", float, double) {
  const auto f = [](auto b) {
    return pl::select(false, b * std::numeric_limits<TestType>::quiet_NaN(), 1);
  };
  CHECK(pl::value_and_grad(f)(TestType{2}) == std::pair<TestType, TestType>{1, 0});
}
#endif

TEST_CASE("jacobian and jvp of a function with many outputs", "[grad]") {
  const Eigen::MatrixXd a = pts(3, 10, 1);
  const Eigen::VectorXd x = pts(10, 1, 2);
  const auto linear = [&](const auto& v) { return std::pair{(a * v).eval(), 5.0}; };
  const Eigen::MatrixXd jacobian = pl::jacobian(linear)(x);
  CHECK(jacobian == pl::concat(a, Eigen::RowVectorXd::Zero(10)));
  const auto [value, tangent] = pl::jvp(linear, x, 2 * x);
  CHECK(value == std::pair<Eigen::VectorXd, double>{a * x, 5});
  CHECK(tangent == std::pair<Eigen::VectorXd, double>{2 * a * x, 0});
  CHECK_THROWS_WITH(pl::jvp(linear, x, x.head(2)), says("10 x 1 against shape 2 x 1"));

  const auto quartic = [](const auto& v) { return v[0] * v[0] * v[1] * v[1]; };
  CHECK(pl::jacobian(pl::grad(quartic))(Eigen::Vector2d(1, 2)) == Eigen::Matrix2d{{8, 8}, {8, 2}});
}

TEST_CASE("nested derivatives are kept apart", "[grad]") {
  const auto product = [](auto y, auto x) { return x * y; };
  CHECK(pl::grad([&](auto x) { return x * pl::grad(product)(1.0, x); })(3.0) == 6);
  const auto captured = [](auto x) { return x * pl::grad([&](auto y) { return x + y; })(1.0); };
  CHECK_THROWS_WITH(pl::grad(captured)(3.0), says("further argument"));
  CHECK(pl::grad(product)(1.0, 3.0) == 3);
}

TEST_CASE("frozen parameters get no gradient", "[grad]") {
  const auto parts =
      pl::partition(Slope(2.0, 1.0), [](const std::string& path) { return path == "gradient"; });
  const auto loss = [&](const auto& free) {
    return pl::pow(pl::combine(free, parts.second).y(3), 2);
  };
  CHECK(text(pl::grad(loss)(parts.first)) == "{gradient: 42}");
}

TEST_CASE("grad and vmap compose both ways", "[grad]") {
  const Eigen::VectorXd values = pts(5000, 1, 1);
  const auto term = [](const auto& object, const auto& p) { return object.value * object.f(p); };

  SECTION("objects with one generic function") {
    const auto wave = [](double rate, const auto& p) { return pl::sin(rate * p); };
    const auto objects = pl::vmap([&](double value) {
      return Term<pl::Partial<decltype(wave), double>>{
          value, pl::Partial<decltype(wave), double>(wave, value)};
    })(values);
    const Eigen::VectorXd slopes = values.array().square() * (0.7 * values.array()).cos();
    const auto all = [&](const auto& p) { return pl::vmap(term)(objects, pl::broadcast(p)); };
    CHECK(pl::grad([&](const auto& p) { return all(p).sum(); })(0.7) == Approx(slopes.sum()));
    CHECK(relative_error(pl::jacobian(all)(0.7), slopes) < 1e-12);
    const auto flipped = [&](const auto& p, const auto& object) { return term(object, p); };
    CHECK(relative_error(pl::vmap(pl::grad(flipped))(pl::broadcast(0.7), objects), slopes) < 1e-12);
  }
  SECTION("objects with different functions") {
    using D = pl::Dual<double>;
    const std::array<std::function<D(D)>, 2> functions{[](D p) { return p * p; },
                                                       [](D p) { return 3 * p; }};
    std::vector<Term<std::function<D(D)>>> objects;
    double expected = 0;
    for (const double value : values) {
      objects.push_back({value, functions[value > 0 ? 0 : 1]});
      expected += value * (value > 0 ? 4 : 3);
    }
    const auto stacked = pl::stack(objects);
    CHECK(pl::grad([&](D p) { return pl::vmap(term)(stacked, pl::broadcast(p)).sum(); })(2.0) ==
          Approx(expected));
  }
  SECTION("a pack at a time") {
    const auto f = [](const auto& p, const auto& x) { return x * p * p; };
    on_every_simd([&] {
      CHECK(pl::vmap_simd(pl::grad(f))(pl::broadcast(3.0), values) == 6 * values);
      CHECK(pl::grad([&](const auto& p) {
              return pl::vmap_simd(f)(pl::broadcast(p), values).sum();
            })(3.0) == Approx(6 * values.sum()));
    });
  }
}

}  // namespace trees
