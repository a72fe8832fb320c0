// Centring and scaling by the statistics of training data.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>
#include <pleach/data/dataset.hpp>
#include <pleach/data/split.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>
#include <vector>

namespace pleach {

/// Options of `fit_normalizer`.
struct NormalizerOptions {
  /// How many standard deviations become 1.
  double k = 1;
  /// Whether all columns share one mean and one scale, as suits the pixels of an image.
  bool overall = false;
};

namespace detail {
template <class M, class F>
void for_each_cell(const M& matrix, F f);
template <class Data>
const auto& fitted_part(const Data& data);
}  // namespace detail

/// The map from x to (x - mean) / scale, column by column. It is a tree, so it can be saved.
///
/// It takes a matrix, a Dataset, of which it changes X, or Splits of either. The arithmetic is in
/// double; the result has the input's scalar type, or double if that is an integer.
struct Normalizer {
  Vector<double> mean{};   ///< One for each column.
  Vector<double> scale{};  ///< k standard deviations, or 1 for a column constant but for rounding.

  /// (x - mean) / scale.
  template <class Data>
  [[nodiscard]] auto apply(const Data& data) const {
    return map(data, [this](double x, Index j) { return (x - mean[j]) / scale[j]; });
  }

  /// z * scale + mean, which undoes `apply`.
  template <class Data>
  [[nodiscard]] auto invert(const Data& data) const {
    return map(data, [this](double z, Index j) { return (z * scale[j]) + mean[j]; });
  }

 private:
  template <class Data, class F>
  [[nodiscard]] auto map(const Data& data, const F& f) const {
    if constexpr (detail::is_instance<Data, Splits>) {
      return Splits{map(data.train, f), map(data.validation, f), map(data.test, f)};
    } else if constexpr (detail::is_instance<Data, Dataset>) {
      return Dataset(map(data.X(), f), data.y());
    } else {
      const auto& x = detail::fitted_part(data).eval();
      detail::require(x.size() == 0 || mean.size() > 0,
                      "Normalizer: it is empty: make one with fit_normalizer");
      detail::require(
          x.rows() == 0 || (x.cols() == mean.size() && x.cols() == scale.size()),
          "Normalizer: it was fitted to {} columns, but the data is {} x {}: each point is a row",
          mean.size(), x.rows(), x.cols());
      for (Index j = 0; j < scale.size(); ++j)
        detail::require_positive("Normalizer", "scale", scale[j]);
      using Given = typename Data::Scalar;
      using S = std::conditional_t<std::is_floating_point_v<Given>, Given, double>;
      auto result = x.template cast<S>().eval();
      detail::for_each_cell(result, [&](Index i, Index j) {
        result(i, j) = static_cast<S>(f(static_cast<double>(result(i, j)), j));
      });
      return result;
    }
  }
};

/// The normaliser that gives each column of `data` mean 0 and population standard deviation 1 / k.
/// Of a Dataset it reads X, and of Splits the training part only. Throws on a NaN or an infinity.
template <class Data>
[[nodiscard]] Normalizer fit_normalizer(const Data& data, const NormalizerOptions& options = {}) {
  const auto& x = detail::fitted_part(data).eval();
  detail::require_positive("fit_normalizer", "k", options.k);
  detail::require(x.size() > 0, "fit_normalizer: the data is empty: {} x {}", x.rows(), x.cols());
  detail::require_finite("fit_normalizer", "the data", x);

  // Sums are taken in units of a power of two near the largest value, so that no square overflows
  // or vanishes, and from the first value, so that those of a constant column are exactly zero.
  struct Moments {
    double largest = std::numeric_limits<double>::min();
    double unit = 0;
    double first = 0;
    double center = 0;
    double squares = 0;
  };
  std::vector<Moments> all(options.overall ? 1 : detail::to_size(x.cols()));
  const auto of = [&](Index j) -> Moments& {
    return all[options.overall ? 0 : detail::to_size(j)];
  };
  const auto for_each_value = [&](auto add) {
    detail::for_each_cell(x, [&](Index i, Index j) { add(of(j), static_cast<double>(x(i, j))); });
  };
  const auto count = static_cast<double>(options.overall ? x.size() : x.rows());
  for_each_value(
      [](Moments& m, double value) { m.largest = std::max(m.largest, std::abs(value)); });
  for (Index j = 0; j < std::ssize(all); ++j) {
    of(j).unit = std::ldexp(1.0, std::min(std::ilogb(of(j).largest), 1000));
    of(j).first = static_cast<double>(x(0, j)) / of(j).unit;
  }
  for_each_value([](Moments& m, double value) { m.center += (value / m.unit) - m.first; });
  for (Moments& m : all) m.center = m.first + (m.center / count);
  for_each_value([](Moments& m, double value) {
    const double deviation = (value / m.unit) - m.center;
    m.squares += deviation * deviation;
  });

  // Values that differ by rounding alone, as 0.1 + 0.2 and 0.3 do, make a constant column.
  using Given = typename std::remove_cvref_t<decltype(x)>::Scalar;
  constexpr auto rounding = 2 * static_cast<double>(std::numeric_limits<Given>::epsilon());
  Normalizer normalizer{Vector<double>(x.cols()), Vector<double>(x.cols())};
  for (Index j = 0; j < x.cols(); ++j) {
    const double deviation = std::sqrt(of(j).squares / count);
    const double scale = options.k * deviation * of(j).unit;
    normalizer.mean[j] = of(j).center * of(j).unit;
    normalizer.scale[j] = deviation > rounding * std::abs(of(j).center) && scale > 0 ? scale : 1;
  }
  return normalizer;
}

namespace detail {

/// Calls `f(i, j)` for each coefficient of a matrix, in the order that they are stored.
template <class M, class F>
void for_each_cell(const M& matrix, F f) {
  for (Index outer = 0; outer < matrix.outerSize(); ++outer) {
    for (Index inner = 0; inner < matrix.innerSize(); ++inner) {
      M::IsRowMajor ? f(outer, inner) : f(inner, outer);
    }
  }
}

/// The matrix of a data set that a normaliser is fitted to: X, and of the training split only.
template <class Data>
const auto& fitted_part(const Data& data) {
  if constexpr (is_instance<Data, Splits>) {
    return fitted_part(data.train);
  } else if constexpr (is_instance<Data, Dataset>) {
    return fitted_part(data.X());
  } else {
    static_assert(
        Dense<Data>,
        "pleach: a Normalizer works on a matrix, a Dataset whose X is one, or Splits of either");
    return data;
  }
}

}  // namespace detail
}  // namespace pleach
