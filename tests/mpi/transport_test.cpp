#include <pleach/data/dataset.hpp>
#include <pleach/ot.hpp>

#include "mpi/support.hpp"

#include <atomic>
#include <cstddef>
#include <optional>
#include <stdexcept>
#include <type_traits>
#include <vector>

namespace {

using Eigen::MatrixXf;

/// With the first no rank holds all the targets, and with the second each does.
constexpr std::size_t tight = 100000;
constexpr std::size_t roomy = pl::default_memory_budget;

/// Labels 0, 1 and 2, in runs, so that a rank lacks some.
VectorXd thirds(Index count) {
  VectorXd labels(count);
  for (Index i = 0; i < count; ++i) {
    const Index third = i * 3 / count;
    labels[i] = static_cast<double>(third);
  }
  return labels;
}

struct Particle {
  Eigen::Vector2f position{0, 0};
  std::string name;
  std::optional<int> charge;
};

}  // namespace

TEMPLATE_TEST_CASE("sharded Sinkhorn gives the known answers", "", float, double) {
  using S = TestType;
  const std::size_t budget = GENERATE(tight, roomy);
  const auto solve = [&](S shift, pl::SinkhornOptions options) {
    options.memory_budget = budget;
    const pl::Matrix<S> x = pts<S>(256, 2, 1).array() + shift;
    const pl::Matrix<S> y = pts<S>(256, 2, 2).array() + shift;
    return pl::mpi::sinkhorn(world().comm, shard(x), bare_shard(y, Cut::first_empty), options);
  };
  const auto plan = solve(1e4, {.threshold = 1e-7});  // Float must turn to double for this.
  CHECK(plan.converged());
  CHECK(plan.epsilon() == Approx(0.2309325).epsilon(1e-6));
  CHECK(plan.primal_cost() == Approx(0.2709768).epsilon(1e-6));
  CHECK(plan.reg_ot_cost() == Approx(0.8035957).epsilon(1e-6));
  CHECK(same_everywhere(plan.primal_cost()));
  CHECK(solve(0, {.warm_start = plan.potentials()}).iterations() == 1);

  CHECK_FALSE(solve(0, {.epsilon = 0.005, .max_iterations = 5}).converged());
}

TEST_CASE("sharded Sinkhorn reaches a small epsilon, at which blocks have next to no mass") {
  const MatrixXf x = pts<float>(20, 2, 1);
  const MatrixXf y = pts<float>(50, 2, 2);
  const pl::SinkhornOptions options{.epsilon = 0.005, .memory_budget = GENERATE(tight, roomy)};
  const auto plan = pl::mpi::sinkhorn(world().comm, shard(x), shard(y), options);
  const auto whole = pl::sinkhorn(x, y, options);
  CHECK(plan.converged());
  CHECK(plan.reg_ot_cost() == Approx(whole.reg_ot_cost()).epsilon(1e-4));
  CHECK(relative_error(plan.dense(), shard(whole.dense())) < 0.01);
}

TEST_CASE("sharded points without weight or without a partner take no part") {
  const std::size_t budget = GENERATE(tight, roomy);
  MatrixXf x = pts<float>(257, 2, 1);
  x.row(256).setConstant(1000);
  VectorXd a = VectorXd::Constant(257, 1.0 / 256);
  a[256] = 0;
  const auto far = pl::weighted(shard(x), VectorXd(shard(a)));
  const MatrixXf y = shard(pts<float>(256, 2, 2));
  const pl::SinkhornOptions options{.max_iterations = 1, .memory_budget = budget};
  CHECK(pl::mpi::sinkhorn(world().comm, far, y, options).epsilon() == Approx(0.2309325));
  CHECK(pl::mpi::sinkhorn(world().comm, y, far, options).epsilon() == Approx(0.2309325));

  // No target has the label of the last 10 sources.
  const auto sources = pl::labelled(shard(pts<float>(30, 2, 1)), shard(thirds(30)));
  const auto targets = pl::labelled(y, shard(VectorXd(thirds(256).cwiseMin(1))));
  const auto plan =
      pl::mpi::sinkhorn(world().comm, sources, targets, {.rho = 1, .memory_budget = budget});
  CHECK(plan.converged());
  const VectorXd labels = shard(thirds(30));
  for (Index i = 0; i < labels.size(); ++i)
    CHECK((plan.row_marginal()[i] == 0) == (labels[i] == 2));
  const pl::Pairs pairs = plan.sample_per_source(pl::Key{0});
  CHECK(pairs.rows.size() == (labels.array() < 2).count());
}

