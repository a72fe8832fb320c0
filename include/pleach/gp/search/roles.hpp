// What each hyperparameter of a kernel does, so that a fit can set it by the scales of the data.
#pragma once

#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>
#include <pleach/gp/search/coordinates.hpp>
#include <pleach/gp/search/survey.hpp>
#include <pleach/kernel/evaluation/fold_kernel.hpp>
#include <pleach/kernel/evaluation/profile.hpp>
#include <pleach/kernel/functions/algebra.hpp>
#include <pleach/kernel/functions/kernels.hpp>
#include <pleach/kernel/functions/lengthscale.hpp>
#include <pleach/tree.hpp>

#include <algorithm>
#include <cmath>
#include <functional>
#include <type_traits>
#include <utility>
#include <vector>

namespace pleach::detail {

/// A hyperparameter that sets a distance along some columns: a lengthscale or a period.
struct Length {
  Index index;  ///< Among the ravelled hyperparameters.
  std::vector<Index> columns;
  double distance;   ///< What it is at the start.
  Index owner;       ///< The first index of the kernel that it belongs to.
  Index width;       ///< The columns that this kernel sees.
  double power = 1;  ///< The hyperparameter goes as the distance to this power.
};

/// The variance of a kernel: `factor` times the sum or the product of its parts.
struct Term {
  double factor = 1;
  std::vector<Index> amplitudes{};  ///< Free hyperparameters that, together, scale the factor.
  double power = 1;                 ///< They go as the factor to this power.
  std::vector<Term> parts{};
  bool sum = false;
  bool constant = false;  ///< It ignores the points.
  double length = 0;      ///< Its lengthscale at the start, or 0 if it has none.

  /// Whether free hyperparameters can scale all of it.
  [[nodiscard]] bool scalable() const {
    const auto can = [](const Term& part) { return part.factor == 0 || part.scalable(); };
    return !amplitudes.empty() || (sum ? std::all_of(parts.begin(), parts.end(), can)
                                       : std::any_of(parts.begin(), parts.end(), can));
  }
};

/// The roles of a kernel's free hyperparameters.
class Roles {
 public:
  Term whole;
  std::vector<Length> lengths;
  std::vector<Length> periods;
  /// The start, with the hyperparameters that are not lengths, periods or amplitudes set to suit
  /// the data. The terms' factors are those at these values.
  Vector<double> base;

  template <class K>
  Roles(const K& kernel, const Coordinates& coordinates, const std::vector<ColumnScale>& inputs,
        const std::vector<ColumnScale>& outputs)
      : base(coordinates.start()),
        coordinates_(&coordinates),
        inputs_(&inputs),
        outputs_(&outputs) {
    whole = describe(kernel, 0, indices_below(std::ssize(inputs)));
  }

 private:
  using Columns = std::vector<Index>;
  /// A function kernel of its ravelled hyperparameters and two points.
  using Function =
      std::function<double(const Vector<double>&, const Vector<double>&, const Vector<double>&)>;

