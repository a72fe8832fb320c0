// A tour of pleach: load a data set, pair it with noise by optimal transport, and classify it with
// a lazy kernel matrix.
//
//   tour          two moons
//   tour FOLDER   Fashion-MNIST, or any set in MNIST's format
#include <pleach/io.hpp>
#include <pleach/pleach.hpp>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <span>
#include <string>
#include <string_view>

namespace pl = pleach;

namespace {

using Data = pl::MnistDataset<float>;  // Points as rows, and their classes.
using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// Rewrites the last line of the terminal.
void show(std::string_view status) { fmt::print(stderr, "\r{:<60}\r", status); }

bool show_progress(const pl::Progress& step) {
  show(step.error ? fmt::format("  {}: iteration {}, residual {:.1e}", step.operation, step.done,
                                *step.error)
                  : fmt::format("  {}: {} of {}", step.operation, step.done, step.total));
  return true;  // Go on.
}

/// The mean squared distance from each row of x to the same row of y.
double pair_cost(const auto& x, const auto& y) {
  return static_cast<double>((x - y).rowwise().squaredNorm().mean());
}

/// Flow matching learns straighter paths if each noise vector is paired with a point near it.
void align_noise(const Data& data) {
  constexpr pl::Index batch_size = 1'024;
  const auto [shuffle_key, noise_key, pair_key] = pl::Key{0}.split<3>();
  const auto start = Clock::now();
  pl::Loader loader{data,
                    {.batch_size = std::min(batch_size, data.n()),
                     .shuffle = shuffle_key,
                     .drop_remainder = true}};
  fmt::print("\nAligning noise to the training set: {}\n", pl::summary(loader));

  double before = 0;
  double after = 0;
  pl::Index done = 0;
  for (const Data& batch : loader) {
    const Eigen::MatrixXf noise =
        pl::normal<float>(noise_key.fold_in(done), batch.n(), batch.in_dim());
    const auto [sources, targets] = pl::align(pair_key.fold_in(done), noise, batch.X());
    before += pair_cost(noise, batch.X());
    after += pair_cost(sources, targets);
    show_progress({.operation = "align", .done = ++done, .total = loader.size()});
  }
  show("");
  fmt::print("  mean pair cost {:.2f} before, {:.2f} after ({:.1f} s)\n",
             before / static_cast<double>(done), after / static_cast<double>(done),
             seconds_since(start));
}

/// Kernel ridge regression on one-hot targets: solve (K + 0.1 I) W = Y, and score with K* W.
void classify(const Data& train, const Data& test, double lengthscale) {
  const auto start = Clock::now();
  fmt::print("\nKernel ridge regression on {} points: RBF, lengthscale {}, jitter 0.1\n", train.n(),
             lengthscale);
  const pl::Rbf kernel{.lengthscale = lengthscale};
  const auto fit = pl::solve(pl::kernel_matrix(kernel, train.X()).add_jitter(0.1),
                             pl::one_hot<float>(train.y()), {.progress = show_progress});
  show("");
  fmt::print("  {} after {} iterations, residual {:.1e} ({:.1f} s)\n",
             fit.converged() ? "converged" : "not converged", fit.iterations(), fit.residual(),
             seconds_since(start));

  show("  scoring the test set");
  const Eigen::MatrixXf scores = pl::kernel_matrix(kernel, test.X(), train.X()) * fit.solution();
  pl::Index right = 0;
  for (pl::Index i = 0; i < test.n(); ++i) {
    pl::Index guess = 0;
    scores.row(i).maxCoeff(&guess);
    right += guess == test.y()(i) ? 1 : 0;
  }
  show("");
  fmt::print("  test accuracy {:.2f}%, {} of {} ({:.1f} s in all)\n",
             100 * static_cast<double>(right) / static_cast<double>(test.n()), right, test.n(),
             seconds_since(start));
}

void tour(std::string_view name, const Data& train, const Data& test, double lengthscale) {
  fmt::print("{}\n  train: {}\n  test:  {}\n", name, pl::summary(train), pl::summary(test));
  align_noise(train);
  classify(train.slice(0, std::min<pl::Index>(train.n(), 10'000)), test, lengthscale);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::span<char* const> arguments(argv + 1, argv + argc);
  if (arguments.empty()) {
    const auto moons = [](int seed, pl::Index n) {
      return Data(pl::moons<float>(pl::Key{seed}, n, {.noise = 0.15}));
    };
    tour("Two moons", moons(1, 8'192), moons(2, 2'000), 1);
  } else if (const std::string_view folder = arguments[0];
             arguments.size() == 1 && !folder.starts_with('-')) {
    const auto images = pl::read_mnist(folder, {.validation = 0});
    tour(folder, images.train, images.test, 7);
  } else {
    std::puts("usage: tour [FOLDER]\nRuns on two moons, or on the Fashion-MNIST files in FOLDER.");
    return folder == "--help" || folder == "-h" ? 0 : 2;
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
