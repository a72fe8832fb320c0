// Adam (Kingma and Ba, 2015), a step at a time or run to the end.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/progress.hpp>
#include <pleach/core/types.hpp>
#include <pleach/grad/constraints.hpp>
#include <pleach/grad/minimum.hpp>
#include <pleach/tree/ravel.hpp>
#include <pleach/tree/traits.hpp>

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

namespace pleach {

/// Options of `Adam` and `adam`. The last three concern `adam` alone.
struct AdamOptions {
  double learning_rate = 1e-3;  ///< About how far a coefficient moves in one step.
  double beta1 = 0.9;           ///< The decay of the mean of the gradient.
  double beta2 = 0.999;         ///< The decay of the mean of its square.
  double epsilon = 1e-8;        ///< Added to the root of that mean.
  double weight_decay = 0;      ///< Decoupled, as in AdamW.
  double tolerance = 1e-5;      ///< Stops when no entry of the gradient is larger.
  Index max_iterations = 1000;  ///< The most steps.
  ProgressCallback progress{};  ///< Told the gradient's norm after each step.
};

/// The state of Adam for parameters of type T, for a training loop of your own. It is a tree, so it
/// can be saved beside the parameters, with its options. Of those, only the learning rate is a
/// leaf, since a schedule changes it.
template <class T>
class Adam {
 public:
  /// Ready for the first step on parameters shaped as `like`.
  explicit Adam(const T& like, const AdamOptions& options = {})
      : mean_(pleach::zeros_like(like)),
        mean_square_(mean_),
        beta1_{options.beta1},
        beta2_{options.beta2},
        epsilon_{options.epsilon},
        weight_decay_{options.weight_decay} {
    set_learning_rate(options.learning_rate);
    detail::require_positive("Adam", "epsilon", options.epsilon);
    detail::require_nonnegative("Adam", "weight_decay", options.weight_decay);
    for (const double& beta : {options.beta1, options.beta2}) {
      detail::require(detail::is_finite(beta) && beta >= 0 && beta < 1,
                      "Adam: beta1 and beta2 must be in [0, 1), not {}", beta);
    }
  }

  /// Moves the floating-point leaves of `parameters` one step against `gradient`. Throws, and
  /// changes nothing, if the gradient is not finite or the trees differ.
  void step(T& parameters, const T& gradient) {
    using namespace detail;  // NOLINT(google-build-using-namespace)
    const Path root("Adam::step");
    const auto check = []<class L>(const Path& path, const L& leaf, const auto&... /*others*/) {
      if constexpr (RealLeaf<L>) {
        if (all_finite(coefficients(leaf))) return;
        fail("Adam::step: the gradient is not finite at {}", path.quoted());
      }
    };
    walk(root, check, gradient, parameters, mean_, mean_square_);

    const double beta1 = *beta1_;
    const double beta2 = *beta2_;
    const auto count = static_cast<double>(++steps_);
    const double rate = learning_rate_ / (1 - std::pow(beta1, count));
    const double unbias = 1 / std::sqrt(1 - std::pow(beta2, count));
    const double shrink = 1 - (learning_rate_ * *weight_decay_);
    update(
        mean_,
        [&]<class L, class S = ScalarOf<L>>(L& m, const L& g, const L& x) {
          flat(m) = blend(S(beta1), flat(m), S(1 - beta1), flat(tangents(g, x, x)));
        },
        gradient, parameters);
    update(
        mean_square_,
        [&]<class L, class S = ScalarOf<L>>(L& v, const L& g, const L& x) {
          flat(v) = blend(S(beta2), flat(v), S(1 - beta2), flat(tangents(g, x, x)).square());
        },
        gradient, parameters);
    update(
        parameters,
        [&]<class L, class S = ScalarOf<L>>(L& x, const L& m, const L& v) {
          [[maybe_unused]] const std::conditional_t<ConstrainedLeaf<L>, L, L&> start = x;
          flat(x) = (S(shrink) * flat(x)) -
                    (S(rate) * flat(m) / ((S(unbias) * flat(v).sqrt()) + S(*epsilon_)));
          if constexpr (ConstrainedLeaf<L>) project(x, start);
        },
        mean_, mean_square_);
  }