  /// The kernel's hyperparameters begin at `first`, and it sees these columns of X.
  template <class K>
  Term describe(const K& kernel, Index first, const Columns& columns) {
    if constexpr (is_instance<K, Sum> || is_instance<K, Product>) {
      Term left = describe(kernel.left, first, columns);
      Term right = describe(kernel.right, first + ravel_size(kernel.left), columns);
      return joined({std::move(left), std::move(right)}, is_instance<K, Sum>);
    } else if constexpr (is_instance<K, Scaled>) {
      return scaled(amplitude(first), describe(kernel.kernel, first + 1, columns));
    } else if constexpr (is_instance<K, OnColumns>) {
      return describe(kernel.kernel, first, chosen_columns(kernel, columns));
    } else if constexpr (is_instance<K, Multitask>) {
      return scaled(tasks(first + ravel_size(kernel.kernel), kernel.tasks.rows()),
                    describe(kernel.kernel, first, columns));
    } else if constexpr (std::is_same_v<K, Constant>) {
      return scaled(amplitude(first), {.constant = true});
    } else if constexpr (std::is_same_v<K, Linear>) {
      // The variance is set by the columns' deviations. Their means count only if they are so
      // large that rounding would swamp the noise.
      return scaled(amplitude(first), {.factor = mean_square(columns, 1e-6)});
    } else if constexpr (std::is_same_v<K, Polynomial>) {
      const double square = mean_square(columns, 1);
      reset(first, square);
      return {.factor = std::pow(square + base[first], *kernel.degree.value)};
    } else if constexpr (std::is_same_v<K, Periodic>) {
      const Index count = kernel.lengthscale.size();
      for (Index k = 0; k < count; ++k) reset(first + k, std::sqrt(std::ssize(columns)));
      add_lengths(periods, kernel.period, first + count, columns);
      return {};
    } else if constexpr (FunctionKernel<K>) {
      return probed([&](const auto& values, const auto& x,
                        const auto& y) -> double { return unravel(kernel, values)(x, y); },
                    ravel<double>(kernel), first, columns);
    } else {
      const Lengthscale given(kernel.lengthscale);
      if constexpr (std::is_same_v<K, RationalQuadratic>) reset(first + given.size(), 1);
      Term term{.length = add_lengths(lengths, given, first, columns)};
      if constexpr (GenericProfile<K>) {
        // A profile's own hyperparameters may include a variance.
        const auto at_zero = [&](const Vector<double>& values) {
          return detail::bind<double>(unravel(kernel, values))(0.0);
        };
        add_amplitudes(term, at_zero, ravel<double>(kernel), first);
      }
      return term;
    }
  }

  [[nodiscard]] bool is_free(Index k) const { return coordinates_->is_free(k) && base[k] > 0; }

  void reset(Index k, double value) {
    if (is_free(k) && value > 0) base[k] = value;
  }

  [[nodiscard]] Term amplitude(Index k) const {
    return {.factor = base[k], .amplitudes = is_free(k) ? Columns{k} : Columns{}};
  }

  static Term scaled(Term outer, Term inner) {
    outer.constant = inner.constant;
    outer.length = inner.length;
    outer.parts.push_back(std::move(inner));
    return outer;
  }

  /// A sum of sums becomes one sum, so that its parts share alike.
  static Term joined(const std::vector<Term>& parts, bool sum) {
    Term term{.sum = sum, .constant = true, .length = parts.front().length};
    for (const Term& part : parts) {
      term.constant &= part.constant;
      term.length = sum ? std::max(term.length, part.length) : std::min(term.length, part.length);
      if (sum && part.sum) {
        term.parts.insert(term.parts.end(), part.parts.begin(), part.parts.end());
      } else {
        term.parts.push_back(part);
      }
    }
    return term;
  }

  /// The mean of |x|^2, with the share of the columns' means weighted.
  [[nodiscard]] double mean_square(const Columns& columns, double weight) const {
    double sum = 0;
    for (const Index k : columns) {
      const ColumnScale& scale = (*inputs_)[to_size(k)];
      sum += (scale.deviation * scale.deviation) + (weight * scale.mean * scale.mean);
    }
    return sum;
  }

  /// A matrix of tasks starts with the outputs uncorrelated, each at its own variance.
  Term tasks(Index first, Index order) {
    Term term{.factor = 0};
    const bool free = coordinates_->is_free(first) && order == std::ssize(*outputs_);
    for (Index e = 0; e < order * order; ++e) {
      const bool diagonal = e % (order + 1) == 0;
      if (free) {
        term.amplitudes.push_back(first + e);
        const double deviation = (*outputs_)[to_size(e % order)].deviation;
        reset(first + e, deviation * deviation);
        if (!diagonal) base[first + e] = 0;
      }
      if (diagonal) term.factor += base[first + e] / static_cast<double>(order);
    }
    return term;
  }

