// Points that stay on a device, and a pass over their pairs.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/cuda/device.hpp>
#include <pleach/cuda/jobs.hpp>

#include <Eigen/Core>

#include <algorithm>
#include <list>
#include <mutex>
#include <utility>
#include <vector>

namespace pleach::detail::gpu {

/// An unchanging copy of the rows of a matrix, on a device. Copies share it.
template <class S>
class DevicePoints {
 public:
  /// They go in `room` if that is large enough, and then last only until it is next used.
  template <class Device>
  DevicePoints(const Device& device, const Matrix<S>& x, Buffer room = {})
      : buffer_(std::move(room)), size_(x.rows()), dim_(x.cols()) {
    buffer_.assign(device, x);
  }

  [[nodiscard]] Index size() const { return size_; }
  [[nodiscard]] int dim() const { return static_cast<int>(dim_); }
  [[nodiscard]] const S* data() const { return buffer_.data<S>(); }

 private:
  Buffer buffer_;
  Index size_;
  Index dim_;
};

/// The columns in a slice. A row is cut up only until there are blocks enough to fill the largest
/// GPU a few times over. The shape alone decides, so the order of a sum is the same on every GPU.
inline Index slice_size(Index tasks, Index cols) {
  constexpr Index enough_blocks = 8192;
  constexpr Index shortest = 1024;
  const Index slices = ceil_div(enough_blocks, ceil_div(tasks, block_size));
  return std::max(round_up(ceil_div(cols, slices), block_size), shortest);
}

/// Runs all `blocks` of a Fold. A GPU that drives a display has a watchdog, which kills a launch
/// that lasts about two seconds, and the process can then never use that GPU again.
///
/// Under a watchdog the first launch is short on any GPU, and each later one is sized by the time
/// of the last, since a user's function may cost anything. Windows are whole tiles and a row's
/// state is carried between them, so the cuts change no bit.
template <class Device, class Job>
void launch_paced(const Device& device, Job job, Index blocks) {
  const double budget = device.watched_operations();
  if (budget == 0) return device.launch(job, blocks);

  constexpr double aim_seconds = 0.05;
  constexpr double most_growth = 8;
  constexpr Index filling_blocks = 64;  // Fewer than this take about as long.
  const Index tile = job.tile_points();
  const double tile_operations = entry_count(block_size, tile) * (job.in.dim + Job::extras + 32);
  const auto group = static_cast<Index>(std::max(budget / tile_operations, 1.0));
  const auto all_tiles = static_cast<double>(ceil_div(job.slice_size, tile));
  for (Index first = 0; first < blocks; first += group) {
    const Index count = std::min(group, blocks - first);
    double tiles =
        static_cast<double>(group) / static_cast<double>(std::max(count, filling_blocks));
    for (Index from = 0; from < job.slice_size; from = job.window.end) {
      tiles = std::clamp(tiles, 1.0, all_tiles);
      job.window = {first, from, from + (static_cast<Index>(tiles) * tile)};
      const double seconds = device.timed_launch(job, count);
      tiles *= aim_seconds / std::max(seconds, aim_seconds / most_growth);
    }
  }
}

/// Runs passes, one at a time, and keeps their memory so that an iteration allocates none.
template <class Device>
class Passes {
 public:
  explicit Passes(const Device& device) : device_(device) {}

  [[nodiscard]] const Device& device() const { return device_; }

  /// Uploads points to memory that the next call uses again.
  template <class S>
  DevicePoints<S> stage(const Matrix<S>& x) {
    staged_.reserve<S>(device_, x.size());
    return {device_, x, staged_};
  }

  /// The reduction of each row of `pair(x_i, y_j)`, or of each `chosen` row. `extras` has a row
  /// for each point of y, of which there must be some.
  template <class S, class Pair, class Reduction, class Extras>
  std::vector<typename Reduction::Result> reduce(const Pair& pair, const DevicePoints<S>& x,
                                                 const DevicePoints<S>& y, const Extras& extras,
                                                 const Reduction& reduction,
                                                 const Indices* chosen = nullptr) {
    using Result = typename Reduction::Result;
    const Index tasks = chosen != nullptr ? chosen->size() : x.size();
    if (tasks == 0) return {};
    const Operands<S> in{.x = x.data(),
                         .y = y.data(),
                         .extras = extras_.assign(device_, extras),
                         .chosen = chosen != nullptr ? chosen_.assign(device_, *chosen) : nullptr,
                         .n = x.size(),
                         .m = y.size(),
                         .tasks = tasks,
                         .dim = x.dim()};
    const Index slice = Reduction::sliced ? slice_size(tasks, in.m) : in.m;
    const Index slices = ceil_div(in.m, slice);
    const Index blocks_down = ceil_div(tasks, block_size);
    auto* const states = states_.reserve<typename Reduction::State>(device_, tasks * slices);
    auto* const merged = results_.reserve<Result>(device_, tasks);

    fold<Reduction::repeated ? most_in_registers : 0>(in, pair, reduction, slice, states,
                                                      blocks_down * slices);
    device_.launch(MergeSlices<Reduction>{reduction, tasks, slices, states, merged}, blocks_down);
    std::vector<Result> results(to_size(tasks));
    device_.download(results.data(), merged, results.size() * sizeof(Result));
    return results;
  }

 private:
  /// Each dimension from 2 to this has a Fold of its own.
  static constexpr int most_in_registers = 4;

  template <int Dim, class S, class Pair, class Reduction>
  void fold(const Operands<S>& in, const Pair& pair, const Reduction& reduction, Index slice,
            typename Reduction::State* states, Index blocks) const {
    if constexpr (Dim > 0) {
      constexpr int next = Dim == 2 ? 0 : Dim - 1;
      if (in.dim != Dim) return fold<next>(in, pair, reduction, slice, states, blocks);
    }
    const Fold<S, Pair, Reduction, Dim> job{in, pair, reduction, slice, states, {0, 0, slice}};
    launch_paced(device_, job, blocks);
  }

  Device device_;
  Buffer extras_;
  Buffer chosen_;
  Buffer states_;
  Buffer results_;
  Buffer staged_;
};

/// Lends Passes to the calls of a const object. Only calls that overlap need more than one.
template <class Device>
class PassPool {
 public:
  /// Calls `use(passes)`.
  template <class Use>
  void lend(const Device& device, const Use& use) {
    std::list<Passes<Device>> mine;
    std::unique_lock lock(mutex_);
    if (idle_.empty()) idle_.emplace_back(device);
    mine.splice(mine.end(), idle_, idle_.begin());
    lock.unlock();
    use(mine.front());
    lock.lock();
    idle_.splice(idle_.begin(), mine);
  }

 private:
  std::mutex mutex_;
  std::list<Passes<Device>> idle_;
};

}  // namespace pleach::detail::gpu
