// The entropic map of a plan at new points, and its reverse.
#include "ot/support.hpp"

#include <vector>

TEMPLATE_TEST_CASE("the entropic map extends the plan's means", "[ot]", float, double) {
  using S = TestType;
  const pl::Matrix<S> x = pts<S>(30, 2, 1).array() + 100;
  const pl::Matrix<S> y = pts<S>(70, 2, 2).array() + 101;
  const auto check = [&](const auto& cost, const pl::SinkhornOptions& options) {
    const auto plan =
        pl::sinkhorn(x, pl::weighted(y, random_weights(pl::Key{0}, 70)), cost, options);
    CHECK((plan.transport(x) - plan.barycentric_map()).cwiseAbs().maxCoeff() < 1e-3);
    const Eigen::MatrixXd P = wide(plan.dense());
    const Eigen::MatrixXd back = wide(plan.transport_back(y));
    for (pl::Index j = 0; j < 70; ++j) {
      if (P.col(j).sum() == 0) continue;
      CHECK((back.row(j) - (P.col(j).transpose().lazyProduct(wide(x)) / P.col(j).sum())).norm() <
            1e-3);
    }
  };
  check(pl::SqEuclidean{}, {});
  check(pl::SqEuclidean{}, {.scale_cost = pl::CostScale::max, .rho = 0.5});
  check([](const auto& a,
           const auto& b) { return pl::abs(a[0] - b[1]) + (a[1] - b[0]) * (a[1] - b[0]); },
        {});
}

TEMPLATE_TEST_CASE("the entropic map sends a distant point to the extreme target", "[ot]", float,
                   double) {
  const auto y = line<TestType>({-1, 0, 3});
  const Eigen::MatrixXd distant = line<double>({1e6, -1e20, 1e300});
  const auto expected = line<TestType>({3, -1, 3});
  CHECK(pl::sinkhorn(y, y).transport(distant) == expected);
  CHECK(pl::sinkhorn(y, y).transport_back(distant) == expected);
  const auto by_distance = pl::sinkhorn(y, y, pl::Euclidean{});
  CHECK(by_distance.transport(distant).isApprox(by_distance.transport(line<double>({9, -9, 9})),
                                                TestType(1e-4)));
}

TEST_CASE("the entropic map keeps to labels, and refuses what it cannot map", "[ot]") {
  const Eigen::MatrixXd x = line<double>({0, 10});
  const auto plan =
      pl::sinkhorn(pl::labelled(x, std::vector{1, 2}), pl::labelled(x, std::vector{2, 1}));
  CHECK(plan.transport(pl::labelled(x, std::vector{1, 1})) == line<double>({10, 10}));
  CHECK_THROWS_WITH(plan.transport(x), says("pass labelled(points, labels)"));
  CHECK_THROWS_WITH(plan.transport(pl::labelled(x, std::vector{1, 7})),
                    says("row 1 has no partner"));
  CHECK_THROWS_WITH(plan.transport(pts(2, 3, 1)), says("3 columns"));
  CHECK_THROWS_WITH(plan.transport(line<double>({0, infinite})), says("row 1"));
  CHECK_THROWS_WITH(pl::sinkhorn(pl::cost_matrix(swap_cost<double>())).transport(x),
                    says("cost matrix"));
  CHECK(pl::sinkhorn(x, x).transport(Eigen::MatrixXd(0, 1)).rows() == 0);
}