  /// Adds the free ones among the `given` lengths to `list`. Returns the longest of all.
  double add_lengths(std::vector<Length>& list, const Lengthscale& given, Index first,
                     const Columns& columns) const {
    double longest = 0;
    for (Index k = 0; k < given.size(); ++k) {
      longest = std::max(longest, given[k]);
      if (!is_free(first + k) || columns.empty()) continue;
      list.push_back({first + k, given.size() == 1 ? columns : Columns{columns[to_size(k)]},
                      given[k], first, std::ssize(columns)});
    }
    return longest;
  }

  /// The exponent p for which doubling argument k multiplies f by 2^p; 0 unless f is positive.
  static double elasticity(const std::function<double(const Vector<double>&)>& f,
                           Vector<double> values, Index k) {
    const double before = f(values);
    values[k] *= 2;
    const double after = f(values);
    return before > 0 && after > 0 && is_finite(after / before) ? std::log2(after / before) : 0;
  }

  /// Finds the hyperparameters that raise the variance, and keeps them if they scale it together.
  void add_amplitudes(Term& term, const std::function<double(const Vector<double>&)>& variance,
                      const Vector<double>& values, Index first) const {
    term.factor = variance(values);
    Vector<double> doubled = values;
    Columns found;
    for (Index k = 0; k < values.size(); ++k) {
      if (!is_free(first + k) || elasticity(variance, values, k) < 1e-9) continue;
      found.push_back(first + k);
      doubled[k] *= 2;
    }
    for (const double degree : {1, 2}) {
      if (std::abs(variance(doubled) - (std::exp2(degree) * term.factor)) >= 1e-9 * term.factor)
        continue;
      term.amplitudes = found;
      term.power = 1 / degree;
    }
  }

  /// Finds the roles of a function kernel by evaluating it. A hyperparameter is a length for a
  /// column if the distance at which the correlation falls to 0.6 goes as a simple power of it.
  Term probed(const Function& kernel, const Vector<double>& values, Index first,
              const Columns& columns) {
    const Index width = std::ssize(columns);
    Vector<double> origin(width);
    Vector<double> typical(width);
    for (Index c = 0; c < width; ++c) {
      const ColumnScale& scale = (*inputs_)[to_size(columns[to_size(c)])];
      origin[c] = 0;
      typical[c] = scale.mean + scale.deviation;
    }
    Term term;
    add_amplitudes(
        term, [&](const Vector<double>& at) { return kernel(at, typical, typical); }, values,
        first);
    for (Index k = 0; k < values.size(); ++k) {
      Length length{first + k, {}, 0, first, width};
      for (Index c = 0; c < width && is_free(first + k); ++c) {
        const auto reach = [&](const Vector<double>& at) {
          Vector<double> point = origin;
          return first_crossing([&](double distance) {
            point[c] = distance;
            return kernel(at, origin, point) < 0.6 * kernel(at, origin, origin);
          });
        };
        const double exponent = elasticity(reach, values, k);
        const double octaves = exponent == 0 ? 2 : std::log2(std::abs(exponent));
        if (std::abs(octaves) > 1.001 || std::abs(octaves - std::round(octaves)) > 1e-4) continue;
        length.columns.push_back(columns[to_size(c)]);
        length.distance = reach(values);
        length.power = 1 / exponent;
      }
      term.length = std::max(term.length, length.distance);
      if (!length.columns.empty()) lengths.push_back(std::move(length));
    }
    return term;
  }

  /// The least distance within 2^-200 to 2^200 that is `beyond`, or 0 if there is none.
  static double first_crossing(const std::function<bool(double)>& beyond) {
    int exponent = -200;
    while (exponent < 200 && !beyond(std::ldexp(1.0, exponent))) ++exponent;
    if (std::abs(exponent) == 200) return 0;
    double high = std::ldexp(1.0, exponent);
    double low = high / 2;
    for (int step = 0; step < 24; ++step) {
      const double middle = (low + high) / 2;
      (beyond(middle) ? high : low) = middle;
    }
    return high;
  }

  const Coordinates* coordinates_;
  const std::vector<ColumnScale>* inputs_;
  const std::vector<ColumnScale>* outputs_;
};

}  // namespace pleach::detail
