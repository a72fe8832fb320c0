// A kernel of one output on a list of pairs: its values, and their derivatives in reverse.
//
// The kernel's type is erased into a tree of nodes, each a few vector loops over the whole list. So
// only the loops of its profiles are compiled anew for a kernel.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/types.hpp>
#include <pleach/kernel/evaluation/fold_kernel.hpp>
#include <pleach/kernel/evaluation/function_tiles.hpp>
#include <pleach/kernel/evaluation/gram.hpp>
#include <pleach/kernel/evaluation/pair_list.hpp>
#include <pleach/kernel/evaluation/profile.hpp>
#include <pleach/kernel/evaluation/tiles.hpp>
#include <pleach/pairwise/distance.hpp>
#include <pleach/scalar.hpp>
#include <pleach/tree.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numbers>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace pleach::detail {

/// T is double. As a parameter, it puts off compiling the class until it is used.
template <class T>
class PairKernel {
 public:
  /// Takes a kernel that has been checked on points of `dim` columns.
  template <class K>
  PairKernel(std::string_view operation, const K& kernel, Index dim)
      : dim_(dim), parameters_(ravel_size(kernel)) {
    require(!has_several_outputs<K>(), "{}: the kernel must have one output", operation);
    if constexpr (!has_several_outputs<K>()) fold_kernel(kernel, indices_below(dim), 0, *this);
  }

  [[nodiscard]] Index parameters() const { return parameters_; }

  /// The numbers that a list keeps for each of its entries.
  [[nodiscard]] Index numbers_for_entry() const { return 2 * std::ssize(nodes_); }

  /// A list of these pairs among so many slots, with every point at the origin.
  [[nodiscard]] PairList list(Index slots, std::vector<PairList::Pair> pairs) const {
    pairs.resize(to_size(round_up(std::ssize(pairs), 4)));
    PairList list{std::vector<Slots>(to_size(dim_), Slots(slots)), std::move(pairs)};
    for (const Node& node : nodes_) {
      const Vector<T> point = Vector<T>::Zero(node.function ? std::ssize(node.axes) : 0);
      list.nodes.push_back({Slots(list.size()), Slots(list.size()), {point, point}});
    }
    return list;
  }

  /// The kernel at each pair. The caller may overwrite these values, even before `pull_back`.
  Slots& evaluate(PairList& list) const {
    for (std::size_t n = 0; n < nodes_.size(); ++n) {
      const Node& node = nodes_[n];
      PairList::Scratch& own = list.nodes[n];
      if (node.function) {
        for (Index e = 0; e < list.entries(); ++e) {
          own.values[0][e] = call(node.function, node, list, e, own);
        }
      } else if (node.profile) {
        measure(node, list, own.inner[0]);
        node.profile(own.inner[0], own.values[0], list.entries());
      } else {
        join(node.kind, list.nodes[node.left].values[0], list.nodes[node.right].values[0],
             own.values[0], list.entries());
      }
    }
    return list.nodes.back().values;
  }

  /// After `evaluate`: adds the derivative of sum_e weights[e] k_e by the ravelled kernel to
  /// `gradient`. The weights of the padding must be zero.
  void pull_back(PairList& list, const Slots& weights, double* gradient) const {
    pull_back(nodes_.size() - 1, list, weights[0], gradient);
  }

  /// How fast the kernel falls along each column, relative to the fastest: the scales under which
  /// the nearest points are the most alike. A column with no lengthscale goes by its deviation.
  [[nodiscard]] Vector<T> metric(const Vector<T>& deviations) const {
    // Each node has a variance v, and falls as v - sum_k fall_k step_k^2.
    std::vector<T> variances;
    std::vector<Vector<T>> falls;
    for (const Node& node : nodes_) {
      Vector<T> fall = Vector<T>::Zero(dim_);
      T variance = 0;
      if (node.kind == Kind::sum || node.kind == Kind::product) {
        const bool sum = node.kind == Kind::sum;
        const T left = variances[node.left];
        const T right = variances[node.right];
        fall = ((sum ? 1 : right) * falls[node.left]) + ((sum ? 1 : left) * falls[node.right]);
        variance = sum ? left + right : left * right;
      } else {
        variance = typical_variance(node, deviations);
      }
      for (const LeafAxis& axis : node.axes) {
        const T deviation = deviations[axis.column];
        const T length = axis.period > 0 ? axis.period / (2 * std::numbers::pi) : 1;
        const T rate =
            axis.length_index >= 0 ? axis.weight / length : (deviation > 0 ? 1 / deviation : 0);
        fall[axis.column] += variance * rate * rate;
      }
      variances.push_back(variance);
      falls.push_back(std::move(fall));
    }
    const T fastest = falls.back().maxCoeff();
    if (!is_finite(fastest) || fastest <= 0) return Vector<T>::Ones(dim_);
    return (falls.back() / fastest).cwiseSqrt();
  }