TEST_CASE("a sharded plan is that of one process") {
  const InPieces pieces;
  const Cut down = GENERATE(Cut::uneven, Cut::first_empty, Cut::all_on_first);
  const Cut across = down == Cut::first_empty ? Cut::all_on_first : Cut::uneven;
  const MatrixXd x = pts(70, 2, 1);
  const MatrixXd y = pts(131, 2, 2);
  VectorXd a = pl::uniform(pl::Key{0}, 70);
  VectorXd b = pl::uniform(pl::Key{1}, 131);
  a.head(20).setZero();  // All that the first rank has.
  b.tail(45).setZero();  // A whole block.
  b *= a.sum() / b.sum();
  pl::SinkhornOptions options{.epsilon = 0.3, .threshold = 1e-9, .scale_cost = pl::CostScale::mean};
  options.memory_budget = GENERATE(tight, roomy);
  if (down == Cut::uneven) options.rho = 0.5;
  const auto whole = pl::sinkhorn(pl::weighted(x, a), pl::weighted(y, b), options);
  const auto plan =
      pl::mpi::sinkhorn(world().comm, pl::weighted(bare_shard(x, down), shard(a, down)),
                        pl::weighted(bare_shard(y, across), shard(b, across)), options);
  CHECK(plan.converged());
  CHECK(std::abs(plan.iterations() - whole.iterations()) <= 2);
  CHECK(plan.primal_cost() == Approx(whole.primal_cost()).epsilon(1e-8));
  CHECK(plan.reg_ot_cost() == Approx(whole.reg_ot_cost()).epsilon(1e-8));
  CHECK(plan.entropy() == Approx(whole.entropy()).epsilon(1e-8));
  CHECK(matrix_error(plan.dense(), shard(whole.dense(), down)) < 1e-7);
  CHECK(matrix_error(plan.col_marginal(), shard(whole.col_marginal(), across)) < 1e-7);
  CHECK(matrix_error(plan.potentials().g, shard(whole.potentials().g, across)) < 1e-4);
  CHECK(matrix_error(plan.apply(bare_shard(y, across)), shard(whole.apply(y), down)) < 1e-7);
  CHECK(matrix_error(plan.apply_transpose(shard(x, down)),
                     shard(whole.apply_transpose(x), across)) < 1e-7);
  CHECK(matrix_error(plan.barycentric_map(), shard(whole.barycentric_map(), down)) < 1e-7);
}

TEST_CASE("an iteration computes each cost once, though no rank holds all the targets") {
  const InPieces pieces;
  const MatrixXf x = pts<float>(90, 2, 1);
  const MatrixXf y = pts<float>(130, 2, 2);
  std::atomic<long> calls = 0;
  const auto cost = [&](const VectorXd& p, const VectorXd& q) -> double {
    ++calls;
    return (p - q).squaredNorm();
  };
  std::vector<long> counts;
  const auto record = [&](const pl::Progress& /*progress*/) {
    counts.push_back(calls);
    return true;
  };
  const auto plan = pl::mpi::sinkhorn(world().comm, shard(x), shard(y), cost,
                                      {.epsilon = 1, .memory_budget = tight, .progress = record});
  CHECK(plan.converged());
  REQUIRE(counts.size() > 1);
  if (world().size > 1) CHECK(counts[1] - counts[0] == 90 * shard(y).rows());

  // It fails in the middle of an iteration.
  const auto tiring = [&](const VectorXd& p, const VectorXd& q) -> double {
    if (++calls > counts[0] + 100 && world().last()) throw std::domain_error("worn out");
    return (p - q).squaredNorm();
  };
  calls = 0;
  if (world().size > 1) {
    CHECK_THROWS_WITH(
        pl::mpi::sinkhorn(world().comm, shard(x), shard(y), tiring, {.memory_budget = tight}),
        says("worn out") && says(world().on_last()));
  }
}

