// Stacked: its laws, its fields and its errors.
#include <pleach/batch.hpp>

#include "support/trees.hpp"

#include <fmt/ranges.h>

namespace trees {

TEST_CASE("a field is a leaf's matrix", "[batch]") {
  pl::Stacked<Sphere> stacked = pl::stack(std::vector<Sphere>{{{1, 2, 3}, 4}, {{5, 6, 7}, 8}});
  CHECK(stacked.field(&Sphere::center) == Eigen::MatrixXd{{1, 2, 3}, {5, 6, 7}});
  stacked.field(&Sphere::radius) *= 10;
  CHECK(stacked[1].radius == 80);
  stacked.set(0, {{0, 0, 0}, 1});
  CHECK(fmt::format("{}", stacked) == "{center: [[0, 0, 0], [5, 6, 7]], radius: [1, 80]}");
  CHECK_THROWS_WITH(stacked[2], says("row 2") && says("batch of 2"));
  stacked.field(&Sphere::radius).setZero(1);
  CHECK_THROWS_WITH(stacked[0], says("\"radius\" is 1 x 1, but must be 2 x 1"));

  const auto pairs = pl::stack(std::vector<std::pair<Sphere, double>>{{{{1, 2, 3}, 4}, 5}});
  CHECK(pairs.field<0>().field(&Sphere::radius)[0] == 4);
  CHECK(pairs.field<1>()[0] == 5);
  CHECK(pl::stack(std::vector{Eigen::Matrix2d{{1, 2}, {3, 4}}}).matrix() ==
        Eigen::RowVector4d(1, 3, 2, 4));
}

TEST_CASE("static members are kept for each element", "[batch]") {
  auto networks = samples<Network<double>>(3);
  networks[1].name = "second";
  networks[2].layers[0].activation = Activation::relu;
  networks[2].key = pl::Key{5};
  const auto stacked = pl::stack(networks);
  CHECK(stacked.field(&Network<double>::name) == Paths{"net", "second", "net"});
  CHECK(identical(pl::unstack(stacked.take({2, 1})), pl::take(networks, {2, 1})));
  CHECK(pl::approx_equal(pl::tree_cast<float>(stacked)[2], networks[2]));

  const auto adder = [](double offset) { return [offset](double x) { return x + offset; }; };
  const auto closures =
      pl::stack(std::vector{std::pair{1.0, adder(10)}, std::pair{2.0, adder(20)}});
  CHECK(pl::concat(closures, closures)[3].second(1) == 21);
}

TEST_CASE("ragged elements are named", "[batch]") {
  auto networks = samples<Network<double>>(10);
  auto stacked = pl::stack(networks);
  networks[7].layers[1].weight.setZero(2, 1);
  CHECK_THROWS_WITH(pl::stack(networks), says("element 7") && says("\"layers.1.weight\"") &&
                                             says("2 x 1 against shape 1 x 2"));
  CHECK_THROWS_WITH(pl::concat(stacked, pl::stack(pl::slice(networks, 7, 1))),
                    says("\"layers.1.weight\": shape 1 x 2 against shape 2 x 1"));
  CHECK_THROWS_AS(stacked.set(0, networks[7]), pl::Error);
  CHECK(identical(stacked[0], networks[0]));
  networks[3].layers[0].bias.reset();
  CHECK_THROWS_WITH(pl::stack(networks), says("element 3") && says("\"layers.0.bias\": nullopt"));
}

}  // namespace trees
