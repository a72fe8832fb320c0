// The aligner: batches of every kind, the ways to draw pairs, and the pipe.
#include <pleach/batch.hpp>
#include <pleach/data/dataset.hpp>

#include "ot/support.hpp"

#include <set>
#include <utility>
#include <vector>

namespace {

using Floats = Eigen::MatrixXf;
using FloatBatches = std::vector<std::pair<Floats, Floats>>;

FloatBatches float_batches(unsigned count, pl::Index n, pl::Index m) {
  FloatBatches batches;
  for (unsigned b = 0; b < count; ++b) {
    batches.emplace_back(pts<float>(n, 2, (2 * b) + 1), pts<float>(m, 2, (2 * b) + 2));
  }
  return batches;
}

std::size_t distinct(const pl::Indices& indices) {
  return std::set<pl::Index>(indices.begin(), indices.end()).size();
}

Eigen::VectorXi cycling_labels(pl::Index n, int classes) {
  Eigen::VectorXi labels(n);
  for (int i = 0; i < n; ++i) labels[i] = i % classes;
  return labels;
}

struct Image {
  Eigen::Matrix2f pixels;
  int id;
};

}  // namespace

TEST_CASE("align brings pairs close and says which rows it took", "[ot]") {
  const Floats x = pts<float>(200, 2, 1);
  const Floats y = pts<float>(150, 2, 2);
  const auto result =
      pl::align(pl::Key{0}, x, y, {.epsilon = 0.01, .relative_epsilon = pl::Relative::std});
  const auto& [xs, ys] = result;
  REQUIRE(result.size() == 200);
  CHECK(xs == pl::take(x, result.rows()));
  CHECK(ys == pl::take(y, result.cols()));
  CHECK((xs - ys).squaredNorm() / 200 < 0.1 * pair_costs(wide(x), wide(y)).mean());
  CHECK(result.converged());
  CHECK(result.status().col_error <= 1e-3);

  const auto [rows, cols] = pl::sinkhorn(x, y).sample(pl::Key{7}, 200);
  CHECK(pl::align(pl::Key{7}, x, y).cols() == cols);
  CHECK(pl::align(pl::Key{8}, x, y).cols() != cols);
}

TEST_CASE("each sampling keeps its promise, for any count", "[ot]") {
  const Floats x = pts<float>(30, 2, 1);
  const Floats y = pts<float>(40, 2, 2);
  const auto run = [&](const pl::AlignOptions& options) {
    return pl::align(pl::Key{1}, x, y, options);
  };
  CHECK(run({.count = 0}).source().rows() == 0);
  CHECK(run({.count = 1000}).size() == 1000);

  const auto cells = run({.replace = false, .count = 1200});
  CHECK(distinct((cells.rows() * 40) + cells.cols()) == 1200);
  CHECK_THROWS_WITH(run({.replace = false, .count = 1201}), says("1201 distinct pairs"));

  for (const auto sampling : {pl::Sampling::per_source, pl::Sampling::permutation}) {
    CHECK(run({.sampling = sampling}).rows() == pl::Indices::LinSpaced(30, 0, 29));
    CHECK(distinct(run({.sampling = sampling, .count = 12}).rows()) == 12);
    const pl::Indices rows = run({.sampling = sampling, .count = 70}).rows();
    for (pl::Index i = 0; i < 30; ++i) CHECK((rows.array() == i).count() / 2 == 1);
  }
  CHECK(distinct(run({.sampling = pl::Sampling::permutation}).cols()) == 30);
  CHECK(pl::align(pl::Key{1}, y, x, {.sampling = pl::Sampling::permutation}).size() == 30);

  CHECK_THROWS_WITH(run({.count = -1}), says("negative"));
  CHECK_THROWS_WITH(run({.batch_size = 8}), says("batch_size is for aligned"));
  CHECK_THROWS_WITH(run({.sampling = pl::Sampling::permutation, .rho = 1}), says("no rho"));
}

TEST_CASE("a batch that does not converge throws, unless asked to report", "[ot]") {
  const FloatBatches batches = float_batches(1, 64, 64);
  const auto& [x, y] = batches[0];
  pl::AlignOptions options{.epsilon = 0.001, .max_iterations = 3};
  CHECK_THROWS_WITH(pl::align(pl::Key{0}, x, y, options), says("did not converge: after 3"));
  CHECK_THROWS_WITH(*(batches | pl::aligned(pl::Key{0}, options)).begin(), says("batch 0"));

  options.on_unconverged = pl::Unconverged::report;
  const auto result = pl::align(pl::Key{0}, x, y, options);
  CHECK_FALSE(result.converged());
  CHECK(result.status().col_error > 1e-3);
  CHECK(result.size() == 64);
}

TEST_CASE("a Dataset's labels follow their rows, and can confine the pairs", "[ot]") {
  const pl::Dataset source{pts<float>(50, 2, 1), cycling_labels(50, 3)};
  const pl::Dataset target{pts<float>(77, 2, 2), cycling_labels(77, 4)};
  const auto free = pl::align(pl::Key{0}, source, target);
  CHECK(free.cols() == pl::align(pl::Key{0}, source.X(), target.X()).cols());
  CHECK(free.target().X() == pl::take(target.X(), free.cols()));
  CHECK(free.target().y() == pl::take(target.y(), free.cols()));
  CHECK(free.source().y() != free.target().y());

  for (const auto sampling :
       {pl::Sampling::joint, pl::Sampling::per_source, pl::Sampling::permutation}) {
    const auto [xs, ys] =
        pl::align(pl::Key{0}, source, target, {.sampling = sampling, .within_labels = true});
    CHECK(xs.n() == 50);
    CHECK(xs.y() == ys.y());
  }
  CHECK_THROWS_WITH(pl::align(pl::Key{0}, target, source, {.within_labels = true}),
                    says("row 3 of the source has the label 3"));
  CHECK_THROWS_WITH(pl::align(pl::Key{0}, source.X(), target.X(), {.within_labels = true}),
                    says("needs a Dataset"));
}

