// Regressions of a point on its neighbours, one in each SIMD lane, so that their small Cholesky
// factorisations are vector code.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/parallel.hpp>
#include <pleach/core/progress.hpp>
#include <pleach/core/types.hpp>
#include <pleach/gp/posterior/any_kernel.hpp>
#include <pleach/gp/posterior/kriging.hpp>
#include <pleach/kernel/evaluation/pair_kernel.hpp>
#include <pleach/kernel/evaluation/pair_list.hpp>
#include <pleach/linalg/options.hpp>
#include <pleach/scalar.hpp>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace pleach::detail {

/// The scales by which a kernel's neighbours are chosen among the points x.
template <class T>
Vector<T> metric_of(const PairKernel<T>& kernel, const Matrix<T>& x) {
  Vector<T> deviations(x.cols());
  for (Index k = 0; k < x.cols(); ++k) {
    const Vector<T> steps = x.col(k).array() - x(0, k);
    deviations[k] = std::sqrt((steps.array() - steps.mean()).square().mean());
  }
  return kernel.metric(deviations);
}

/// A kernel on its targets, of which there must be some. T is double.
template <class T>
struct LocalModel {
  /// The rows that a thread takes at a time.
  static constexpr Index chunk = 32 * pair_lanes;

  PairKernel<T> kernel;
  std::shared_ptr<const Targets> targets;
  SolveOptions options;
  Vector<T> metric;

  LocalModel(std::string_view operation, const AnyKernel& given, std::shared_ptr<const Targets> on,
             SolveOptions settings)
      : kernel((*given.evaluators)->pairs(operation, on->data->x.cols())),
        targets(std::move(on)),
        options(std::move(settings)),
        metric(metric_of<T>(kernel, x())) {}

  [[nodiscard]] const Matrix<T>& x() const { return targets->data->x; }

  /// How many threads have room for systems of so many neighbours. Fails if not one has.
  double room_for(std::string_view operation, Index neighbors) const {
    const double bytes = bytes_of<T>((neighbors + 1) * (neighbors + 2) / 2,
                                     pair_lanes * (kernel.numbers_for_entry() + 2));
    const double fitting = (static_cast<double>(budget_of(options)) + bytes_beyond_budget) / bytes;
    require(fitting >= 1, "{}: {} neighbours need {:.0f} bytes, but memory_budget is {}", operation,
            neighbors, bytes, budget_of(options));
    return fitting;
  }

  /// Calls `task(first, count)` on threads for each chunk of `total` points, and reports.
  void for_each_chunk(std::string_view operation, Index total, Index neighbors,
                      const std::function<void(Index, Index)>& task) const {
    const double fitting = room_for(operation, neighbors);
    const Index wave = chunk * (fitting < thread_count() ? static_cast<Index>(fitting) : 256);
    for (Index begin = 0; begin < total; begin += wave) {
      const Index end = std::min(total, begin + wave);
      parallel_for(ceil_div(end - begin, chunk), true, [&](Index k) {
        task(begin + (k * chunk), std::min(chunk, end - begin - (k * chunk)));
      });
      report(options.progress, {.operation = operation, .done = end, .total = total});
    }
  }
};

/// Each lane has `neighbors` slots for rows of the data, and a last one for its own point. With A
/// the neighbours' covariance and k their covariances with that point, `regress` finds the weights
/// w = [-A^-1 k, 1]. So w' z is the miss of the prediction of the last slot from the others.
template <class T>
class LocalSystems {
 public:
  /// A slot for which there is no neighbour.
  static constexpr Index absent = -1;

  LocalSystems(const LocalModel<T>& model, Index neighbors)
      : model_(&model),
        last_(neighbors),
        list_(model.kernel.list(last_ + 1, triangle(last_ + 1))),
        rows_(to_size((last_ + 1) * pair_lanes)),
        noise_(last_ + 1),
        inverses_(last_ + 1),
        weights_(last_ + 1),
        summary_(3) {}

  /// Puts a row of the data in a slot. An absent one is a copy of the lane's own point, which must
  /// be there already, with so much noise that its weight is zero.
  void set_row(Index slot, Index lane, Index row) {
    rows_[to_size((slot * pair_lanes) + lane)] = std::max<Index>(row, 0);
    noise_[slot][lane] = row == absent ? 1e200 : model_->targets->noise_at(row);
    if (row != absent) return list_.place(slot, lane, model_->x().data() + row, model_->x().rows());
    for (Slots& column : list_.columns) column[slot][lane] = column[last_][lane];
  }

  /// Puts a point without noise in the last slot.
  void set_query(Index lane, const T* point, Index stride) {
    noise_[last_][lane] = 0;
    list_.place(last_, lane, point, stride);
  }

  void regress() {
    with_simd<T>([this, a = model_->kernel.evaluate(list_)[0]]<class P>() {
      for (Index lane = 0; lane < pair_lanes; lane += P::size)
        this->template factorize<P>(a + lane, lane);
    });
  }

  // What `regress` found.

  [[nodiscard]] Index row(Index slot, Index lane) const {
    return rows_[to_size((slot * pair_lanes) + lane)];
  }
  [[nodiscard]] T weight(Index slot, Index lane) const { return weights_[slot][lane]; }
  /// The variance of the miss. It is not positive if the kernel is not positive definite.
  [[nodiscard]] T variance(Index lane) const { return summary_[0][lane]; }
  [[nodiscard]] T jitter(Index lane) const { return summary_[1][lane]; }
  /// The variance of the last slot, before any regression.
  [[nodiscard]] T prior(Index lane) const { return summary_[2][lane]; }

