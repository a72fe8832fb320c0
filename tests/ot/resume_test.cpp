// The law of resuming: a run that is stopped at any point, and resumed by new objects from a saved
// position, equals one that was not.
#include <pleach/data/loader.hpp>

#include "ot/support.hpp"

#include <cstdint>
#include <optional>
#include <random>
#include <utility>
#include <vector>

namespace resuming {
namespace {

using Rows = Eigen::MatrixXd;
using Loader = pl::Loader<Rows>;

/// The numbers of each item served, and nothing for the end of a pass.
using Log = std::vector<std::vector<double>>;

/// What to save: the whole pipe's position, or only its loaders'.
enum class Saving : std::uint8_t { pipe, loaders };

struct Checkpoint {
  Log log;
  int passes = 0;
  int steps = 0;  // Of the present pass.
  pl::PipePosition pipe{};
  std::pair<pl::LoaderPosition, pl::LoaderPosition> loaders{};
};

/// Up to 9 rows, with every option drawn.
Loader random_loader(std::minstd_rand& random, bool endless) {
  const auto below = [&](unsigned bound) { return static_cast<pl::Index>(random() % bound); };
  const pl::Index n = below(10);
  const pl::Index batch_size = 1 + below(4);
  return Loader(pts(n, 1, static_cast<unsigned>(random())),
                {.batch_size = batch_size,
                 .shuffle = pl::Key{below(100)},
                 .drop_remainder = below(2) == 0 && batch_size <= n,
                 .endless = endless});
}

/// Makes three passes, each left by `break` after `longest` steps. Returns a checkpoint from every
/// step and from between the passes, and last the one at the end.
template <class Build>
std::vector<Checkpoint> run(Loader a, Loader b, const Build& build, int longest, Saving saving,
                            Checkpoint state) {
  auto pipe = build(a, b);
  if (saving == Saving::pipe) {
    pipe.seek(state.pipe);
  } else {
    a.seek(state.loaders.first);
    b.seek(state.loaders.second);
  }
  std::vector<Checkpoint> saved;
  const auto save = [&] {
    state.pipe = pipe.position();
    state.loaders = {a.position(), b.position()};
    saved.push_back(state);
  };
  for (save(); state.passes < 3; save()) {
    for (const auto& [x, y] : pipe) {
      std::vector<double>& numbers = state.log.emplace_back(x.data(), x.data() + x.size());
      numbers.insert(numbers.end(), y.data(), y.data() + y.size());
      if (++state.steps == longest) break;
      save();
    }
    state.log.emplace_back();
    state.steps = 0;
    ++state.passes;
  }
  return saved;
}

/// Checks the law for the pipe `build(a, b)`, of two loaders of which none, one or both are
/// endless.
template <class Build>
void check_law(const Build& build, Saving saving = Saving::pipe) {
  for (unsigned seed = 1; seed <= 18; ++seed) {
    std::minstd_rand random(seed * 7919);
    const Loader a = random_loader(random, seed % 3 == 2);
    const Loader b = random_loader(random, seed % 3 >= 1);
    const int longest = seed % 2 == 0 ? 2 : 5;
    const std::vector<Checkpoint> whole = run(a, b, build, longest, saving, {});
    for (const Checkpoint& stop : whole) {
      CAPTURE(seed, stop.passes, stop.steps);
      const Checkpoint end = run(a, b, build, longest, saving, stop).back();
      REQUIRE(end.log == whole.back().log);
      REQUIRE(end.loaders == whole.back().loaders);
    }
  }
}

Rows noise(pl::Index i) { return pl::normal(pl::Key{0}.fold_in(i), 3, 1); }

std::pair<Rows, Rows> swapped(const pl::Aligned<Rows, Rows>& batch) {
  return {batch.target(), batch.source()};
}

auto aligner(std::optional<pl::Index> batch_size = {}) {
  return pl::aligned(pl::Key{1}, {.epsilon = 4, .batch_size = batch_size});
}

}  // namespace

TEST_CASE("zipped loaders resume from their own positions, through the aligner too", "[ot]") {
  check_law([](Loader& a, Loader& b) { return pl::zip(a, b); }, Saving::loaders);
  check_law([](Loader& a, Loader& b) { return pl::zip(a, b) | aligner(); }, Saving::loaders);
}

TEST_CASE("any pipe resumes from its position", "[ot]") {
  check_law([](Loader& a, Loader& b) { return pl::zip(a, b) | pl::limited(3); });
  check_law([](Loader& a, Loader& b) { return pl::zip(a | pl::limited(2), Loader(b)); });
  check_law([](Loader& a, Loader& /*b*/) { return pl::zip(pl::generated(noise), a); });
  check_law([](Loader& /*a*/, Loader& b) {
    return pl::zip(std::vector{noise(0), noise(1), noise(2)}, b);
  });
}

TEST_CASE("the aligner resumes from its position, in the middle of a solve's pairs too", "[ot]") {
  const auto size = GENERATE(std::optional<pl::Index>(), std::optional<pl::Index>(1),
                             std::optional<pl::Index>(2));
  check_law([&](Loader& a, Loader& b) { return pl::zip(a, b) | aligner(size); });
  check_law([&](Loader& a, Loader& /*b*/) {
    return pl::zip(pl::generated(noise), a) | aligner(size) | pl::limited(4);
  });
  check_law([&](Loader& a, Loader& b) {
    return pl::zip(a, b) | aligner(2) | pl::transformed(swapped) | aligner(size);
  });
  check_law([&](Loader& /*a*/, Loader& /*b*/) {
    return std::vector(2, std::pair{noise(0), noise(1)}) | aligner(size);
  });
}

TEST_CASE("an endless pipe keeps the place where it stopped", "[ot]") {
  const auto size = GENERATE(std::optional<pl::Index>(), std::optional<pl::Index>(2));
  const auto steps = [](auto& pipe, pl::Index count, std::vector<Rows> log = {}) {
    for (const auto& batch : pipe | pl::limited(count)) log.push_back(batch.target());
    return log;
  };
  const auto law = [&](const auto& make) {
    auto whole = make();
    const std::vector<Rows> expected = steps(whole, 10);
    for (pl::Index stop = 0; stop <= 10; ++stop) {
      auto first = make();
      auto second = make();
      const std::vector<Rows> before = steps(first, stop);
      second.seek(first.position());
      CHECK(pl::concat(steps(second, 10 - stop, before)) == pl::concat(expected));
    }
  };
  law([&] { return pl::zip(pl::generated(noise), pl::generated(noise)) | aligner(size); });
  const Loader loader(pts(7, 1, 1), {.batch_size = 3, .shuffle = pl::Key{2}, .endless = true});
  law([&] { return pl::zip(Loader(loader), Loader(loader)) | aligner(size); });

  // It goes on with a solve's pairs, unless its loaders have been moved since.
  Loader a = loader;
  Loader b = loader;
  auto pipe = pl::zip(a, b) | aligner(size);
  const Rows start = pl::concat(steps(pipe, 3, steps(pipe, 1)));
  (void)steps(pipe, 2);
  a.seek({});
  b.seek({});
  CHECK(pl::concat(steps(pipe, 4)) == start);
}

}  // namespace resuming
