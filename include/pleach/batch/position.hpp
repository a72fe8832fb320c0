// Ranges that track their position, so that a run can be stopped and resumed. Every stage of a pipe
// is a `Pipe` with its own cursor.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/types.hpp>
#include <pleach/tree/leaf.hpp>

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace pleach {

/// Where a pipe stands, with the loaders that it reads; by default, at the start. It is a tree, so
/// it can be saved with a model.
struct PipePosition {
  /// A loader's epoch and row; a stage's item and part, and then its inputs' counts. A stage that
  /// serves pieces adds its inputs' counts from before the item that it is serving.
  Indices counts;
};

namespace detail {

/// Where one stage of a pipe stands.
struct StagePosition {
  Index item = 0;  ///< The number of the next input item.
  Index part = 0;  ///< How much of that item has been served, by a stage that serves it in pieces.
  std::vector<Index> inputs{};  ///< The inputs' counts from before that item, once it is read.
};

/// One pass over a range. Its iterators keep it up to date.
template <class Place>
struct Pass {
  Place at{};
  bool used = false;  ///< False until an item is read, so that asking for the end moves nothing.
  bool ended = false;
};

/// A range's latest pass, which its iterators share. A pass with no other owner was left early, so
/// an iterator need not write to its range when it is destroyed.
template <class Place>
class Bookmark {
 public:
  Bookmark() = default;
  Bookmark(const Bookmark& other) {
    if (other.pass_) pass_ = std::make_shared<Pass<Place>>(*other.pass_);
  }
  Bookmark(Bookmark&&) noexcept = default;
  Bookmark& operator=(const Bookmark& other) { return *this = Bookmark(other); }
  Bookmark& operator=(Bookmark&&) noexcept = default;
  ~Bookmark() = default;

  [[nodiscard]] Place at() const { return pass_ ? pass_->at : Place{}; }
  [[nodiscard]] bool used() const { return pass_ && pass_->used; }
  [[nodiscard]] bool over() const { return used() && (pass_->ended || pass_.use_count() == 1); }

  /// Forgets the latest pass for one that starts here.
  const std::shared_ptr<Pass<Place>>& open(Place start) {
    return pass_ = std::make_shared<Pass<Place>>(Pass<Place>{std::move(start)});
  }

  void end() {
    if (pass_) pass_->used = pass_->ended = true;
  }

 private:
  std::shared_ptr<Pass<Place>> pass_;
};

/// What a stage must know of the ranges that it reads. The default is for a stage that reads none.
struct RangeInfo {
  bool endless = true;
  bool has_loader = false;
  /// The number of the next item, where a loader tells it.
  std::optional<Index> item{};

  /// The summary of two ranges that are read side by side.
  friend RangeInfo operator&(const RangeInfo& a, const RangeInfo& b) {
    const std::optional<Index> either = a.item ? a.item : b.item;
    return {a.endless && b.endless, a.has_loader || b.has_loader,
            a.item && b.item ? std::min(a.item, b.item) : either};
  }
};

/// A loader or a pipe. Any other range has no position of its own, and is resumed by skipping.
/// Each of these takes the Internal tag first:
///
///     info()                its RangeInfo
///     end_pass()            ends the latest pass, even if it served nothing
///     record(counts, keep)  appends its counts. With `keep`, a pipe whose pass is over gives the
///                           place where it stopped, and not the start of the next
///     restore(counts)       seeks to the counts at this pointer, and moves it past them
template <class R>
concept Positioned = requires(const R& range) { range.info(Internal{}); };

template <class R>
RangeInfo info_of([[maybe_unused]] const R& range) {
  if constexpr (Positioned<R>) {
    return range.info(Internal{});
  } else {
    return {.endless = false};
  }
}

template <class R>
concept Range = requires(R& range) { std::begin(range) != std::end(range); };

/// What a range yields, as a value that refers to nothing in the range.
template <class R>
using ItemOf = Evaluated<decltype(*std::begin(std::declval<R&>()))>;

/// A pass over a range. A cursor is anything with these three functions.
template <class R>
class RangeCursor {
 public:
  /// A range with no position of its own is resumed by skipping the items that were `served`.
  RangeCursor(R& range, Index served) : at_(std::begin(range)), end_(std::end(range)) {
    for (Index i = 0; !Positioned<R> && i < served; ++i, ++at_) {
      require(!done(), "seek: the position is after {} items, but the range has {}", served, i);
    }
  }

  [[nodiscard]] bool done() const { return !(at_ != end_); }
  [[nodiscard]] decltype(auto) get() const { return *at_; }
  void advance() { ++at_; }

 private:
  // Some iterators can be read only when they are not const.
  mutable decltype(std::begin(std::declval<R&>())) at_;
  decltype(std::end(std::declval<R&>())) end_;
};

/// What a stage yields for the items of its inputs.
enum class Yields : std::uint8_t {
  each,    ///< An item for each.
  first,   ///< An item for each of the first few.
  pieces,  ///< One or more for each.
};

/// Whether a range can be moved to a position. A const pipe cannot, nor a pipe that reads one.
template <class R>
inline constexpr bool seekable = !(Positioned<R> && std::is_const_v<R>);

/// An input range, each pass over which is the cursor `start(at, ranges...)`. The cursor starts at
/// that StagePosition, and keeps it up to date. A range is held by reference if its type here is
/// one.
template <Yields Yield, class Start, class... Ranges>
class Pipe {
  using SharedPass = std::shared_ptr<Pass<StagePosition>>;

 public:
  template <class Self, class Cursor>
  class Iterator {
   public:
    using value_type = Evaluated<decltype(std::declval<const Cursor&>().get())>;
    using difference_type = Index;
    using iterator_concept = std::input_iterator_tag;

    Iterator(Self& pipe, SharedPass pass, Cursor cursor)
        : pipe_(&pipe), pass_(std::move(pass)), cursor_(std::move(cursor)) {
      end_if_done();
    }

    value_type operator*() const {
      pass_->used = true;
      return cursor_.get();
    }
    Iterator& operator++() {
      pass_->used = true;
      cursor_.advance();
      end_if_done();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return cursor_.done(); }

   private:
    /// When one input runs out, the pass ends for the others too.
    void end_if_done() {
      if (cursor_.done()) pipe_->end_pass(Internal{});
    }

    Self* pipe_;
    SharedPass pass_;
    Cursor cursor_;
  };

  explicit Pipe(Start start, Ranges&&... ranges)
      : start_(std::move(start)), ranges_(std::forward<Ranges>(ranges)...) {}

  /// Starts a pass: at the top, where `seek` chose, or where a pipe of endless loaders stopped.
  [[nodiscard]] auto begin() {
    if constexpr (seekable<Pipe>) {
      if (continues()) seek(position());
    }
    return begin_pass(*this, bookmark_);
  }

  /// The same, but the pipe keeps no track of the pass.
  [[nodiscard]] auto begin() const
    requires(Range<const Ranges> && ...)
  {
    Bookmark<StagePosition> copy = bookmark_;
    return begin_pass(*this, copy);
  }

  [[nodiscard]] std::default_sentinel_t end() const { return {}; }

  /// During a pass, the place just after the last item served. After one, the start of the next,
  /// or where an endless pipe stopped. A const pipe has none.
  [[nodiscard]] PipePosition position() {
    static_assert(seekable<Pipe>, "pleach: a pipe that reads a const pipe has no position");
    std::vector<Index> counts;
    record(Internal{}, counts, bookmark_.used() && info(Internal{}).endless);
    return {Indices::Map(counts.data(), std::ssize(counts))};
  }

  /// Makes the next pass start at a position saved from a pipe of the same stages, data and keys.
  void seek(PipePosition saved) {
    const Index size = position().counts.size();
    if (saved.counts.size() == 0) saved.counts.setZero(size);
    require(saved.counts.size() == size,
            "seek: the position is another pipe's: it has {} counts, not {}", saved.counts.size(),
            size);
    for (const Index count : saved.counts) {
      require(count >= 0, "seek: the position holds the negative count {}", count);
    }
    const Index* counts = saved.counts.data();
    if constexpr (seekable<Pipe>) restore(Internal{}, counts);
  }

  [[nodiscard]] RangeInfo info(Internal /*tag*/) const {
    RangeInfo all = inputs_info();
    if (Yield == Yields::first) all.endless = false;
    if (Yield == Yields::pieces) all.item.reset();
    return all;
  }

  void end_pass(Internal tag) {
    bookmark_.end();
    for_each_positioned(ranges_, [&](auto& input) { input.end_pass(tag); });
  }

  void end_pass(Internal tag) const {
    for_each_positioned(ranges_, [&](auto& input) { input.end_pass(tag); });
  }

  void record(Internal tag, std::vector<Index>& counts, bool keep) const {
    keep = keep || continues();
    StagePosition at = bookmark_.at();
    if (bookmark_.over() && (!keep || inputs_moved(at))) at = {};
    counts.insert(counts.end(), {at.item, at.part});
    std::vector<Index> now;
    for_each_positioned(ranges_, [&](auto& input) { input.record(tag, now, keep); });
    counts.insert(counts.end(), now.begin(), now.end());
    if (Yield == Yields::pieces) {
      const std::vector<Index>& before = at.inputs.empty() ? now : at.inputs;
      counts.insert(counts.end(), before.begin(), before.end());
    }
  }

  void restore(Internal tag, const Index*& counts) {
    StagePosition at{.item = counts[0], .part = counts[1]};
    const Index* const now = counts += 2;
    for_each_positioned(ranges_, [&](auto& input) { input.restore(tag, counts); });
    if (Yield == Yields::pieces) {
      const Index* const before = std::exchange(counts, counts + (counts - now));
      if (at.part > 0) at.inputs.assign(before, counts);
    }
    bookmark_.open(std::move(at));
  }

 private:
  template <class Self>
  static auto begin_pass(Self& self, Bookmark<StagePosition>& bookmark) {
    const SharedPass pass = bookmark.open(bookmark.used() ? StagePosition{} : bookmark.at());
    auto cursor =
        std::apply([&](auto&... held) { return self.start_(pass->at, held...); }, self.ranges_);
    return Iterator<Self, decltype(cursor)>(self, pass, std::move(cursor));
  }

  template <class Tuple, class F>
  static void for_each_positioned(Tuple& ranges, const F& f) {
    [[maybe_unused]] const auto visit = [&]<class R>([[maybe_unused]] R& range) {
      if constexpr (Positioned<R>) f(range);
    };
    std::apply([&](auto&... range) { (visit(range), ...); }, ranges);
  }

  [[nodiscard]] RangeInfo inputs_info() const {
    return std::apply([](const auto&... range) { return (RangeInfo{} & ... & info_of(range)); },
                      ranges_);
  }

  /// Whether the next pass continues the latest, as that of an endless loader does.
  [[nodiscard]] bool continues() const {
    const RangeInfo all = info(Internal{});
    return bookmark_.used() && all.endless && all.has_loader;
  }

  /// Whether something else has moved the loaders since a half-served item was read from them.
  [[nodiscard]] bool inputs_moved(const StagePosition& at) const {
    return !at.inputs.empty() && inputs_info().item.value_or(at.item + 1) != at.item + 1;
  }

  Start start_;
  std::tuple<Ranges...> ranges_;
  Bookmark<StagePosition> bookmark_;
};

template <Yields Yield, class Start, class... Ranges>
inline constexpr bool seekable<Pipe<Yield, Start, Ranges...>> =
    (seekable<std::remove_reference_t<Ranges>> && ...);

template <Yields Yield, class Start, class... Ranges>
auto make_pipe(Start start, Ranges&&... ranges) {
  return Pipe<Yield, Start, Ranges...>(std::move(start), std::forward<Ranges>(ranges)...);
}

/// The right side of a `|`: `range | stage` is `apply(range)`.
template <class Apply>
struct Stage {
  Apply apply;

  template <Range R>
  friend auto operator|(R&& range, const Stage& stage) {
    return stage.apply(std::forward<R>(range));
  }
};

template <class Apply>
Stage(Apply) -> Stage<Apply>;

}  // namespace detail
}  // namespace pleach
