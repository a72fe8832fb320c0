// What the optimisers share: their result, and their view of a tree as a vector.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>
#include <pleach/grad/constraints.hpp>
#include <pleach/tree/ravel.hpp>

#include <fmt/format.h>

#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>
#include <utility>

namespace pleach {

/// Why a search ended. The first two count as converged, and the last three concern
/// `fit_gaussian_process` alone. It prints as a phrase.
enum class StopReason : std::uint8_t {
  tolerance,         ///< No entry of the gradient is above the tolerance.
  no_gain,           ///< Steps gain less than `value_tolerance`, or than the value's own error.
  max_iterations,    ///< The steps ran out.
  no_descent,        ///< No step against the gradient lowers the value.
  not_finite,        ///< A step led to a NaN or an infinity.
  unsolved,          ///< Rounding, or the solver's `max_iterations`, left the likelihood in doubt.
  no_signal,         ///< y varies with X, but the best fit takes all of that for noise.
  constant_targets,  ///< y does not vary, so the likelihood has no maximum.
};

/// The reason as a phrase.
constexpr std::string_view to_string(StopReason reason) {
  switch (reason) {
    case StopReason::tolerance:
      return "the gradient is within the tolerance";
    case StopReason::no_gain:
      return "further steps gain too little";
    case StopReason::max_iterations:
      return "max_iterations was reached";
    case StopReason::no_descent:
      return "no step against the gradient lowers the value";
    case StopReason::not_finite:
      return "the value or the gradient stopped being finite";
    case StopReason::unsolved:
      return "the covariance could not be solved accurately";
    case StopReason::no_signal:
      return "the kernel explains none of the way that y varies with X";
    case StopReason::constant_targets:
      return "the targets are constant, but for any trend";
  }
  return "unknown";
}

/// Writes the phrase to a stream.
template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                             StopReason reason) {
  return out << to_string(reason);
}

namespace detail {

/// How a search ended.
struct SearchStatus {
  double value = 0;
  double gradient_norm = 0;
  Index iterations = 0;
  Index evaluations = 0;
  StopReason reason = StopReason::max_iterations;

  [[nodiscard]] bool converged() const {
    return reason == StopReason::tolerance || reason == StopReason::no_gain;
  }
};

}  // namespace detail

/// Where an optimiser stopped.
template <class T>
class Minimum {
 public:
  /// For the optimisers.
  Minimum(T solution, const detail::SearchStatus& status)
      : solution_(std::move(solution)), status_(status) {}

  /// The last point. A temporary gives a value.
  [[nodiscard]] const T& solution() const& { return solution_; }
  [[nodiscard]] T solution() && { return std::move(solution_); }

  /// The function's value there.
  [[nodiscard]] double value() const { return status_.value; }

  /// The largest magnitude in the gradient there.
  [[nodiscard]] double gradient_norm() const { return status_.gradient_norm; }

  /// Whether a tolerance was met.
  [[nodiscard]] bool converged() const { return status_.converged(); }

  /// Why it stopped.
  [[nodiscard]] StopReason stop_reason() const { return status_.reason; }

  /// The steps taken.
  [[nodiscard]] Index iterations() const { return status_.iterations; }

  /// The calls of the function.
  [[nodiscard]] Index evaluations() const { return status_.evaluations; }

 private:
  T solution_;
  detail::SearchStatus status_;
};

namespace detail {

/// A point of a search. The vectors are in `ravel`'s order.
template <class S>
struct SearchPoint {
  Vector<S> x;
  Vector<S> gradient;
  S value = 0;
  S error = 0;  ///< How far rounding, or chance, may have moved the value.

  [[nodiscard]] bool finite() const { return is_finite(value) && all_finite(gradient); }
  [[nodiscard]] double gradient_norm() const {
    return gradient.size() == 0 ? 0 : static_cast<double>(gradient.cwiseAbs().maxCoeff());
  }
};

/// The scalar that a search over a T computes in.
template <class T>
using SearchScalar = std::common_type_t<RealOf<T>, double>;

/// Evaluates a user's value-and-gradient function at the tree `at`, within the constraints of
/// `start`.
template <class F, class T>
SearchPoint<SearchScalar<T>> evaluate_at(const char* operation, F& value_and_gradient, const T& at,
                                         const T& start) {
  const T& x = projected(at, start);
  using S = SearchScalar<T>;
  using R = Evaluated<decltype(value_and_gradient(x))>;
  if constexpr (Leaf<R> || std::is_same_v<R, T>) {
    static_assert(always_false<F>,
                  "pleach: an optimiser needs a function that returns the value and the gradient, "
                  "as a pair: pass value_and_grad(f)");
    return {};
  } else {
    const auto [value, result] = value_and_gradient(x);
    const Evaluated<decltype(result)>& gradient = result;
    walk(Path(operation), Ignore{}, x, gradient);
    return {pleach::ravel<S>(x), pleach::ravel<S>(tangents(gradient, x, start)),
            static_cast<S>(value)};
  }
}

inline void require_search_options(const char* operation, const double& tolerance,
                                   Index max_iterations) {
  require_nonnegative(operation, "tolerance", tolerance);
  require(max_iterations >= 0, "{}: max_iterations must not be negative, not {}", operation,
          max_iterations);
}

}  // namespace detail
}  // namespace pleach

template <>
struct fmt::formatter<pleach::StopReason> : formatter<std::string_view> {
  template <class Context>
  auto format(pleach::StopReason reason, Context& context) const {
    return formatter<std::string_view>::format(pleach::to_string(reason), context);
  }
};