  // What `fold_kernel` calls. Each adds a node, and returns its number.

  template <bool Multiplied>
  std::size_t joined(std::size_t left, std::size_t right) {
    return add({.kind = Multiplied ? Kind::product : Kind::sum, .left = left, .right = right});
  }

  std::size_t scaled(double scale, Index first, std::size_t inner) {
    return joined<true>(leaf(Constant{scale}, {}, first), inner);
  }

  template <class K>
  std::size_t leaf(const K& kernel, std::vector<LeafAxis> axes, Index first) {
    Node node{.kind = OfDotProduct<K> ? Kind::dot : Kind::distance, .axes = std::move(axes)};
    if constexpr (FunctionKernel<K>) {
      node.function = kernel;
      node.first = first;
      for (const auto& slope : parameter_slopes(kernel)) node.slopes.emplace_back(slope);
    } else {
      const auto profile = bind<T>(kernel);
      constexpr auto own = static_cast<Index>(decltype(profile)::parameter_count);
      node.first = first + ravel_size(kernel) - own;
      node.profile = [profile](const T* t, T* out, Index count) {
        with_simd<T, InterleavedPack>([=]<class P>() {
          for (Index e = 0; e < count; e += P::size) profile(P::load(t + e)).store(out + e);
        });
      };
      node.pull_back = [profile](T* t, const T* weights, Index count, double* by_own) {
        std::array<double, own + 2> sums{};
        pull_back_profile<!OfDotProduct<K>>(t, weights, count, profile, sums.data());
        for (Index p = 0; p < own; ++p) by_own[p] += sums[to_size(p + 2)];
      };
    }
    return add(std::move(node));
  }

 private:
  enum class Kind : std::uint8_t { sum, product, distance, dot };
  using Function = std::function<T(const Vector<T>&, const Vector<T>&)>;

  /// A sum or a product of two earlier nodes; or a leaf, with either a profile or a function.
  struct Node {
    Kind kind;
    std::size_t left = 0;
    std::size_t right = 0;
    std::vector<LeafAxis> axes{};
    Index first = 0;  // Of the profile's or the function's hyperparameters.
    std::function<void(const T*, T*, Index)> profile{};
    std::function<void(T*, const T*, Index, double*)> pull_back{};
    Function function{};
    std::vector<Function> slopes{};  // Of the function, by each hyperparameter.
  };

  std::size_t add(Node node) {
    nodes_.push_back(std::move(node));
    return nodes_.size() - 1;
  }

  static T typical_variance(const Node& leaf, const Vector<T>& deviations) {
    std::array<T, 4 * pair_lanes> t{};
    for (const LeafAxis& axis : leaf.axes) {
      if (leaf.kind == Kind::dot) t[0] += deviations[axis.column] * deviations[axis.column];
    }
    if (leaf.profile) leaf.profile(t.data(), t.data(), std::ssize(t));
    return leaf.profile ? std::abs(t[0]) : 1;
  }

  static T call(const Function& function, const Node& leaf, const PairList& list, Index entry,
                PairList::Scratch& own) {
    for (std::size_t side = 0; side < 2; ++side) {
      const Index slot = list.pairs[to_size(entry / pair_lanes)][side];
      T* coordinate = own.arguments[side].data();
      for (const LeafAxis& axis : leaf.axes) {
        *coordinate++ = list.columns[to_size(axis.column)][slot][entry % pair_lanes];
      }
    }
    return function(own.arguments[0], own.arguments[1]);
  }

  static void join(Kind kind, const T* a, const T* b, T* out, Index count) {
    with_simd<T>([=]<class P>() {
      for (Index e = 0; e < count; e += P::size) {
        const P x = P::load(a + e);
        const P y = P::load(b + e);
        (kind == Kind::sum ? x + y : x * y).store(out + e);
      }
    });
  }

  /// sin(pi turns), exact at whole numbers however large.
  template <class P>
  PLEACH_INLINE static P half_chord(const P& turns) {
    return sin(std::numbers::pi * (turns - (2 * rint(turns / 2))));
  }

  /// The step between two packs of coordinates. A periodic axis steps along a chord.
  template <bool Turns, class P>
  PLEACH_INLINE static P step(const LeafAxis& axis, const P& gap) {
    if constexpr (Turns) return 2 * axis.weight * half_chord(gap / axis.period);
    return axis.weight * gap;
  }

  /// Adds an axis's term to each t: x y, or the square of the step.
  template <Kind Of, bool Turns>
  static void add_axis(const LeafAxis& axis, const PairList& list, T* t) {
    with_simd<T>([=, column = list.columns[to_size(axis.column)][0],
                  pairs = std::span(list.pairs)]<class P>() {
      T* out = t;
      for (const auto& [i, j] : pairs) {
        for (Index lane = 0; lane < pair_lanes; lane += P::size, out += P::size) {
          const P x = P::load(column + (i * pair_lanes) + lane);
          const P y = P::load(column + (j * pair_lanes) + lane);
          if constexpr (Of == Kind::dot) {
            fma(x, y, P::load(out)).store(out);
          } else {
            const P along = step<Turns>(axis, x - y);
            min(fma(along, along, P::load(out)), SquaredDistances<T>::ceiling).store(out);
          }
        }
      }
    });
  }