TEST_CASE("slabs give one process's plan, and the same bits on any threads") {
  const Index dim = GENERATE(2, 20);
  const MatrixXf x = pts<float>(300, dim, 1);
  // Enough targets that the last of three ranks uses its threads.
  const MatrixXf y = pts<float>(dim == 2 ? 3000 : 900, dim, 2);
  VectorXd a = (-100 * pl::uniform(pl::Key{0}, 300)).array().exp();  // Past the range of float.
  a /= a.sum();
  const pl::SinkhornOptions options{.threshold = 1e-4, .memory_budget = tight};
  const auto solve = [&] {
    return pl::mpi::sinkhorn(world().comm, pl::weighted(shard(x), VectorXd(shard(a))), shard(y),
                             options);
  };
  std::optional<InPieces> pieces;
  if (dim > 2) pieces.emplace();
  const auto plan = on_threads(1, solve);
  CHECK(plan.converged());
  CHECK(plan.primal_cost() ==
        Approx(pl::sinkhorn(pl::weighted(x, a), y, options).primal_cost()).epsilon(1e-3));
  CHECK((on_threads(3, solve).potentials().g == plan.potentials().g));
}

TEST_CASE("draws follow the plan, whichever blocks its rows come in") {
  const InPieces pieces;
  const MatrixXd x = pts(3, 2, 1);
  const MatrixXd y = pts(100, 2, 2);
  const pl::SinkhornOptions options{.epsilon = 2, .memory_budget = GENERATE(tight, roomy)};
  const MatrixXd P = pl::sinkhorn(x, y, options).dense();
  const auto plan = pl::mpi::sinkhorn(world().comm, shard(x), shard(y), options);
  constexpr Index count = 30000;
  for (const pl::Pairs& pairs :
       {plan.sample(pl::Key{0}, count), plan.sample_per_source(pl::Key{1}, count)}) {
    CHECK(pairs.rows.size() == count / 3 * plan.rows());
    MatrixXd seen = MatrixXd::Zero(3, 100);
    for (Index k = 0; k < pairs.rows.size(); ++k) seen(pairs.rows[k], pairs.cols[k]) += 1;
    MPI_Allreduce(MPI_IN_PLACE, seen.data(), 300, MPI_DOUBLE, MPI_SUM, world().comm);
    const double chi_square = ((seen - count * P).array().square() / (count * P.array())).sum();
    CHECK(chi_square == Approx(299).margin(100));  // Four standard deviations.
  }
}

TEST_CASE("each rank gets its share of the pairs that one process draws, with their labels") {
  const Cut cut = GENERATE(Cut::uneven, Cut::first_empty, Cut::all_on_first);
  const pl::Dataset x{pts(60, 2, 1), thirds(60)};
  const pl::Dataset y{pts(95, 2, 2), VectorXd(thirds(95).reverse())};
  pl::AlignOptions options{.epsilon = 2, .threshold = 1e-8};
  options.sampling = GENERATE(pl::Sampling::joint, pl::Sampling::per_source);
  options.within_labels = cut != Cut::all_on_first;
  if (cut == Cut::first_empty) options.count = 140;
  const auto mine = pl::mpi::align(world().comm, pl::Key{7}, shard(x, cut), shard(y), options);

  const auto whole = pl::sinkhorn(
      options.within_labels ? pl::labelled(x.X(), x.y()) : pl::Measure<MatrixXd>{x.X()},
      options.within_labels ? pl::labelled(y.X(), y.y()) : pl::Measure<MatrixXd>{y.X()},
      {.epsilon = 2, .threshold = 1e-8});
  const Index count = options.count.value_or(60);
  const pl::Pairs pairs = options.sampling == pl::Sampling::joint
                              ? whole.sample(pl::Key{7}, count)
                              : whole.sample_per_source(pl::Key{7}, count);
  CHECK(mine.converged());
  CHECK(mine.rows() == shard(pairs.rows, cut));
  CHECK(mine.cols() == shard(pairs.cols, cut));

  options.memory_budget = tight;
  const auto ringed = pl::mpi::align(world().comm, pl::Key{7}, shard(x, cut), shard(y), options);
  CHECK(ringed.rows() == mine.rows());
  for (const auto& result : {mine, ringed}) {
    const auto& [xs, ys] = result;
    CHECK(xs.X() == x.take(result.rows()).X());
    CHECK(xs.y() == x.take(result.rows()).y());
    CHECK(ys.X() == y.take(result.cols()).X());
    CHECK(ys.y() == y.take(result.cols()).y());
    if (options.within_labels) CHECK(xs.y() == ys.y());
  }
}

