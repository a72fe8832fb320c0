#include "gp/support.hpp"

#include <cmath>

TEST_CASE("a fit reaches a maximum of the likelihood, from near and from far") {
  const auto data = waves(100, 0.1);
  const auto fit = pl::fit_gaussian_process(1.0 * pl::Matern32{.lengthscale = {1, 1}}, data, 0.1);
  CHECK(fit.converged());
  CHECK(fit.iterations() < fit.evaluations());
  CHECK(fit.evaluations() < 40);
  CHECK(fit.noise() == Approx(0.01).margin(0.004));
  const auto [best, gradient] = fit.process().log_marginal_likelihood_and_gradient();
  const VectorXd values = pl::ravel(std::pair(fit.kernel(), fit.noise()));
  CHECK(values.minCoeff() > 0);
  CHECK(pl::ravel(gradient).cwiseProduct(values).cwiseAbs().maxCoeff() < 2e-3);

  const auto far = pl::fit_gaussian_process(1e3 * pl::Matern32{.lengthscale = {30, 0.1}}, data, 5);
  CHECK(far.converged());
  CHECK(far.process().log_marginal_likelihood().value() == Approx(best.value()).margin(1e-3));

  const auto probed = pl::fit_gaussian_process(1.0 * pl::Matern32{.lengthscale = {1, 1}}, data, 0.1,
                                               {.solve = {.preconditioner_rank = 30}});
  CHECK(probed.converged());
  CHECK(probed.evaluations() < 40);
  const pl::GaussianProcess exact(probed.kernel(), data, probed.noise());
  CHECK(exact.log_marginal_likelihood().value() > best.value() - 1);
}

TEST_CASE("a fit in float finds what one in double does") {
  const auto wide = pl::fit_gaussian_process(pl::Rbf{}, waves(100, 0.1), 0.1);
  const auto narrow = pl::fit_gaussian_process(pl::Rbf{}, waves<float>(100, 0.1), 0.1);
  CHECK(narrow.converged());
  CHECK(narrow.kernel().lengthscale[0] == Approx(wide.kernel().lengthscale[0]).epsilon(0.01));
  CHECK(narrow.noise() == Approx(wide.noise()).epsilon(0.01));
}

TEST_CASE("on exact data the noise stops at its floor") {
  const auto data = waves(60);
  const auto fit = pl::fit_gaussian_process(pl::Rbf{}, data, 0.1);
  CHECK(fit.converged());
  CHECK(fit.noise() == Approx(1e-6 * data.y().squaredNorm() / 60).epsilon(0.01));
  CHECK(pl::fit_gaussian_process(pl::Rbf{}, data, 0.1, {.min_noise = 0.02}).noise() ==
        Approx(0.02).epsilon(0.01));
  CHECK(pl::fit_gaussian_process(1.0 * pl::Matern32{}, data, 0, {.max_iterations = 3}).noise() ==
        0);
}

TEST_CASE("a fit with no maximum steps back from overflow, and stays finite") {
  const pl::Dataset zeros{pts(10, 2, 1), VectorXd(VectorXd::Zero(10))};
  const auto fit =
      pl::fit_gaussian_process(1.0 * pl::Matern32{}, zeros, 0.1, {.max_iterations = 5});
  CHECK(fit.kernel().scale < 1e-10);
  CHECK(fit.kernel().kernel.lengthscale[0] > 0);
  CHECK(fit.process().mean(pts(3, 2, 2)).isZero());
}

TEST_CASE("a fit refines a period, and does not leap out of its peak") {
  const MatrixXd x = 10 * pts(80, 1, 1);
  const VectorXd y = (6 * x.array()).sin().matrix() + 0.1 * pl::normal(pl::Key{0}, 80);
  const auto fit = pl::fit_gaussian_process(pl::Periodic{.period = 1.04}, pl::Dataset{x, y}, 0.1);
  CHECK(fit.converged());
  CHECK(fit.kernel().period[0] == Approx(1.0472).epsilon(1e-3));
}

TEST_CASE("frozen hyperparameters keep their values") {
  const auto data = waves(40, 0.1);
  const auto start = 2.0 * pl::Matern32{.lengthscale = 0.5};
  const auto fit =
      pl::fit_gaussian_process(start, data, 0.3, {.frozen = {"noise", "kernel.kernel"}});
  CHECK(fit.converged());
  CHECK(fit.noise() == 0.3);
  CHECK(fit.kernel().kernel.lengthscale[0] == 0.5);
  CHECK(fit.kernel().scale < 1);
  CHECK(pl::fit_gaussian_process(start, data, 0.3, {.frozen = {"noise", "kernel"}}).iterations() ==
        0);
  CHECK_THROWS_WITH(pl::fit_gaussian_process(start, data, 0.3, {.frozen = {"kernel.s"}}),
                    says("the paths are kernel.scale, kernel.kernel.lengthscale, noise"));
}

TEST_CASE("a fit learns how tasks are related, and their matrix stays a covariance") {
  const auto start = pl::multitask(pl::Rbf{}, MatrixXd::Identity(2, 2));
  const auto fit = pl::fit_gaussian_process(start, opposed_waves(30), 0.1);
  const MatrixXd B = fit.kernel().tasks;
  CHECK(fit.converged());
  CHECK(B(0, 1) == B(1, 0));
  CHECK(B(0, 1) / B(0, 0) == Approx(-2).margin(0.2));
  CHECK(B(0, 1) * B(0, 1) <= B(0, 0) * B(1, 1) * (1 + 1e-12));
}

TEST_CASE("a fit can be cut short or cancelled, and names bad options") {
  const auto data = waves(20, 0.1);
  const auto fit = [&](const pl::GpFitOptions& options) {
    return pl::fit_gaussian_process(pl::Rbf{}, data, 0.5, options);
  };
  CHECK_FALSE(fit({.max_iterations = 1}).converged());
  CHECK(fit({.max_iterations = 1}).iterations() == 1);
  const auto second = [](const pl::Progress& progress) { return progress.done < 2; };
  CHECK_THROWS_WITH(fit({.progress = second}), says("fit_gaussian_process: cancelled at step 2"));
  int calls = 0;
  const auto later = [&](const pl::Progress& /*progress*/) { return ++calls < 10; };
  CHECK_THROWS_AS(fit({.solve = {.progress = later}}), pl::Cancelled);
  CHECK_THROWS_WITH(fit({.tolerance = -1}), says("tolerance"));
  CHECK_THROWS_WITH(fit({.min_noise = 1}), says("the starting noise 0.5 is below min_noise, 1"));
  CHECK_THROWS_WITH(pl::fit_gaussian_process(pl::Rbf{.lengthscale = -1}, data, 0.5),
                    says("lengthscale must be positive"));
}