TEST_CASE("noise takes its labels from the data", "[ot]") {
  const pl::Dataset data{pts<float>(32, 2, 2), Eigen::VectorXi(cycling_labels(32, 13).cwiseMin(9))};
  for (const auto sampling : {pl::Sampling::joint, pl::Sampling::permutation}) {
    for (const pl::Index n : {32, 7, 50}) {
      const auto pairs = pl::align(pl::Key{0}, pts<float>(n, 2, 1), data,
                                   {.sampling = sampling, .within_labels = true});
      for (pl::Index k = 0; k < pairs.size(); ++k) {
        CHECK(pairs.target().y()[k] == data.y()[pairs.rows()[k] * 32 / n]);
      }
    }
  }
  const pl::Dataset drawn{pts<float>(32, 2, 1), cycling_labels(32, 10)};
  CHECK_THROWS_WITH(pl::align(pl::Key{0}, drawn, data,
                              {.sampling = pl::Sampling::permutation, .within_labels = true}),
                    says("the label 0 has 4 sources and 3 targets"));
}

TEST_CASE("trees are aligned by their floating-point leaves", "[ot]") {
  const Floats noise = pts<float>(20, 4, 1);
  const Floats flat = pts<float>(20, 4, 2);
  std::vector<Image> images;
  for (int i = 0; i < 20; ++i) images.push_back({flat.row(i).reshaped(2, 2), 1000 * i});

  const pl::Indices expected = pl::align(pl::Key{0}, noise, flat).cols();
  const auto [xs, stacked] = pl::align(pl::Key{0}, noise, pl::stack(images));
  for (pl::Index k = 0; k < 20; ++k) CHECK(stacked[k].id == 1000 * expected[k]);
  CHECK(pl::align(pl::Key{0}, noise, images).cols() == expected);

  const std::vector<Eigen::VectorXf> ragged{Eigen::VectorXf::Zero(4), Eigen::VectorXf::Zero(3)};
  CHECK_THROWS_WITH(pl::sinkhorn(noise, ragged), says("element 1 has 3 numbers"));
}

TEST_CASE("the pipe has a fresh key for each batch, and replays", "[ot]") {
  FloatBatches batches = float_batches(1, 32, 24);
  batches.resize(3, FloatBatches::value_type(batches[0]));
  const auto pipe = batches | pl::aligned(pl::Key{5});
  for (int pass = 0; pass < 2; ++pass) {
    std::size_t i = 0;
    for (auto [xs, ys] : pipe) {
      const auto& [x, y] = batches[i];
      CHECK(ys == pl::align(pl::Key{5}.fold_in(i), x, y).target());
      CHECK(ys != pl::align(pl::Key{5}.fold_in(++i), x, y).target());
    }
    CHECK(i == 3);
  }
  CHECK_THROWS_WITH(pl::aligned(pl::Key{0}, {.epsilon = -1}), says("aligned: epsilon"));
}

TEST_CASE("the pipe reads an endless range only as far as it must", "[ot]") {
  int made = 0;
  const auto make = [&](pl::Index /*i*/) { return ++made, float_batches(1, 10, 10)[0]; };
  const auto batch_size = GENERATE(std::optional<pl::Index>(), std::optional<pl::Index>(5));
  auto pipe = pl::generated(make) | pl::aligned(pl::Key{0}, {.batch_size = batch_size});
  auto at = pipe.begin();
  CHECK(made == 0);
  for (int k = 0; k < 4; ++k, ++at) CHECK((*at).size() == batch_size.value_or(10));
  CHECK(made == (batch_size ? 2 : 4));
}

TEST_CASE("one solve is served as several batches, and a bad one can be skipped", "[ot]") {
  FloatBatches batches = float_batches(3, 50, 60);
  batches[1].first(7, 0) = std::numeric_limits<float>::quiet_NaN();
  const auto pipe =
      batches | pl::aligned(pl::Key{0}, {.sampling = pl::Sampling::per_source, .batch_size = 16});
  std::vector<pl::Index> sizes;
  std::multiset<pl::Index> sources;
  for (auto at = pipe.begin(); at != pipe.end(); ++at) {
    try {
      const auto piece = *at;
      CHECK(piece.source() == pl::take(batches[sizes.size() < 4 ? 0 : 2].first, piece.rows()));
      sizes.push_back(piece.size());
      for (const pl::Index i : piece.rows()) sources.insert(i);
    } catch (const pl::Error& error) {
      CHECK_THAT(error.what(), says("batch 1: the source is not finite at row 7"));
    }
  }
  CHECK(sizes == std::vector<pl::Index>{16, 16, 16, 2, 16, 16, 16, 2});
  for (pl::Index i = 0; i < 50; ++i) CHECK(sources.count(i) == 2);
}
