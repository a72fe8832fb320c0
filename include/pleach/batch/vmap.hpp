// Running a function of one element over whole batches.
#pragma once

#include <pleach/batch/arguments.hpp>
#include <pleach/batch/columns.hpp>
#include <pleach/batch/stacked.hpp>
#include <pleach/core/error.hpp>
#include <pleach/core/parallel.hpp>
#include <pleach/core/types.hpp>
#include <pleach/tree/kind.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace pleach {

/// Options of `vmap` and `vmap_simd`.
struct VmapOptions {
  /// Whether calls may run on several threads. Unset, they may unless the function holds state,
  /// such as a lambda's captures.
  std::optional<bool> threads{};
};

namespace detail {
struct ElementLoop;
template <class Loop, class F, Axis... Axes>
class Vmapped;
}  // namespace detail

/// Turns a function of single elements into one of batches: `vmap(f)(xs, broadcast(c))` gathers
/// `f(xs[i], c)` for every i.
///
/// The results come as a vector if they are numbers, as the rows of a matrix if they are vectors,
/// as a `Stacked` if they are other trees, and as a std::vector if they are anything else. `Axes`,
/// if given, say how each argument is mapped. Calls run on several threads when that pays, unless
/// `f` holds state.
template <Axis... Axes, class F>
[[nodiscard]] auto vmap(F f, VmapOptions options = {}) {
  if constexpr (std::is_member_pointer_v<F>) {
    // The wrapper of a pointer to a member has data, but no state.
    return pleach::vmap<Axes...>(std::mem_fn(f), {options.threads.value_or(true)});
  } else {
    return detail::Vmapped<detail::ElementLoop, F, Axes...>(std::move(f), options);
  }
}

namespace detail {

template <class R>
concept TreeResult = !FlatLeaf<R> && kind_of<R> != Kind::static_value && Tree<R>;

/// Gathers results of type R. `reserve` is given a first result; `put` may then be called on many
/// threads, for different rows. Without `reserve`, `finish` gives an empty batch.
///
/// The primary template is for whatever is not a tree.
template <class R>
class Results {
 public:
  void reserve(Index size, const R& /*like*/) { slots_.resize(to_size(size)); }

  template <class V>
  void put(Row row, V&& value) {
    slots_[to_size(row.first)].emplace(std::forward<V>(value));
  }

  std::vector<R> finish() && {
    std::vector<R> all;
    all.reserve(slots_.size());
    for (auto& slot : slots_) all.push_back(std::move(*slot));
    return all;
  }

 private:
  std::vector<std::optional<R>> slots_;
};

/// Numbers make a vector, and vectors the rows of a matrix.
template <FlatLeaf R>
class Results<R> {
 public:
  using Output = std::conditional_t<ScalarLeaf<R>, Vector<ScalarOf<R>>, Matrix<ScalarOf<R>>>;

  Results() { output_.resize(0, least_shape<R>().size()); }

  template <class V>
  void reserve(Index size, const V& like) {
    output_.resize(size, shape_of(like).size());
  }

  /// An Eigen expression is evaluated straight into its row.
  template <class Rows, class V>
  void put(const Rows& rows, const V& value) {
    if constexpr (ScalarLeaf<R>) {
      rows.put(output_, 0, value);
    } else {
      if constexpr (!FixedLeaf<R>) {
        if (value.size() != output_.cols()) ragged(rows.first, value.size());
      }
      if constexpr (Leaf<V> || FixedLeaf<R>) {
        const Evaluated<V>& vector = value;
        for_each_coefficient(vector, [&](Index k, const auto& x) { rows.put(output_, k, x); });
      } else if constexpr (V::ColsAtCompileTime == 1) {
        output_.row(rows.first) = value.matrix().transpose();
      } else {
        output_.row(rows.first) = value.matrix();
      }
    }
  }

  Output finish() && { return std::move(output_); }

 private:
  [[noreturn]] PLEACH_NOINLINE void ragged(Index i, Index size) const {
    fail("vmap: result {} has {} entries, but the first has {}", i, size, output_.cols());
  }

  Output output_;
};

template <TreeResult R>
class Results<R> {
 public:
  void reserve(Index size, const R& like) { stacked_ = Columns::allocate(like, size); }

  template <class Rows, class V>
  void put(const Rows& rows, const V& value) {
    Columns::put<R, Rows, Evaluated<V>>("vmap", stacked_, rows, value);
  }

  Stacked<R> finish() && { return std::move(stacked_); }

 private:
  Stacked<R> stacked_;
};

/// Decides whether a user's function is worth threads by timing it. It runs ever longer blocks of a
/// loop on the caller's thread until their time can be measured, and then shares the rest among
/// threads if that would take long enough.
class Schedule {
  using Clock = std::chrono::steady_clock;

 public:
  /// Starts the clock.
  explicit Schedule(bool threads)
      : threads_(threads && open_tapes == 0 ? thread_count() : 1),
        start_(threads_ > 1 ? Clock::now() : Clock::time_point()) {}

  /// Calls `block(begin, end)` on blocks that cover [done, size). The first `done` steps were taken
  /// since the clock started.
  template <class Block>
  void run(Index done, Index size, const Block& block) const {
    while (done < size) {
      Index end = size;
      if (threads_ > 1 && size - done > 1) {
        const double elapsed = std::chrono::duration<double>(Clock::now() - start_).count();
        if (done == 0 || elapsed < measurable) {
          end = std::min(size, (8 * done) + 1);
        } else if (elapsed * static_cast<double>(size - done) >
                   worthwhile * static_cast<double>(done)) {
          return share(done, size, block);
        }
      }
      block(done, end);
      done = end;
    }
  }

