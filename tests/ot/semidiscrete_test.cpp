// The semidiscrete coupling, held against counts of fresh noise.
#include <pleach/data/dataset.hpp>
#include <pleach/tree.hpp>

#include "ot/support.hpp"

#include <vector>

namespace {

/// The unbiased estimate of chi-squared between the rows that were served and the weights w.
double served_chi_squared(const pl::Indices& rows, const Eigen::VectorXd& w) {
  Eigen::VectorXd counts = Eigen::VectorXd::Zero(w.size());
  for (const pl::Index j : rows) ++counts[j];
  const auto draws = static_cast<double>(rows.size());
  double pairs = 0;
  for (pl::Index j = 0; j < w.size(); ++j) {
    if (counts[j] > 0) pairs += counts[j] * (counts[j] - 1) * w.sum() / w[j];
  }
  return (pairs / (draws * (draws - 1))) - 1;
}

}  // namespace

TEST_CASE("a coupling serves each row by its weight, in any units", "[ot]") {
  Eigen::MatrixXd y = pts(40, 3, 1);
  Eigen::VectorXd w = Eigen::VectorXd::Ones(40);
  const int kind = GENERATE(0, 1, 2, 3, 4, 5);
  CAPTURE(kind);
  if (kind == 1) y = (y.array().round() * 1e-9) + 1e-3;
  if (kind == 2) y = (3 * pts(40, 1, 2)).array().exp().matrix().asDiagonal() * y;
  if (kind == 3) w = random_weights(pl::Key{1}, 40);
  if (kind == 4) y.topRows(20) = y.bottomRows(20) + (1e-7 * y.topRows(20));
  if (kind == 5) y.setConstant(1e30);
  const auto coupling = pl::semidiscrete(pl::Key{0}, pl::weighted(y, w));
  CHECK(coupling.converged());
  const double measured = served_chi_squared(coupling.assign(pl::normal(pl::Key{1}, 8000, 3)), w);
  CHECK(measured < 0.05);
  CHECK(coupling.chi_squared() == Approx(measured).margin(0.02));
}

TEST_CASE("a coupling is the arg-max of its potentials, and resumes from them", "[ot]") {
  const Eigen::MatrixXf y = pts<float>(70, 20, 1);
  const auto coupling = pl::semidiscrete(pl::Key{0}, y, {.threshold = 0.3});
  const Eigen::MatrixXf noise = pl::normal<float>(pl::Key{1}, 50, 20);
  const auto pairs = coupling.align(noise);
  const Eigen::MatrixXd centred = wide(y).rowwise() - wide(y).colwise().mean();
  for (pl::Index i = 0; i < 50; ++i) {
    pl::Index best = 0;
    (centred.lazyProduct(wide(noise).row(i).transpose()) + coupling.potentials()).maxCoeff(&best);
    CHECK(pairs.cols()[i] == best);
  }
  CHECK(pairs.source() == noise);
  CHECK(pairs.target() == pl::take(y, pairs.cols()));

  const auto fit = [&] { return pl::semidiscrete(pl::Key{0}, y, {.threshold = 0.3}).potentials(); };
  CHECK(on_threads(3, fit) == coupling.potentials());
  CHECK(pl::semidiscrete(pl::Key{2}, y, {.threshold = 0.5, .warm_start = fit()}).draws() == 0);
  CHECK_FALSE(pl::semidiscrete(pl::Key{0}, y, {.threshold = 0.02, .max_draws = 10}).converged());
  const auto rebuilt = pl::tree_map([](const auto& leaf) { return leaf; }, coupling);
  CHECK(rebuilt.assign(noise) == pairs.cols());
}

TEST_CASE("a coupling keeps to labels, and feeds a loop", "[ot]") {
  const pl::Dataset data{pts<float>(12, 2, 1),
                         Eigen::VectorXi{{5, 5, 5, 9, 9, 9, 9, 9, 9, 9, 9, 2}}};
  const auto coupling = pl::semidiscrete(pl::Key{0}, data, {.within_labels = true});
  CHECK(coupling.converged());
  const Eigen::MatrixXf noise = pts<float>(3, 2, 2);
  const std::vector wanted{9, 2, 5};
  CHECK(coupling.align(pl::labelled(noise, wanted)).target().y() == Eigen::Vector3i(9, 2, 5));

  auto batches = coupling.batches(pl::Key{3}, 4000);
  const auto first = *batches.begin();
  CHECK(first.cols() == coupling.sample(pl::Key{3}.fold_in(0), 4000).cols());
  CHECK(served_chi_squared(first.cols(), Eigen::VectorXd::Ones(12)) < 0.05);

  CHECK_THROWS_WITH(coupling.assign(noise), says("pass labelled(noise, labels)"));
  CHECK_THROWS_WITH(coupling.assign(pl::labelled(noise, std::vector{9, 7, 5})),
                    says("row 1 of the noise has the label 7"));
}

TEST_CASE("a coupling refuses bad input, and can be cancelled", "[ot]") {
  Eigen::MatrixXd y = pts(5, 2, 1);
  const pl::Key key;
  CHECK_THROWS_WITH(pl::semidiscrete(key, y).assign(pts(2, 3, 1)), says("has 3 columns"));
  CHECK_THROWS_WITH(pl::Semidiscrete<Eigen::MatrixXd>().assign(y), says("has no data"));
  CHECK_THROWS_WITH(pl::semidiscrete(key, Eigen::MatrixXd(0, 2)), says("has no rows"));
  CHECK_THROWS_WITH(pl::semidiscrete(key, pl::weighted(y, weights({1, 1, -1, 1, 1}))),
                    says("at row 2"));
  CHECK_THROWS_WITH(pl::semidiscrete(key, y, {.threshold = 0}), says("threshold"));
  CHECK_THROWS_WITH(pl::semidiscrete(key, y, {.warm_start = weights({1})}),
                    says("1 entries for 5"));
  CHECK_THROWS_AS(pl::semidiscrete(key, y, {.progress = [](const pl::Progress&) { return false; }}),
                  pl::Cancelled);
  y(3, 1) = infinite;
  CHECK_THROWS_WITH(pl::semidiscrete(key, y), says("row 3"));
}
