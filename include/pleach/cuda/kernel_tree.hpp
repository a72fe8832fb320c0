// A kernel as a device evaluates it: a tree of the CPU's own profiles, over one list of features.
//
// A feature is a column of the points, or for a periodic kernel the cosine or the sine of one. Each
// leaf has a weight for every feature, zero for those that it does not see. Lengthscales and
// choices of columns are then the same thing, and no index into a point depends on the kernel's
// values.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/cuda/device.hpp>
#include <pleach/cuda/jobs.hpp>
#include <pleach/kernel/evaluation/fold_kernel.hpp>
#include <pleach/kernel/evaluation/profile.hpp>
#include <pleach/kernel/functions/algebra.hpp>
#include <pleach/kernel/functions/kernels.hpp>
#include <pleach/pairwise/distance.hpp>
#include <pleach/pairwise/fold.hpp>

#include <Eigen/Core>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <numbers>
#include <type_traits>
#include <utility>
#include <vector>

namespace pleach::detail::gpu {

/// The features that a kernel's leaves ask for, and each leaf's weights.
class Features {
 public:
  enum class Kind : std::uint8_t { plain, cosine, sine };

  /// Begins a leaf, and returns its number.
  int add_leaf() {
    inherited_ = list_.size();
    leaves_.emplace_back(inherited_, 0.0);
    return static_cast<int>(leaves_.size()) - 1;
  }

  /// Gives the latest leaf a feature, which it shares with earlier leaves where it can.
  void use(Index column, double weight, Kind kind = Kind::plain, double period = 0) {
    const Feature feature{column, kind, period};
    std::vector<double>& weights = leaves_.back();
    for (std::size_t k = 0; k < inherited_; ++k) {
      if (list_[k] != feature || weights[k] != 0) continue;
      weights[k] = weight;
      return;
    }
    list_.push_back(feature);
    weights.push_back(weight);
  }

  /// A row for each point. Angles are taken in double, so that a phase does not drift.
  template <class S>
  [[nodiscard]] Matrix<S> of(const Matrix<S>& x) const {
    Matrix<S> features = Matrix<S>::Zero(x.rows(), size());
    for (Index k = 0; k < std::ssize(list_); ++k) {
      const Feature& feature = list_[to_size(k)];
      for (Index i = 0; i < x.rows(); ++i) {
        features(i, k) = static_cast<S>(feature(x(i, feature.column)));
      }
    }
    return features;
  }

  /// A column for each leaf.
  template <class S>
  [[nodiscard]] Matrix<S> weights() const {
    Matrix<S> table = Matrix<S>::Zero(size(), std::ssize(leaves_));
    for (Index leaf = 0; leaf < table.cols(); ++leaf) {
      Index k = 0;
      for (const double weight : leaves_[to_size(leaf)]) {
        table(k++, leaf) = static_cast<S>(std::min<double>(weight, std::numeric_limits<S>::max()));
      }
    }
    return table;
  }

 private:
  struct Feature {
    Index column;
    Kind kind;
    double period;

    bool operator==(const Feature&) const = default;

    double operator()(double x) const {
      if (kind == Kind::plain) return x;
      const double angle = 2 * std::numbers::pi * std::remainder(x, period) / period;
      return kind == Kind::cosine ? std::cos(angle) : std::sin(angle);
    }
  };

  /// Features are padded with zeros to two, the least dimension that a Fold holds in registers.
  [[nodiscard]] Index size() const { return std::max<Index>(std::ssize(list_), 2); }

  std::vector<Feature> list_;
  std::vector<std::vector<double>> leaves_;
  std::size_t inherited_ = 0;  // The features that there were before the latest leaf.
};

/// The profile of a weighted squared distance, or of a weighted dot product.
template <class K, class S>
struct LeafKernel {
  using Profile = decltype(detail::bind<S>(std::declval<K>()));
  static constexpr bool of_distance = !OfDotProduct<K>;

  Profile profile;
  int leaf;