TEST_CASE("batches of structs pass between ranks whole") {
  const InPieces pieces;
  std::vector<Particle> particles;
  for (int i = 0; i < 12; ++i) {
    particles.push_back({{static_cast<float>(i), 0}, std::string(pl::detail::to_size(i), 'p'), {}});
    if (i % 2 == 0) particles.back().charge = i;
  }
  const MatrixXf line = pts<float>(12, 2, 1);
  const auto stacked = pl::stack(shard(line, Cut::first_empty));
  const auto mine = pl::mpi::align(world().comm, pl::Key{0}, shard(particles), stacked);
  CHECK(mine.target().matrix() == pl::take(line, mine.cols()));
  for (Index k = 0; k < mine.size(); ++k) {
    const Particle& got = mine.source()[pl::detail::to_size(k)];
    const Particle& sent = particles[pl::detail::to_size(mine.rows()[k])];
    CHECK((got.position == sent.position && got.name == sent.name && got.charge == sent.charge));
  }
}

TEST_CASE("a transport's failure on one rank is the same error on all") {
  const World& w = world();
  const std::size_t budget = GENERATE(tight, roomy);
  const MatrixXd x = pts(50, 2, 1 + static_cast<unsigned>(w.rank));
  const auto fails = [&](const auto& source, const auto& target, pl::SinkhornOptions options = {}) {
    options.memory_budget = budget;
    return error_of([&] { (void)pl::mpi::sinkhorn(w.comm, source, target, options); });
  };
  MatrixXd bad = x;
  if (w.last()) bad(3, 1) = std::numeric_limits<double>::quiet_NaN();
  CHECK_THAT(fails(x, bad), says("the target is not finite at row 3") && says(w.on_last()));
  CHECK_THAT(fails(x, pts(5, 3, 1)), says("2 columns but the target has 3"));
  CHECK_THAT(fails(MatrixXd(), x), says("the source has no rows"));
  CHECK_THAT(fails(x, x, {.epsilon = w.last() ? -1 : 1}), says("epsilon") && says(w.on_last()));
  const VectorXd ones = VectorXd::Ones(50);
  CHECK_THAT(fails(pl::weighted(x, VectorXd(w.last() ? -ones : ones)), x), says("not negative"));
  CHECK_THAT(fails(pl::weighted(x, ones), x), says("equal masses"));
  CHECK_THAT(fails(pl::labelled(x, ones), x), says("only the source has labels"));
  CHECK_THAT(fails(pl::labelled(x, thirds(50)), pl::labelled(x, ones)),
             says("no target with weight"));
  const auto stop = [&](const pl::Progress& progress) { return !w.last() || progress.done < 3; };
  CHECK_THROWS_AS(pl::mpi::sinkhorn(w.comm, x, x, {.memory_budget = budget, .progress = stop}),
                  pl::Cancelled);

  bool refuse = false;
  const auto cost = [&](const VectorXd& p, const VectorXd& q) -> double {
    if (refuse && w.last()) throw std::domain_error("no such road");
    return w.last() && p == x.row(7).transpose() ? 1e32 : (p - q).norm();
  };
  CHECK_THROWS_WITH(pl::mpi::sinkhorn(w.comm, x, x, cost, {.memory_budget = budget}),
                    says("row 7 has only forbidden pairs") && says(w.on_last()));
  refuse = true;
  CHECK_THROWS_WITH(pl::mpi::sinkhorn(w.comm, x, x, cost, {.memory_budget = budget}),
                    says("no such road") && says(w.on_last()));

  const auto align = [&](const pl::AlignOptions& options, int seed = 0) {
    const pl::Dataset data{x, ones};
    return error_of([&] { (void)pl::mpi::align(w.comm, pl::Key{seed}, data, data, options); });
  };
  CHECK_THAT(align({.threshold = 1e-9, .max_iterations = 2}), says("did not converge"));
  CHECK_THAT(align({.sampling = pl::Sampling::permutation}), says("cannot span ranks"));
  CHECK_THAT(align({.replace = false}), says("without replacement"));
  if (w.size > 1) {
    CHECK_THAT(align({}, w.rank), says("the key and the count must be the same"));
    CHECK_THAT(fails(x, x, {.threshold = w.last() ? 1e-2 : 1e-3}), says("must be the same"));
    CHECK_THAT(fails(pts(5, w.last() ? 3 : 2, 1), x), says("2 columns on rank 0, but 3"));
    CHECK_THAT(fails(w.last() ? pl::weighted(x, ones) : pl::Measure<MatrixXd>{x}, x),
               says("weights on some ranks"));
  }
  CHECK(fails(x, x) == "no error");
}
