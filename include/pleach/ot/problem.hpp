// From what a user passes to a checked problem: packed points, weights and classes.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/types.hpp>
#include <pleach/ot/bind.hpp>
#include <pleach/ot/marginal.hpp>
#include <pleach/ot/measure.hpp>
#include <pleach/ot/strips.hpp>
#include <pleach/pairwise/points.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <concepts>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace pleach::detail {

template <class X>
using FeatureScalar =
    typename std::remove_cvref_t<decltype(features_of({}, std::declval<const X&>()))>::Scalar;

/// Float if both sides are, and otherwise double.
template <class X, class Y>
using TransportScalar =
    std::common_type_t<EngineScalar<FeatureScalar<X>>, EngineScalar<FeatureScalar<Y>>>;

/// Whatever stands in a cost's place and is not the options. `bind_cost` says if it is no cost.
template <class Cost, class Options>
concept NotOptions = !std::same_as<Cost, Options>;

/// One side of a problem.
template <class S>
struct Cloud {
  Points<S> points;
  std::optional<Eigen::VectorXd> weights{};
  std::optional<Eigen::MatrixXd> labels{};
};

template <class S, class X>
Cloud<S> to_cloud(std::string_view operation, std::string_view name, const X& x) {
  Cloud<S> cloud{Points<S>::checked(operation, name, features_of(operation, x))};
  if constexpr (is_measure<X>) {
    cloud.weights = x.weights;
    cloud.labels = x.labels;
  }
  return cloud;
}

/// Points that only a cost matrix knows about.
template <class S>
Cloud<S> nameless_cloud(Index count, std::optional<Eigen::VectorXd> weights = {}) {
  return {Points<S>(count, 0, [](Index /*i*/, Index /*k*/) { return S{0}; }), std::move(weights)};
}

/// The number of each point's label, among the distinct labels of both sides.
struct Classes {
  Indices source;
  Indices target;
  Index count = 0;
};

/// The labels' type is a template parameter so that only programs that transport compile this.
template <class Labels>
Classes number_classes(std::string_view operation, const Labels& x, const Labels& y) {
  require(x.cols() == y.cols(), "{}: the source's labels have {} columns but the target's have {}",
          operation, x.cols(), y.cols());
  require_finite(operation, "the source's label", x);
  require_finite(operation, "the target's label", y);
  const auto label = [&](Index i, Index k) { return i < x.rows() ? x(i, k) : y(i - x.rows(), k); };
  const auto before = [&](Index i, Index j) {
    Index k = 0;
    while (k < x.cols() && label(i, k) == label(j, k)) ++k;
    return k < x.cols() && label(i, k) < label(j, k);
  };
  std::vector<Index> order(to_size(x.rows() + y.rows()));
  std::iota(order.begin(), order.end(), Index{0});
  std::sort(order.begin(), order.end(), before);
  Classes classes{Indices(x.rows()), Indices(y.rows())};
  for (std::size_t k = 0; k < order.size(); ++k) {
    const Index i = order[k];
    if (k == 0 || before(order[k - 1], i)) ++classes.count;
    (i < x.rows() ? classes.source[i] : classes.target[i - x.rows()]) = classes.count - 1;
  }
  return classes;
}

/// Two sides that have been checked against each other.
template <class S>
class Problem {
 public:
  Problem(std::string_view operation, Cloud<S> source, Cloud<S> target)
      : operation_(operation), source_(std::move(source)), target_(std::move(target)) {
    check("source", source_);
    check("target", target_);
    require(source_.labels.has_value() == target_.labels.has_value(),
            "{}: only the {} has labels; give them to both sides or to neither", operation,
            source_.labels ? "source" : "target");
    if (source_.labels) classes_ = number_classes(operation, *source_.labels, *target_.labels);
  }

  [[nodiscard]] std::string_view operation() const { return operation_; }
  [[nodiscard]] const Cloud<S>& source() const { return source_; }
  [[nodiscard]] const Cloud<S>& target() const { return target_; }
  [[nodiscard]] const std::optional<Classes>& classes() const { return classes_; }