  PLEACH_DEVICE S operator()(const PointView<S>& x, const PointView<S>& y, const S* table) const {
    const S* const weights = table + (leaf * x.size());
    S sum = 0;
    // In runs, as on the CPU, so that rounding does not grow with the dimension.
    for (Index first = 0; first < x.size(); first += coordinate_run) {
      S run = 0;
      for (Index k = first; k < min(first + coordinate_run, x.size()); ++k) {
        if constexpr (of_distance) {
          const S step = (x[k] - y[k]) * weights[k];
          run += step * step;
        } else {
          run += x[k] * weights[k] * y[k];
        }
      }
      sum = first == 0 ? run : sum + run;
    }
    constexpr S ceiling = SquaredDistances<S>::ceiling;
    return apply(of_distance ? min(ceiling, sum) : sum,
                 std::make_index_sequence<Profile::parameter_count>());
  }

 private:
  // If a user's profile is not marked for the device, calling it from here is an error. Through
  // BoundProfile, which is for the host too, nvcc would only warn, and then drop the whole job.
  template <std::size_t... I>
  [[nodiscard]] PLEACH_DEVICE S apply(S t, std::index_sequence<I...> /*all*/) const {
    if constexpr (std::is_same_v<decltype(profile.function), StaticProfile<K>>) {
      return static_cast<S>(K::profile(t, profile.parameters[I]...));
    } else {
      return static_cast<S>(profile.function(t, profile.parameters[I]...));
    }
  }
};

template <class Left, class Right, class S, bool Multiplied>
struct JoinedKernel {
  Left left;
  Right right;

  PLEACH_DEVICE S operator()(const PointView<S>& x, const PointView<S>& y, const S* table) const {
    const S a = left(x, y, table);
    const S b = right(x, y, table);
    return Multiplied ? a * b : a + b;
  }
};

template <class Inner, class S>
struct ScaledKernel {
  S scale;
  Inner inner;

  PLEACH_DEVICE S operator()(const PointView<S>& x, const PointView<S>& y, const S* table) const {
    return scale * inner(x, y, table);
  }
};

/// A whole tree with its weights: the `pair` of a pass.
template <class Tree, class S>
struct KernelPair {
  Tree tree;
  const S* table;

  PLEACH_DEVICE S operator()(const PointView<S>& x, const PointView<S>& y) const {
    return tree(x, y, table);
  }
};

/// Builds the tree of a kernel for `fold_kernel`, and lists its features.
template <class S>
struct TreeBuilder {
  Features& features;

  template <bool Multiplied, class Left, class Right>
  auto joined(const Left& left, const Right& right) const {
    return JoinedKernel<Left, Right, S, Multiplied>{left, right};
  }

  template <class Inner>
  auto scaled(double scale, Index /*first*/, const Inner& inner) const {
    return ScaledKernel<Inner, S>{static_cast<S>(scale), inner};
  }

  template <class K>
  auto leaf(const K& kernel, const std::vector<LeafAxis>& axes, Index /*first*/) const {
    static_assert(RadialKernel<K> || OfDotProduct<K> || std::is_same_v<K, Periodic>,
                  "pleach: a GPU takes kernels of one output that are built in or radial, and not "
                  "multitask kernels, RbfWithGradient or functions of two Eigen vectors");
    const LeafKernel<K, S> bound{detail::bind<S>(kernel), features.add_leaf()};
    static_assert(Portable<decltype(bound.profile.function)>,
                  "pleach: on a GPU, a profile must be a trivially copyable function object");
    for (const LeafAxis& axis : axes) {
      if (axis.period == 0) {
        features.use(axis.column, axis.weight);
      } else {
        features.use(axis.column, axis.weight, Features::Kind::cosine, axis.period);
        features.use(axis.column, axis.weight, Features::Kind::sine, axis.period);
      }
    }
    return bound;
  }
};

/// The tree of a kernel that has been checked, for points of `dim` columns. It fills `features`.
template <class S, class K>
auto kernel_tree(const K& kernel, Index dim, Features& features) {
  TreeBuilder<S> builder{features};
  return fold_kernel(kernel, indices_below(dim), 0, builder);
}

}  // namespace pleach::detail::gpu
