// Lazy ranges joined by `|`. They own the temporaries that they are given, refer to anything else,
// and yield values, so that nothing dangles.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/types.hpp>
#include <pleach/tree/leaf.hpp>
#include <pleach/tree/meta.hpp>

#include <cstddef>
#include <iterator>
#include <tuple>
#include <type_traits>
#include <utility>

namespace pleach {
namespace detail {

template <class R>
concept Range = requires(R& range) { std::begin(range) != std::end(range); };

/// What a range yields, as a value that refers to nothing in the range.
template <class R>
using ItemOf = Evaluated<decltype(*std::begin(std::declval<R&>()))>;

/// A pass over a range. A cursor is anything with these three functions.
template <class R>
class RangeCursor {
 public:
  explicit RangeCursor(R& range) : at_(std::begin(range)), end_(std::end(range)) {}

  [[nodiscard]] bool done() const { return !(at_ != end_); }
  [[nodiscard]] decltype(auto) get() const { return *at_; }
  void advance() { ++at_; }

 private:
  // Some iterators can be read only when they are not const.
  mutable decltype(std::begin(std::declval<R&>())) at_;
  decltype(std::end(std::declval<R&>())) end_;
};

/// An input range, each pass over which is the cursor `start(ranges...)`. A range is held by
/// reference if its type here is one.
template <class Start, class... Ranges>
class Pipe {
 public:
  template <class Cursor>
  class Iterator {
   public:
    using value_type = Evaluated<decltype(std::declval<const Cursor&>().get())>;
    using difference_type = Index;
    using iterator_concept = std::input_iterator_tag;

    explicit Iterator(Cursor cursor) : cursor_(std::move(cursor)) {}

    value_type operator*() const { return cursor_.get(); }
    Iterator& operator++() { return cursor_.advance(), *this; }
    void operator++(int) { cursor_.advance(); }
    bool operator==(std::default_sentinel_t /*end*/) const { return cursor_.done(); }

   private:
    Cursor cursor_;
  };

  explicit Pipe(Start start, Ranges&&... ranges)
      : start_(std::move(start)), ranges_(std::forward<Ranges>(ranges)...) {}

  [[nodiscard]] auto begin() { return begin_of(*this); }
  [[nodiscard]] auto begin() const
    requires(Range<const Ranges> && ...)
  {
    return begin_of(*this);
  }
  [[nodiscard]] std::default_sentinel_t end() const { return {}; }

 private:
  template <class Self>
  static auto begin_of(Self& self) {
    auto cursor = std::apply(self.start_, self.ranges_);
    return Iterator<decltype(cursor)>(std::move(cursor));
  }

  Start start_;
  std::tuple<Ranges...> ranges_;
};

template <class Start, class... Ranges>
Pipe(Start, Ranges&&...) -> Pipe<Start, Ranges...>;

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

struct CountingCursor {
  Index i = 0;

  [[nodiscard]] static bool done() { return false; }
  [[nodiscard]] Index get() const { return i; }
  void advance() { ++i; }
};

/// f of an item from each cursor, until one of them ends.
template <class F, class... Cursors>
struct MapCursor {
  F* f;
  std::tuple<Cursors...> cursors;

  [[nodiscard]] bool done() const {
    return std::apply([](const auto&... cursor) { return (cursor.done() || ...); }, cursors);
  }
  [[nodiscard]] auto get() const {
    return std::apply(
        [this](const auto&... cursor) -> Evaluated<decltype((*f)(cursor.get()...))> {
          return (*f)(cursor.get()...);
        },
        cursors);
  }
  void advance() {
    std::apply([](auto&... cursor) { (cursor.advance(), ...); }, cursors);
  }
};

/// The pipe of `f(i, item...)`, for i = 0, 1, ... and the i-th item of each range. It calls f when
/// an item is read, and not before.
template <class F, class... Ranges>
auto map_indexed(F f, Ranges&&... ranges) {
  auto start = [f = std::move(f)]<class... Rs>(Rs&... held) {
    return MapCursor<const F, CountingCursor, RangeCursor<Rs>...>{
        &f, {CountingCursor{}, RangeCursor<Rs>(held)...}};
  };
  return Pipe(std::move(start), std::forward<Ranges>(ranges)...);
}

template <class R>
struct LimitCursor {
  RangeCursor<R> cursor;
  Index left;

  [[nodiscard]] bool done() const { return left == 0 || cursor.done(); }
  [[nodiscard]] decltype(auto) get() const { return cursor.get(); }
  void advance() {
    if (--left > 0) cursor.advance();
  }
};

}  // namespace detail

/// The endless range `f(0), f(1), ...`.
template <class F>
[[nodiscard]] auto generated(F f) {
  return detail::map_indexed(std::move(f));
}

/// Pairs of an item from each range, until the shorter ends.
template <detail::Range A, detail::Range B>
[[nodiscard]] auto zip(A&& a, B&& b) {
  const auto pair = []<class X, class Y>(Index /*i*/, X&& x, Y&& y) {
    return std::pair<detail::Evaluated<X>, detail::Evaluated<Y>>(std::forward<X>(x),
                                                                 std::forward<Y>(y));
  };
  return detail::map_indexed(pair, std::forward<A>(a), std::forward<B>(b));
}

/// `range | transformed(f)` yields `f(item)` for each item, computed when it is read.
template <class F>
[[nodiscard]] auto transformed(F f) {
  auto call = [f = std::move(f)]<class X>(
                  Index /*i*/, X&& item) -> detail::Evaluated<std::invoke_result_t<const F&, X>> {
    return f(std::forward<X>(item));
  };
  return detail::Stage{[call = std::move(call)]<class R>(R&& range) {
    return detail::map_indexed(call, std::forward<R>(range));
  }};
}

/// `range | limited(count)` yields the first `count` items, or all if there are fewer.
[[nodiscard]] inline auto limited(Index count) {
  detail::require(count >= 0, "limited: the count {} is negative", count);
  return detail::Stage{[count]<class R>(R&& range) {
    const auto start = [count]<class Held>(Held& held) {
      return detail::LimitCursor<Held>{detail::RangeCursor<Held>(held), count};
    };
    return detail::Pipe(start, std::forward<R>(range));
  }};
}

}  // namespace pleach
