// An n x m cost as strips of whole rows: kept where that pays, and otherwise computed when asked.
//
// Transport reduces a matrix along both axes in one pass, which wants rows to be contiguous. The
// engine's tiles are therefore taken from the transposed cost and laid side by side.
#pragma once

#include <pleach/core/parallel.hpp>
#include <pleach/core/types.hpp>
#include <pleach/ot/geometry.hpp>
#include <pleach/ot/rows.hpp>
#include <pleach/pairwise/points.hpp>
#include <pleach/pairwise/tile.hpp>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#if defined(__linux__) && __has_include(<sys/mman.h>)
#include <sys/mman.h>
#endif

namespace pleach::detail {

static_assert(row_block == tile_size);

/// Room for a large matrix. Faulting it in by small pages would take longer than filling it.
template <class S>
std::shared_ptr<S> allocate_matrix(Index rows, Index width) {
  std::shared_ptr<S> memory = allocate_aligned<S>(rows * width);
#ifdef MADV_HUGEPAGE
  constexpr std::size_t huge_page = std::size_t{2} << 20U;
  void* first = memory.get();
  std::size_t bytes = to_size(rows * width) * sizeof(S);
  if (std::align(huge_page, huge_page, first, bytes) != nullptr) {
    ::madvise(first, bytes - (bytes % huge_page), MADV_HUGEPAGE);  // A hint: failure is harmless.
  }
#endif
  return memory;
}

/// Up to `tile_size` rows, and the chunk that they belong to.
struct Strip {
  Index chunk;
  Index first;
  Index rows;
};

/// How the rows of a matrix are shared out. A chunk is a run of strips that one thread takes in
/// order. Chunks depend on the shape alone, so sums by chunk are the same on any number of threads.
struct Layout {
  Index rows = 0;
  Index cols = 0;
  Index most_chunks = 64;

  [[nodiscard]] Index width() const { return round_up(cols, row_block); }
  [[nodiscard]] Index chunks() const { return ceil_div(rows, chunk_rows()); }

  [[nodiscard]] Index chunk_rows() const {
    const Index strips = tile_count(rows);
    return tile_size * std::max<Index>(ceil_div(strips, most_chunks), strips < 8 ? 1 : 2);
  }

  /// How many leading rows fit in `budget` bytes: all, or whole strips. Less than a third of the
  /// matrix would save too little time to be worth the memory.
  template <class S>
  [[nodiscard]] Index rows_within(double budget) const {
    const double fit = budget / bytes_of<S>(1, width());
    if (fit >= static_cast<double>(rows)) return rows;
    return 3 * fit < static_cast<double>(rows) ? 0
                                               : static_cast<Index>(fit) / tile_size * tile_size;
  }
};

/// Runs over the strips of a layout on threads, each with room for a strip and one more row.
template <class S>
class StripLoop {
 public:
  explicit StripLoop(const Layout& layout) : layout_(layout) {}

  /// Calls `visit(strip, room)`, where an entry takes about `entry_cost` operations.
  void operator()(double entry_cost, const std::function<void(const Strip&, S*)>& visit) {
    const bool threaded = thread_count() > 1 &&
                          worth_threads(entry_cost * bytes_of<char>(layout_.rows, layout_.cols));
    rooms_.resize(std::max(rooms_.size(), to_size(thread_count())));
    const Index step = layout_.chunk_rows();
    parallel_for(layout_.chunks(), threaded, [&](Index chunk) {
      std::shared_ptr<S>& room = rooms_[threaded ? to_size(thread_number()) : 0];
      if (!room) room = allocate_matrix<S>(std::min(tile_size, layout_.rows) + 1, layout_.width());
      const Index end = std::min((chunk + 1) * step, layout_.rows);
      for (Index first = chunk * step; first < end; first += tile_size) {
        visit({chunk, first, std::min(tile_size, end - first)}, room.get());
      }
    });
  }

 private:
  static int thread_number() {
#ifdef _OPENMP
    return omp_get_thread_num();
#else
    return 0;
#endif
  }

  Layout layout_;
  std::vector<std::shared_ptr<S>> rooms_;
};

/// The rows of a cost, padded with `forbidden` to the layout's width. Copies share everything.
template <class S>
class CostRows {
 public:
  /// Writes the first `cols` entries of each row of a strip, a `width` apart.
  using Fill = std::function<void(const Strip&, Index width, S* out)>;

  CostRows(Index rows, Index cols, double entry_cost, Fill fill)
      : layout_{rows, cols},
        entry_cost_(entry_cost),
        fill_(std::make_shared<const Fill>(std::move(fill))) {}

  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] Index rows() const { return layout_.rows; }
  [[nodiscard]] Index cols() const { return layout_.cols; }
  [[nodiscard]] Index width() const { return layout_.width(); }
  [[nodiscard]] double entry_cost() const { return entry_cost_; }
  [[nodiscard]] double kept_bytes() const { return bytes_of<S>(kept_rows_, width()); }

  /// The strip's rows: where they are kept, or else computed into `room`.
  const S* read(const Strip& strip, S* room) const {
    if (strip.first < kept_rows_) return kept_.get() + (strip.first * width());
    (*fill_)(strip, width(), room);
    for (Index i = 0; i < strip.rows; ++i) {
      std::fill(room + (i * width()) + cols(), room + ((i + 1) * width()), forbidden<S>);
    }
    return room;
  }

  /// Computes and keeps the leading `count` rows, and no others.
  void keep(Index count) {
    std::shared_ptr<S> kept = allocate_matrix<S>(count, width());
    const bool threaded = worth_threads(entry_cost_ * bytes_of<char>(count, cols()));
    parallel_for(tile_count(count), threaded, [&](Index s) {
      const Index first = s * tile_size;
      read({0, first, std::min(tile_size, count - first)}, kept.get() + (first * width()));
    });
    kept_ = std::move(kept);
    kept_rows_ = count;
  }

  /// The same cost, with pairs of unlike classes forbidden.
  [[nodiscard]] CostRows within(const Indices& row_class, const Indices& col_class) const {
    std::vector<S> classes(to_size(width()));
    for (Index j = 0; j < cols(); ++j) classes[to_size(j)] = static_cast<S>(col_class[j]);
    return {rows(), cols(), entry_cost_,
            [all = *this, row_class, classes](const Strip& strip, Index width, S* out) {
              all.read(strip, out);
              for (Index i = 0; i < strip.rows; ++i) {
                keep_label(static_cast<S>(row_class[strip.first + i]), classes.data(), width,
                           out + (i * width));
              }
            }};
  }

 private:
  Layout layout_;
  double entry_cost_;
  std::shared_ptr<const Fill> fill_;
  std::shared_ptr<const S> kept_;
  Index kept_rows_ = 0;
};

/// Offsets in the scalar and the width of a cost's rows. Padding has no weight.
template <class S>
Vector<S> padded_offsets(const Eigen::VectorXd& offsets, Index width) {
  constexpr double limit = forbidden<S>;
  Vector<S> padded(width);
  for (Index j = 0; j < width; ++j) {
    const bool present = j < offsets.size() && has_partner(offsets[j]);
    padded[j] = static_cast<S>(present ? std::clamp(offsets[j], -limit / 8, limit / 8) : -limit);
  }
  return padded;
}

}  // namespace pleach::detail