  static void measure(const Node& leaf, const PairList& list, T* t) {
    std::fill_n(t, list.entries(), T{0});
    for (const LeafAxis& axis : leaf.axes) {
      if (leaf.kind == Kind::dot) {
        add_axis<Kind::dot, false>(axis, list, t);
      } else if (axis.period > 0) {
        add_axis<Kind::distance, true>(axis, list, t);
      } else {
        add_axis<Kind::distance, false>(axis, list, t);
      }
    }
  }

  /// Adds the derivatives of sum_e g[e] t_e by an axis's lengthscale and period.
  template <bool Turns>
  static void pull_back_axis(const LeafAxis& axis, const PairList& list, const T* g,
                             double* gradient) {
    const auto [squares, turning] =
        with_simd<T>([axis, g, column = list.columns[to_size(axis.column)][0],
                      pairs = std::span(list.pairs)]<class P>() {
          P by_length = 0;
          P by_period = 0;
          const T* weight = g;
          for (const auto& [i, j] : pairs) {
            for (Index lane = 0; lane < pair_lanes; lane += P::size, weight += P::size) {
              const P gap = P::load(column + (i * pair_lanes) + lane) -
                            P::load(column + (j * pair_lanes) + lane);
              const P along = step<Turns>(axis, gap);
              by_length = fma(P::load(weight) * along, along, by_length);
              if constexpr (Turns) {
                const P turns = gap / axis.period;
                by_period = fma(P::load(weight) * turns, half_chord(2 * turns), by_period);
              }
            }
          }
          return std::array<T, 2>{sum_lanes(by_length), sum_lanes(by_period)};
        });
    gradient[axis.length_index] -= 2 * axis.weight * squares;
    if constexpr (Turns) {
      gradient[axis.period_index] -=
          4 * std::numbers::pi * axis.weight * axis.weight * turning / axis.period;
    }
  }

  void pull_back(std::size_t n, PairList& list, const T* weights, double* gradient) const {
    const Node& node = nodes_[n];
    PairList::Scratch& own = list.nodes[n];
    if (node.function) {
      double* sum = gradient + node.first;
      for (const Function& slope : node.slopes) {
        for (Index e = 0; e < list.entries(); ++e) {
          *sum += weights[e] * call(slope, node, list, e, own);
        }
        ++sum;
      }
    } else if (node.profile) {
      node.pull_back(own.inner[0], weights, list.entries(), gradient + node.first);
      for (const LeafAxis& axis : node.axes) {
        if (axis.period > 0) {
          pull_back_axis<true>(axis, list, own.inner[0], gradient);
        } else if (axis.length_index >= 0) {
          pull_back_axis<false>(axis, list, own.inner[0], gradient);
        }
      }
    } else {
      for (const auto& [part, other] :
           {std::pair(node.left, node.right), {node.right, node.left}}) {
        // The weights of one factor of a product are multiplied by the other factor's values.
        const bool product = node.kind == Kind::product;
        if (product) {
          join(node.kind, weights, list.nodes[other].values[0], own.inner[0], list.entries());
        }
        pull_back(part, list, product ? own.inner[0] : weights, gradient);
      }
    }
  }

  Index dim_;
  Index parameters_;
  std::vector<Node> nodes_;  // Each after its parts.
};

/// The kernel between fixed points, which fill the first slots of a list, and one that changes.
template <class T>
class PointAgainstAll {
 public:
  PointAgainstAll(PairKernel<T> kernel, Index count)
      : kernel_(std::move(kernel)), count_(count), last_(ceil_div(count, pair_lanes)) {
    std::vector<PairList::Pair> pairs;
    for (Index slot = 0; slot <= last_; ++slot) pairs.push_back({slot, last_});
    list_ = kernel_.list(last_ + 1, std::move(pairs));
  }

  /// Sets fixed point i, whose coordinates lie `stride` apart.
  void place(Index i, const T* point, Index stride) {
    list_.place(i / pair_lanes, i % pair_lanes, point, stride);
  }

  /// The kernel between this point and each fixed one, until the next call.
  Eigen::Map<const Vector<T>> against(const T* point, Index stride) {
    for (Index lane = 0; lane < pair_lanes; ++lane) list_.place(last_, lane, point, stride);
    return {kernel_.evaluate(list_)[0], count_};
  }

  /// The kernel between the latest point and itself.
  [[nodiscard]] T variance() const { return *list_.nodes.back().values[last_]; }

 private:
  PairKernel<T> kernel_;
  Index count_;
  Index last_;  // The slot of the point that changes.
  PairList list_;
};

}  // namespace pleach::detail