  /// The steps taken so far.
  [[nodiscard]] Index steps() const { return steps_; }

  /// The learning rate of the next step.
  [[nodiscard]] double learning_rate() const { return learning_rate_; }

  /// Changes the learning rate, as a schedule does.
  void set_learning_rate(double rate) {
    detail::require_nonnegative("Adam", "learning_rate", rate);
    learning_rate_ = rate;
  }

 private:
  /// a x + b y. A subnormal result becomes 0, because arithmetic on subnormals is slow.
  template <class S, class X, class Y>
  static auto blend(S a, const X& x, S b, const Y& y) {
    return ((a * x) + (b * y)).unaryExpr([](S z) {
      return std::abs(z) < std::numeric_limits<S>::min() ? S(0) : z;
    });
  }

  /// Calls `f(leaf, other_leaves...)` for each floating-point leaf.
  template <class F, class... Others>
  static void update(T& tree, const F& f, const Others&... others) {
    const auto visit = [&]<class L>(const detail::Path& /*path*/, L& leaf, const auto&... rest) {
      if constexpr (detail::RealLeaf<L>) f(leaf, rest...);
    };
    detail::walk(detail::Path("Adam::step"), visit, tree, others...);
  }

  /// A leaf's coefficients, in the order of their storage.
  template <class L>
  static auto flat(L&& leaf) {
    auto&& values = coefficients(leaf);
    return Eigen::Array<detail::ScalarOf<L>, Eigen::Dynamic, 1>::Map(values.data(), values.size());
  }

  T mean_;
  T mean_square_;
  std::int64_t steps_ = 0;
  double learning_rate_ = 0;
  Static<double> beta1_;
  Static<double> beta2_;
  Static<double> epsilon_;
  Static<double> weight_decay_;

 public:
  /// Its leaves are under "mean" and "mean_square", then "steps" and "learning_rate".
  using TreeFields = Fields<&Adam::mean_, &Adam::mean_square_, &Adam::steps_, &Adam::learning_rate_,
                            &Adam::beta1_, &Adam::beta2_, &Adam::epsilon_, &Adam::weight_decay_>;
};

/// Minimises by Adam from `start`. `value_and_gradient(x)` returns a number and a tree shaped as x,
/// as `value_and_grad(f)` does. Throws if they are not finite at `start`; if they stop being finite
/// later, the search ends unconverged at the last point where they were.
template <class F, class X>
[[nodiscard]] auto adam(F&& value_and_gradient, const X& start, const AdamOptions& options = {}) {
  using T = detail::Evaluated<X>;
  using Flat = Vector<detail::SearchScalar<T>>;
  detail::require_search_options("adam", options.tolerance, options.max_iterations);
  const T& like = start;
  auto point = detail::evaluate_at("adam", value_and_gradient, like, like);
  detail::require(point.finite(), "adam: the value or the gradient is not finite at the start");
  Adam<Flat> state(point.x, options);
  Flat x = point.x;
  detail::SearchStatus status{.evaluations = 1};
  while (point.gradient_norm() > options.tolerance && status.iterations < options.max_iterations) {
    state.step(x, point.gradient);
    auto next = detail::evaluate_at("adam", value_and_gradient, pleach::unravel(like, x), like);
    ++status.evaluations;
    if (!next.finite()) {
      status.reason = StopReason::not_finite;
      break;
    }
    point = std::move(next);
    if constexpr (detail::has_constraints<T>) x = point.x;
    detail::report(options.progress,
                   {"adam", ++status.iterations, options.max_iterations, point.gradient_norm()});
  }
  status.value = static_cast<double>(point.value);
  status.gradient_norm = point.gradient_norm();
  if (status.gradient_norm <= options.tolerance) status.reason = StopReason::tolerance;
  return Minimum<T>(pleach::unravel(like, point.x), status);
}

}  // namespace pleach