  /// Whether the two sides are the same in every way.
  [[nodiscard]] bool is_symmetric() const {
    const Points<S>& x = source_.points;
    const Points<S>& y = target_.points;
    return x.size() == y.size() && x.dim() == y.dim() && x.matrix() == y.matrix() &&
           weights_of(source_) == weights_of(target_) &&
           (!classes_ || classes_->source == classes_->target);
  }

  /// The rows of a cost between the sides, in the scalar W.
  template <class W, class Cost>
  [[nodiscard]] CostRows<W> rows(const Cost& cost) const {
    check_cost(operation_, cost, source_.points, target_.points);
    CostRows<W> all = bind_cost<W>(cost, source_.points, target_.points);
    return classes_ ? all.within(classes_->source, classes_->target) : all;
  }

  /// The weights a and b. With labels each class must balance by itself, which two random batches
  /// do not, so targets without weights of their own share out the mass of their class's sources.
  [[nodiscard]] std::pair<Eigen::VectorXd, Eigen::VectorXd> weights(bool balanced) const {
    Eigen::VectorXd a = weights_of(source_);
    Eigen::VectorXd b = weights_of(target_);
    if (classes_ && (balanced || !target_.weights)) balance_classes(a, b);
    return {std::move(a), std::move(b)};
  }

 private:
  void check(std::string_view side, const Cloud<S>& cloud) const {
    const Index count = cloud.points.size();
    require(count > 0, "{}: the {} has no rows", operation_, side);
    if (cloud.weights) {
      check_weights(operation_, side, *cloud.weights, count);
      require(cloud.weights->sum() > 0, "{}: the {}'s weights are all zero", operation_, side);
    }
    if (cloud.labels) {
      require(cloud.labels->rows() == count, "{}: the {} has {} rows but {} labels", operation_,
              side, count, cloud.labels->rows());
    }
  }

  static Eigen::VectorXd weights_of(const Cloud<S>& cloud) {
    if (cloud.weights) return *cloud.weights;
    const Index count = cloud.points.size();
    return Eigen::VectorXd::Constant(count, 1 / static_cast<double>(count));
  }

  static std::string label_at(const Cloud<S>& cloud, Index i) {
    std::string text;
    for (Index k = 0; k < cloud.labels->cols(); ++k) {
      text += fmt::format("{}{}", k == 0 ? "" : " ", (*cloud.labels)(i, k));
    }
    return text;
  }

  void balance_classes(const Eigen::VectorXd& a, Eigen::VectorXd& b) const {
    Eigen::VectorXd supply = Eigen::VectorXd::Zero(classes_->count);
    Eigen::VectorXd demand = supply;
    for (Index i = 0; i < a.size(); ++i) supply[classes_->source[i]] += a[i];
    for (Index j = 0; j < b.size(); ++j) demand[classes_->target[j]] += b[j];
    for (Index i = 0; i < a.size(); ++i) {
      if (a[i] == 0 || demand[classes_->source[i]] > 0) continue;
      fail("{}: row {} of the source has the label {}, which no target with weight has", operation_,
           i, label_at(source_, i));
    }
    for (Index j = 0; j < b.size(); ++j) {
      const Index c = classes_->target[j];
      if (target_.weights && !same_mass(supply[c], demand[c])) {
        fail("{}: the label {} has mass {} in the source but {} in the target", operation_,
             label_at(target_, j), supply[c], demand[c]);
      }
      if (b[j] > 0) b[j] *= supply[c] / demand[c];
    }
  }

  std::string_view operation_;
  Cloud<S> source_;
  Cloud<S> target_;
  std::optional<Classes> classes_;
};

template <class X, class Y, class S = TransportScalar<X, Y>>
Problem<S> to_problem(std::string_view operation, const X& x, const Y& y) {
  return {operation, to_cloud<S>(operation, "the source", x),
          to_cloud<S>(operation, "the target", y)};
}

}  // namespace pleach::detail
