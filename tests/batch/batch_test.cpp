// Size, take, slice and concat, on every kind of batch.
#include <pleach/batch.hpp>

#include "support/trees.hpp"

namespace trees {

TEST_CASE("matrices and expressions are batches", "[batch]") {
  const Eigen::MatrixXd x = pts(5, 3, 1);
  const std::vector rows{4, 0, 4};
  const Eigen::MatrixXd expected = x(rows, Eigen::seqN(0, 3));
  CHECK(pl::batch_size(x) == 5);
  CHECK(pl::take(x, {4, 0, 4}) == expected);
  CHECK(pl::take(x, rows) == expected);
  CHECK(pl::take(x, Eigen::Vector3i(4, 0, 4)) == expected);
  CHECK(pl::take(x, Eigen::seq(4, 0, -4)) == expected.topRows(2));
  CHECK(pl::take(2 * x, rows) == 2 * expected);
  CHECK(pl::take(x.col(1), rows) == expected.col(1));
  CHECK(pl::take(x.transpose(), {2}) == x.col(2).transpose());
  CHECK(pl::take(x, {}).cols() == 3);
  CHECK(pl::concat(pl::slice(x, 0, 2), x.row(2), x.bottomRows(2)) == x);
  CHECK(pl::concat(Eigen::MatrixXd(), x) == x);
  CHECK(pl::concat(std::vector{pl::slice(x, 0, 4), pl::slice(x, 4, 1)}) == x);
  CHECK(pl::concat(std::vector<Eigen::MatrixXd>{}).size() == 0);

  CHECK_THROWS_WITH(pl::take(x, {5}), says("row 5") && says("batch of 5"));
  CHECK_THROWS_WITH(pl::take(x, {-1}), says("row -1"));
  CHECK_THROWS_WITH(pl::take(x, Eigen::MatrixXi(2, 3)), says("not a 2 x 3 matrix"));
  CHECK_THROWS_WITH(pl::slice(x, 3, 3), says("3 rows from row 3"));
  CHECK_THROWS_WITH(pl::concat(x, x.leftCols(2)), says("5 x 3 against 5 x 2"));
  CHECK_THROWS_WITH(pl::concat(x.col(0), x), says("5 x 3"));
}

TEST_CASE("a take that is large enough for threads copies every row", "[batch]") {
  const Eigen::MatrixXd x = pts(2, 650, 1);
  const Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> by_rows = x;
  std::vector<int> rows(650, 0);
  rows[63] = rows[64] = rows.back() = 1;
  const Eigen::MatrixXd expected = x(rows, Eigen::seqN(0, 650));
  CHECK((pl::take(x, rows) == expected));
  CHECK((pl::take(by_rows, rows) == expected));
}

TEST_CASE("sequences and tuples are batches", "[batch]") {
  const std::array<std::string, 3> names{"a", "b", "c"};
  CHECK(pl::concat(pl::take(names, {2}), names) == Paths{"c", "a", "b", "c"});

  const std::pair both{names, Eigen::Vector3d(1, 2, 3)};
  const auto [some_names, some_values] = pl::concat(pl::slice(both, 2, 1), both);
  CHECK(some_names == Paths{"c", "a", "b", "c"});
  CHECK(some_values == Eigen::Vector4d(3, 1, 2, 3));
  CHECK_THROWS_WITH(pl::batch_size(std::tuple{names, Eigen::Vector2d(1, 2)}),
                    says("of 3 and of 2"));
}

}  // namespace trees
