// The Sinkhorn divergence in reverse mode. Its plans are optimal, so its gradient needs only them,
// and not the iterations that found them.
#pragma once

#include <pleach/adjoint/variables.hpp>
#include <pleach/core/types.hpp>
#include <pleach/grad/reverse.hpp>
#include <pleach/ot.hpp>

#include <utility>

namespace pleach {

/// What `sinkhorn_divergence` gives in reverse mode: a `Divergence` whose value is a variable.
template <class V, class Plain>
class TapedDivergence : public Plain {
 public:
  /// Made by `sinkhorn_divergence`.
  TapedDivergence(Plain plain, const V& value) : Plain(std::move(plain)), value_(value) {}

  /// The divergence, on the tape.
  [[nodiscard]] V value() const { return value_; }

 private:
  V value_;
};

namespace detail {

/// The points of one side if they are variables, and the side with plain numbers.
template <class X>
auto split_cloud(const X& x) {
  if constexpr (!CloudOfVars<X>) {
    return std::pair<None, const X&>(none, x);
  } else if constexpr (Dense<X>) {
    const auto points = variables_in<typename X::Scalar>(x);
    return std::pair(points, pleach::value_of(points));
  } else {
    const auto [points, values] = split_cloud(x.points);
    return std::pair(points, Measure<Bare<decltype(values)>>{values, x.weights, x.labels});
  }
}

/// Puts a plain divergence on the tape, as a function of the points that are variables.
template <class Plain, class Source, class Target>
auto taped_divergence(Plain plain, const Source& source, const Target& target) {
  const auto rule = [&]<class Sides>(const Sides& /*at*/) {
    return std::pair(plain.value(), [plain](double cotangent) {
      using T = RealOf<Sides>;
      Sides by;
      if constexpr (Dense<Source>)
        by.first = T(cotangent) * plain.source_gradient().template cast<T>();
      if constexpr (Dense<Target>)
        by.second = T(cotangent) * plain.target_gradient().template cast<T>();
      return by;
    });
  };
  const auto value = custom_vjp(rule)(std::pair(source, target));
  return TapedDivergence(std::move(plain), value);
}

template <class Plain, class X>
auto taped_with_source(const Plain& earlier, const X& x) {
  const auto source = split_cloud(x);
  return taped_divergence(earlier.with_source(source.second), source.first, none);
}

}  // namespace detail

/// `sinkhorn_divergence`, where the points of either side are variables. The gradient is that of
/// `source_gradient` and `target_gradient`: epsilon and the cost scale count as constants.
template <class X, class Y, detail::NotOptions<SinkhornOptions> Cost>
  requires detail::CloudOfVars<X> || detail::CloudOfVars<Y>
[[nodiscard]] auto sinkhorn_divergence(const X& x, const Y& y, Cost cost,
                                       const SinkhornOptions& options = {}) {
  const auto source = detail::split_cloud(x);
  const auto target = detail::split_cloud(y);
  return detail::taped_divergence(
      pleach::sinkhorn_divergence(source.second, target.second, std::move(cost), options),
      source.first, target.first);
}

}  // namespace pleach