 private:
  static constexpr double measurable = 10e-6;
  static constexpr double worthwhile = 50e-6;
  static constexpr Index blocks_per_thread = 8;

  template <class Block>
  void share(Index first, Index size, const Block& block) const {
    const Index length = ceil_div(size - first, blocks_per_thread * threads_);
    parallel_for(ceil_div(size - first, length), true, [&](Index b) {
      block(first + (b * length), std::min(size, first + ((b + 1) * length)));
    });
  }

  int threads_;
  Clock::time_point start_;
};

/// Calls the function once for each element.
struct ElementLoop {
  template <class F, class Arguments>
  static constexpr bool takes = takes_elements<F, Arguments>;

  template <class F, class... As>
  static auto run(F& f, bool threads, const As&... arguments) {
    return run(std::index_sequence_for<As...>{}, f, threads, arguments...);
  }

  template <std::size_t... I, class F, class... As>
  static auto run(std::index_sequence<I...> /*positions*/, F& f, bool threads,
                  const As&... arguments) {
    using R = std::invoke_result_t<F&, ElementFor<F, I, As>...>;
    const Index size = common_size(arguments...);
    const Schedule schedule(threads && std::is_invocable_v<const F&, ElementFor<F, I, As>...>);
    // Each result is stored within the full expression of its call, since an Eigen expression may
    // refer to the temporaries that the call was given.
    const auto call_each = [&](Index begin, Index end, const auto& store) {
      // The readers and bounds are copied, so that they can stay in registers across the calls.
      [=, &f](auto... read) {
        for (Index i = begin; i < end; ++i) {
          if constexpr (std::is_void_v<R>) {
            f(read(i)...);
          } else {
            store(i, f(read(i)...));
          }
        }
      }(reader_for<F, I>(arguments)...);
    };
    if constexpr (std::is_void_v<R>) {
      schedule.run(0, size, [&](Index begin, Index end) { call_each(begin, end, none); });
    } else {
      Results<Evaluated<R>> results;
      const auto put = [&]<class V>(Index i, V&& value) {
        results.put(Row{i}, std::forward<V>(value));
      };
      if (size > 0) {
        call_each(0, 1, [&](Index i, Evaluated<R> first) {
          results.reserve(size, first);
          put(i, std::move(first));
        });
        schedule.run(1, size, [&](Index begin, Index end) { call_each(begin, end, put); });
      }
      return std::move(results).finish();
    }
  }
};

/// What `vmap` and `vmap_simd` return. It prepares the arguments, and Loop makes the calls.
template <class Loop, class F, Axis... Axes>
class Vmapped {
 public:
  Vmapped(F f, VmapOptions options) : f_(std::move(f)), options_(options) {}

  template <class... As>
  auto operator()(const As&... arguments) const {
    return with_axes(f_, options_, arguments...);
  }

  /// For a function that changes when it is called, such as a mutable lambda.
  template <class... As>
  auto operator()(const As&... arguments) {
    return with_axes(f_, options_, arguments...);
  }

  /// An outer vmap asks this of an inner one.
  [[nodiscard]] bool may_run_on_threads(Internal /*tag*/) const {
    return options_.threads.value_or(detail::may_run_on_threads(f_));
  }

 private:
  template <class G, class... As>
  static auto with_axes(G& f, VmapOptions options, const As&... arguments) {
    if constexpr (sizeof...(Axes) == 0) {
      return call(f, options, readable(arguments)...);
    } else if constexpr (sizeof...(Axes) == sizeof...(As)) {
      return call(f, options, readable(along<Axes>(arguments))...);
    } else {
      static_assert(always_false<G>,
                    "pleach: vmap needs one Axis for each argument, or none at all");
    }
  }

  template <class G, class... As>
  static auto call(G& f, VmapOptions options, const As&... arguments) {
    [[maybe_unused]] const bool threads =
        options.threads.value_or(detail::may_run_on_threads(f) && !(lends_state<As> || ...));
    using Spread = decltype(std::tuple_cat(spread(arguments)...));
    if constexpr (!((Batch<As> || is_instance<As, Broadcast>) && ...)) {
      static_assert(always_false<G>,
                    "pleach: an argument of vmap is not a batch: wrap it in pleach::broadcast to "
                    "give it whole to every call");
    } else if constexpr (!(Batch<As> || ...)) {
      static_assert(always_false<G>,
                    "pleach: vmap needs at least one argument that is not broadcast");
    } else if constexpr (Loop::template takes<G, Spread>) {
      if constexpr ((Spreadable<As> || ...)) common_size(arguments...);
      return std::apply([&](const auto&... all) { return Loop::run(f, threads, all...); },
                        std::tuple_cat(spread(arguments)...));
    } else if constexpr (Loop::template takes<G, std::tuple<const As&...>>) {
      return Loop::run(f, threads, arguments...);
    } else {
      static_assert(always_false<G>,
                    "pleach: vmap's function cannot be called with one element of each batch: it "
                    "must take them by value or const reference");
    }
  }

  F f_;
  VmapOptions options_;
};

template <class Loop, class F, Axis... Axes>
inline constexpr bool is_only_function<Vmapped<Loop, F, Axes...>> = true;

}  // namespace detail
}  // namespace pleach