  /// The neighbours' prediction of a column that has a value for each row.
  [[nodiscard]] T predicted(Index lane, const T* column) const {
    T sum = 0;
    for (Index slot = 0; slot < last_; ++slot) sum -= weight(slot, lane) * column[row(slot, lane)];
    return sum;
  }

  /// Adds the derivative of g' B w to a gradient by the kernel and the noise, where B is the
  /// covariance of all the slots. Takes [v, s], and overwrites it with g = [A^-1 v, 0] + s w.
  void pull_back(Slots& g, double* gradient) {
    if (!outer_) outer_.emplace(list_.size());
    gradient[model_->kernel.parameters()] +=
        with_simd<T>([this, a = list_.nodes.back().values[0], v = g[0]]<class P>() {
          T trace = 0;
          for (Index lane = 0; lane < pair_lanes; lane += P::size) {
            trace += this->template weigh<P>(a + lane, v + lane, lane);
          }
          return trace;
        });
    model_->kernel.pull_back(list_, *outer_, gradient);
  }

 private:
  /// Where row i of a lower triangle begins, and where entry i of a row lies.
  static Index row_at(Index i) { return i * (i + 1) / 2 * pair_lanes; }
  static Index at(Index i) { return i * pair_lanes; }

  static std::vector<PairList::Pair> triangle(Index order) {
    std::vector<PairList::Pair> pairs;
    for (Index i = 0; i < order; ++i) {
      for (Index j = 0; j <= i; ++j) pairs.push_back({i, j});
    }
    return pairs;
  }

  /// from - sum_k u_k v_k, over `count` entries.
  template <class P>
  PLEACH_INLINE static P less_dot(P from, const T* u, const T* v, Index count) {
    for (Index k = 0; k < count; ++k) from -= P::load(u + at(k)) * P::load(v + at(k));
    return from;
  }

  /// v = L'^-1 v for the neighbours' factor L.
  template <class P>
  PLEACH_INLINE void substitute_back(const T* a, T* v, Index lane) const {
    for (Index i = last_ - 1; i >= 0; --i) {
      const P x = P::load(v + at(i)) * P::load(inverses_[i] + lane);
      x.store(v + at(i));
      for (Index k = 0; k < i; ++k) {
        (P::load(v + at(k)) - (x * P::load(a + row_at(i) + at(k)))).store(v + at(k));
      }
    }
  }

  /// Cholesky's factorisation, a column at a time. Each noise is raised to the rounding error of a
  /// pivot, so that repeated points never make it fail. The rise is reported as jitter only where
  /// it is above a thousandth of the pivot.
  template <class P>
  PLEACH_INLINE void factorize(T* a, Index lane) {
    const T rounding = 4 * static_cast<T>(last_ + 1) * std::numeric_limits<T>::epsilon();
    P jitter = 0;
    for (Index j = 0; j <= last_; ++j) {
      const T* const own = a + row_at(j);
      const P noise = P::load(noise_[j] + lane);
      const P raised = max(noise, (rounding * P::load(own + at(j))) + 1e-200);
      const P prior = P::load(own + at(j)) + raised;
      const P pivot = less_dot(prior, own, own, j);
      jitter = max(jitter, select(pivot < 1000 * raised, raised - noise, 0));
      if (j == last_) {
        pivot.store(summary_[0] + lane);
        prior.store(summary_[2] + lane);
        break;
      }
      const P inverse = 1 / sqrt(pivot);
      inverse.store(inverses_[j] + lane);
      for (Index i = j + 1; i <= last_; ++i) {
        T* const row = a + row_at(i);
        (inverse * less_dot(P::load(row + at(j)), row, own, j)).store(row + at(j));
      }
    }
    jitter.store(summary_[1] + lane);
    for (Index k = 0; k < last_; ++k)
      (-P::load(a + row_at(last_) + at(k))).store(weights_[k] + lane);
    P(1).store(weights_[last_] + lane);
    substitute_back<P>(a, weights_[0] + lane, lane);
  }

  /// Makes g, writes the lower triangle of g w' + w g' with half of its diagonal, and returns g' w.
  template <class P>
  PLEACH_INLINE T weigh(const T* a, T* g, Index lane) {
    const P share = P::load(g + at(last_));
    P(0).store(g + at(last_));
    for (Index i = 0; i < last_; ++i) {
      const P rest = less_dot(P::load(g + at(i)), a + row_at(i), g, i);
      (rest * P::load(inverses_[i] + lane)).store(g + at(i));
    }
    substitute_back<P>(a, g, lane);
    const T* const w = weights_[0] + lane;
    P trace = 0;
    for (Index i = 0; i <= last_; ++i) {
      T* const out = (*outer_)[0] + lane + row_at(i);
      const P wi = P::load(w + at(i));
      const P gi = fma(share, wi, P::load(g + at(i)));
      gi.store(g + at(i));
      for (Index j = 0; j < i; ++j) {
        fma(gi, P::load(w + at(j)), wi * P::load(g + at(j))).store(out + at(j));
      }
      (gi * wi).store(out + at(i));
      trace = fma(gi, wi, trace);
    }
    return sum_lanes(trace);
  }

  const LocalModel<T>* model_;
  Index last_;
  PairList list_;  // The lower triangle, by rows. Its values become the factor.
  std::vector<Index> rows_;
  Slots noise_;
  Slots inverses_;  // Of the factor's diagonal.
  Slots weights_;
  Slots summary_;  // The variance, the jitter and the prior.
  std::optional<Slots> outer_;
};

}  // namespace pleach::detail
