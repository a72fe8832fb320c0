// The aligner at the end of a pipe that starts with loaders.
#include <pleach/data/loader.hpp>

#include "ot/support.hpp"

TEST_CASE("two loaders zip straight into the aligner, and reshuffle each epoch") {
  pl::Loader sources{pts<float>(40, 2, 1), {.batch_size = 16, .shuffle = pl::Key{1}}};
  pl::Loader targets{pts<float>(70, 2, 2), {.batch_size = 16, .shuffle = pl::Key{2}}};
  const auto rows_of = [](const pl::Loader<Eigen::MatrixXf>& loader, pl::Index epoch, pl::Index k) {
    auto batches = loader.batches(epoch);
    auto batch = batches.begin();
    for (pl::Index i = 0; i < k; ++i) ++batch;
    return Eigen::MatrixXf(*batch);
  };
  for (pl::Index epoch = 0; epoch < 2; ++epoch) {
    pl::Index k = 0;
    for (const auto& [xs, ys] : pl::zip(sources, targets) | pl::aligned(pl::Key{epoch})) {
      const auto expected = pl::align(pl::Key{epoch}.fold_in(k), rows_of(sources, epoch, k),
                                      rows_of(targets, epoch, k));
      CHECK(xs == expected.source());
      CHECK(ys == expected.target());
      ++k;
    }
    CHECK(k == 3);
  }
}
