// Dataset: sizes, joining, taking, printing and errors.
#include <pleach/data/dataset.hpp>

#include "support/trees.hpp"

#include <fmt/ranges.h>

#include <sstream>

namespace trees {

TEST_CASE("a Dataset knows its sizes", "[dataset]") {
  const Eigen::MatrixXd X = pts(5, 3, 1);
  const Eigen::VectorXi y = Eigen::VectorXi::LinSpaced(5, 0, 4);
  const pl::Dataset both{X, y};
  CHECK(std::tuple(both.n(), both.in_dim(), both.out_dim()) == std::tuple(5, 3, 1));
  CHECK((both.is_supervised() && !both.is_unsupervised()));

  const pl::Dataset inputs{X};
  CHECK(std::tuple(inputs.n(), inputs.in_dim(), inputs.out_dim()) == std::tuple(5, 3, 0));
  CHECK((!inputs.is_supervised() && inputs.is_unsupervised()));

  const pl::Dataset outputs{pl::none, y};
  CHECK(std::tuple(outputs.n(), outputs.in_dim(), outputs.out_dim()) == std::tuple(5, 0, 1));
  CHECK(outputs.is_unsupervised());
  CHECK((outputs + outputs).take({6}).y()[0] == 1);

  CHECK_THROWS_WITH(pl::Dataset(X, y.head(4)), says("X is 5 x 3 and y is 4 x 1"));
}

TEST_CASE("a Dataset owns plain matrices", "[dataset]") {
  const Eigen::MatrixXd X = pts(3, 2, 1);
  const pl::Dataset data{2 * X.topRows(3), Eigen::Vector3f(1, 2, 3)};
  STATIC_REQUIRE(
      std::is_same_v<decltype(data), const pl::Dataset<Eigen::MatrixXd, Eigen::VectorXf>>);
  STATIC_REQUIRE(
      std::is_same_v<decltype(pl::Dataset{data}), pl::Dataset<Eigen::MatrixXd, Eigen::VectorXf>>);
  STATIC_REQUIRE(std::is_same_v<decltype((data + data).X()), Eigen::MatrixXd>);
  CHECK(data.X() == 2 * X);

  const auto& [inputs, outputs] = data;
  CHECK((&inputs == &data.X() && &outputs == &data.y()));
  auto [first_row, first_label] = data.slice(0, 1);
  CHECK((first_row == 2 * X.row(0) && first_label[0] == 1));
}

TEST_CASE("datasets join and split by rows", "[dataset]") {
  const Eigen::MatrixXd X = pts(6, 3, 1);
  const pl::Dataset data{X, X.col(0)};
  CHECK(identical(data.slice(0, 2) + data.slice(2, 4), data));
  CHECK(data.take({5, 1}).y() == Eigen::Vector2d(X(5, 0), X(1, 0)));

  std::remove_const_t<decltype(data)> grown;
  std::vector<decltype(grown)> rows;
  for (pl::Index i = 0; i < 6; ++i) grown += rows.emplace_back(data.slice(i, 1));
  CHECK(identical(grown, data));
  CHECK(identical(pl::concat(rows), data));
  grown += grown;
  CHECK(identical(grown.slice(6, 6), data));

  const Eigen::MatrixXd turned = X.transpose();
  CHECK(identical(data + pl::Dataset{turned.transpose(), X.leftCols(1)}, grown));

  CHECK_THROWS_WITH((grown += pl::Dataset{X.leftCols(2), X.col(0)}),
                    says("12 x 3 against 6 x 2") && says("X"));
  CHECK(grown.n() == 12);
  CHECK_THROWS_WITH(data.take({6}), says("row 6"));
}

TEST_CASE("a Dataset holds stacked trees and lists", "[dataset]") {
  const auto spheres = samples<Sphere>(3);
  const pl::Dataset data{pl::stack(spheres), Paths{"a", "b", "c"}};
  CHECK(data.in_dim() == 4);
  CHECK(pl::Dataset{spheres}.in_dim() == 4);
  const auto some = (data + data).take({5, 0});
  CHECK(identical(some.X()[0], spheres[2]));
  CHECK(some.y() == Paths{"c", "a"});
  CHECK(pl::leaf_paths(data) == Paths{"X.center", "X.radius"});
}

TEST_CASE("a Dataset is a tree, rebuilt without its row check", "[dataset]") {
  const pl::Dataset data{Eigen::MatrixXd{{1, 2}, {3, 4}}, Eigen::Vector2d(5, 6)};
  const auto [leaves, structure] = pl::flatten(data);
  CHECK(identical(pl::unflatten(structure, leaves), data));
  const auto uneven = pl::unflatten(structure, {data.X(), Eigen::VectorXd::Zero(1)});
  CHECK(uneven.y().size() == 1);
  CHECK_THROWS_WITH(uneven.take({1}), says("rows disagree"));

  std::ostringstream out;
  out << data;
  CHECK(out.str() == "Dataset(n = 2, in_dim = 2, out_dim = 1) {X: [[1, 2], [3, 4]], y: [5, 6]}");
  CHECK_THAT(fmt::format("{:.1f}", pl::Dataset{data.y()}), says("{X: [5.0, 6.0], y: none}"));
}

}  // namespace trees
