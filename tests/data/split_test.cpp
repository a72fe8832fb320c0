#include <pleach/data.hpp>

#include "support/testing.hpp"

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

namespace {

std::vector<int> row_numbers(pl::Index n) {
  std::vector<int> rows(static_cast<std::size_t>(n));
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

}  // namespace

TEST_CASE("a split takes counts, fractions and what remains, in order") {
  const std::vector<int> rows = row_numbers(10);
  const auto [a, b, c] = pl::split(rows, {0.2, pl::remaining, 3});
  CHECK(a == std::vector{0, 1});
  CHECK(b == std::vector{2, 3, 4, 5, 6});
  CHECK(c == std::vector{7, 8, 9});
  CHECK(pl::split(rows, {pl::Index{10}, 0})[1].empty());
  CHECK(pl::split(rows, {0.7F, 0.3F})[0].size() == 7);
  CHECK(pl::split(std::vector<int>{}, {0.5, 0.5})[0].empty());
}

TEST_CASE("twenty fractions of 0.05 over 100 rows are twenty disjoint sets of 5") {
  const auto parts = pl::split(row_numbers(100), std::vector(20, 0.05), {.shuffle = pl::Key{0}});
  REQUIRE(parts.size() == 20);
  for (const auto& part : parts) CHECK(part.size() == 5);
  std::vector<int> all = pl::concat(parts);
  CHECK(all != row_numbers(100));
  std::sort(all.begin(), all.end());
  CHECK(all == row_numbers(100));
}

TEST_CASE("any stratified split loses no row, and is within one row of every share") {
  pl::Random random(pl::Key{3});
  for (int trial = 0; trial < 300; ++trial) {
    const pl::Index n = 1 + random.below(200);
    const pl::Index classes = 1 + random.below(30);
    Eigen::VectorXi labels(n);
    for (int& label : labels) label = static_cast<int>(random.below(1 + random.below(classes)));
    std::vector<double> fractions(1 + static_cast<std::size_t>(random.below(8)));
    for (double& fraction : fractions) fraction = std::pow(random.uniform(), 3);
    const double total = std::accumulate(fractions.begin(), fractions.end(), 0.0);
    for (double& fraction : fractions) fraction /= total;

    pl::SplitOptions options{.stratify = labels};
    if (trial % 2 == 0) options.shuffle = pl::Key{trial};
    const auto parts = pl::split(row_numbers(n), fractions, options);
    double worst = 0;
    bool shares_hold = true;
    for (std::size_t p = 0; p < parts.size(); ++p) {
      const auto size = static_cast<double>(parts[p].size());
      worst = std::max(worst, std::abs(size - (fractions[p] * static_cast<double>(n))));
      for (int c = 0; c < classes; ++c) {
        const auto held = std::count_if(parts[p].begin(), parts[p].end(),
                                        [&](int row) { return labels(row) == c; });
        const auto share_times_n = std::ssize(parts[p]) * (labels.array() == c).count();
        shares_hold = shares_hold && std::abs((held * n) - share_times_n) <= n;
      }
    }
    std::vector<int> all = pl::concat(parts);
    std::sort(all.begin(), all.end());
    CAPTURE(trial);
    CHECK(all == row_numbers(n));
    CHECK(worst <= 1);
    CHECK(shares_hold);
  }
}

TEST_CASE("a dataset's labels follow their rows, and any labels can stratify") {
  const Eigen::VectorXi labels{{0, 0, 0, 0, 0, 0, 1, 1}};
  const pl::Dataset data{Eigen::MatrixXd(labels.cast<double>()), labels};
  const std::vector<std::string> names{"b", "b", "b", "b", "b", "b", "a", "a"};
  for (const pl::Strata& strata :
       {pl::Strata(labels), pl::Strata(pl::one_hot(labels)), pl::Strata(names)}) {
    for (const auto& half :
         pl::split(data, {0.5, 0.5}, {.shuffle = pl::Key{1}, .stratify = strata})) {
      CHECK(half.y().sum() == 1);
      CHECK(half.X() == half.y().cast<double>());
    }
  }
}

TEST_CASE("sizes that would lose or repeat a row are refused") {
  const std::vector<int> rows = row_numbers(10);
  CHECK_THROWS_WITH(pl::split(rows, {0.5, 0.4}), says("add up to 9 rows, but there are 10"));
  CHECK_THROWS_WITH(pl::split(rows, {8, 3}), says("add up to 11"));
  CHECK_THROWS_WITH(pl::split(rows, {11, pl::remaining}), says("add up to 11"));
  CHECK_THROWS_WITH(pl::split(rows, {1.5, -0.5}), says("-0.5"));
  CHECK_THROWS_WITH(pl::split(rows, {pl::remaining, pl::remaining}), says("one at most"));
  CHECK_THROWS_WITH(pl::split(rows, {5, 5}, {.stratify = row_numbers(3)}),
                    says("3 labels for 10 rows"));
}
