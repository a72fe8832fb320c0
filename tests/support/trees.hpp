// Trees of every kind, and seeded samples of them, for the laws of tree/, batch/ and grad/.
#pragma once

#include <pleach/core/random.hpp>
#include <pleach/tree.hpp>

#include "support/testing.hpp"

#include <Eigen/Geometry>

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

namespace trees {

struct Sphere {
  Eigen::Vector3d center;
  double radius;
};

/// A class with a constructor and private members.
class Line {
 public:
  Line(double gradient, double intercept) : gradient_(gradient), intercept_(intercept) {}
  [[nodiscard]] double y(double x) const { return (gradient_ * x) + intercept_; }

 private:
  double gradient_;
  double intercept_;

 public:
  using TreeFields = pl::Fields<&Line::gradient_, &Line::intercept_>;
};

/// Someone else's class, with getters alone.
class Interval {
 public:
  Interval(double low, double high) : ends_{low, high} {}
  [[nodiscard]] double low() const { return ends_[0]; }
  [[nodiscard]] double high() const { return ends_[1]; }

 private:
  std::array<double, 2> ends_;
};

}  // namespace trees

template <>
struct pleach::TreeTraits<trees::Interval>
    : pleach::Fields<&trees::Interval::low, &trees::Interval::high> {};

namespace trees {

/// A leaf derived from an Eigen type.
struct Weights : Eigen::VectorXd {
  Weights() = default;
  explicit Weights(Eigen::VectorXd values) : Eigen::VectorXd(std::move(values)) {}
};

enum class Activation : std::uint8_t { relu, tanh };

template <class S>
struct Layer {
  Eigen::Matrix<S, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> weight;
  std::optional<pl::Vector<S>> bias;
  Activation activation = Activation::relu;
};

template <class S>
struct Network {
  std::string name;
  std::vector<Layer<S>> layers;
  std::unordered_map<std::string, S> gains;
  int epoch = 0;
  pl::Key key;
};

struct Recursive {
  float value;
  std::vector<Recursive> children;
};

struct Classes {
  Line line;
  Interval interval;
  Weights weights;
  Eigen::Quaterniond rotation;
  pl::Static<double> unit;
};

inline double affine(double a, double b, double x) { return (a * x) + b; }
using Bound = pl::Partial<double (*)(double, double, double), double, double>;
using Containers = std::tuple<std::pair<float, int>, std::array<double, 2>, std::map<int, double>,
                              std::vector<bool>, Bound>;

inline Sphere example(std::type_identity<Sphere> /*type*/) { return {{1, 2, 3}, 4}; }

inline Network<double> example(std::type_identity<Network<double>> /*type*/) {
  return {"net",
          {{pts(2, 3, 1), pl::Vector<double>(pts(2, 1, 2)), Activation::tanh},
           {pts(1, 2, 3), std::nullopt, Activation::relu}},
          {{"out", 2.0}, {"in", 0.5}},
          7,
          pl::Key{42}};
}

inline Recursive example(std::type_identity<Recursive> /*type*/) {
  return {1, {{2, {}}, {3, {{4, {}}}}}};
}

inline Classes example(std::type_identity<Classes> /*type*/) {
  return {{2, 1}, {-1, 1}, Weights(pts(3, 1, 4)), Eigen::Quaterniond::Identity(), {0.3048}};
}

inline Containers example(std::type_identity<Containers> /*type*/) {
  return {{1.5F, 2}, {3, 4}, {{9, 5.0}, {-1, 6.0}}, {true, false}, Bound(affine, 2, 1)};
}

template <class T>
T example() {
  return example(std::type_identity<T>{});
}

/// The example of a T with its floating-point leaves drawn afresh, all exact in float.
template <class T>
T sample(unsigned seed) {
  const T like = example<T>();
  return pl::unravel(like, pts(pl::ravel_size(like), 1, seed));
}

template <class T>
std::vector<T> samples(unsigned count) {
  std::vector<T> all;
  for (unsigned seed = 1; seed <= count; ++seed) all.push_back(sample<T>(seed));
  return all;
}

/// Equality of every leaf, key and static value.
template <class T>
bool identical(const T& a, const T& b) {
  return pl::approx_equal(a, b, {.relative = 0, .absolute = 0});
}

template <class T>
std::string text(const T& tree) {
  return fmt::format("{}", pl::show(tree));
}

using Paths = std::vector<std::string>;

}  // namespace trees
