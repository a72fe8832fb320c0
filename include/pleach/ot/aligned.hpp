// The aligner as a stage of a pipe: a range of pairs of batches in, aligned batches out.
#pragma once

#include <pleach/batch/arguments.hpp>
#include <pleach/batch/pipe.hpp>
#include <pleach/core/key.hpp>
#include <pleach/core/random.hpp>
#include <pleach/core/types.hpp>
#include <pleach/ot/align.hpp>
#include <pleach/ot/costs.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

namespace pleach {
namespace detail {

template <class Cost>
struct Aligner {
  Key key;
  Cost cost;
  AlignOptions options;
};

/// A pass over the aligned batches. Nothing is solved until a batch is read.
template <class R, class Cost>
class AlignedCursor {
  // A Dataset unpacks too, but not into sources and targets.
  static_assert(!Batch<ItemOf<R>> ||
                    (requires { std::tuple_size<ItemOf<R>>::value; } && !Spreadable<ItemOf<R>>),
                "pleach: aligned needs a range of pairs of batches: write "
                "zip(sources, targets) | aligned(key)");

 public:
  AlignedCursor(R& range, const Aligner<Cost>& aligner) : batches_(range), aligner_(&aligner) {}

  [[nodiscard]] bool done() const { return batches_.done(); }

  [[nodiscard]] auto get() const {
    if (!aligner_->options.batch_size) {
      auto&& [x, y] = batches_.get();
      return gather(x, y, solve(x, y));
    }
    const auto& [item, pairing] = held();
    const auto& [x, y] = item;
    const Index count =
        std::min(*aligner_->options.batch_size, pairing.pairs.rows.size() - served_);
    const Pairs piece{pairing.pairs.rows.segment(served_, count),
                      pairing.pairs.cols.segment(served_, count)};
    return gather(x, y, {piece, pairing.status});
  }

  /// A batch whose alignment threw is passed over whole.
  void advance() {
    if (aligner_->options.batch_size && !std::exchange(failed_, false)) {
      const Index total = held().second.pairs.rows.size();
      served_ += *aligner_->options.batch_size;
      if (served_ < total) return;
    }
    held_.reset();
    served_ = 0;
    ++index_;
    batches_.advance();
  }

 private:
  using Held = std::pair<ItemOf<R>, Pairing>;

  template <class X, class Y>
  [[nodiscard]] Pairing solve(const X& x, const Y& y) const {
    const std::string operation = fmt::format("aligned: batch {}", index_);
    return choose_pairs(operation, aligner_->key.fold_in(index_), x, y, aligner_->cost,
                        aligner_->options);
  }

  /// The present input and its pairs, shuffled so that each piece is a fair sample of them.
  [[nodiscard]] const Held& held() const {
    if (!held_) {
      failed_ = true;
      ItemOf<R> item = batches_.get();
      const auto& [x, y] = item;
      Pairing pairing = solve(x, y);
      const Key shuffle = aligner_->key.fold_in(index_).fold_in(-1);
      pairing.pairs = pick(pairing.pairs, permutation(shuffle, pairing.pairs.rows.size()));
      held_.emplace(std::move(item), std::move(pairing));
      failed_ = false;
    }
    return *held_;
  }

  RangeCursor<R> batches_;
  const Aligner<Cost>* aligner_;
  Index index_ = 0;
  Index served_ = 0;  // Pairs of the present input that earlier pieces had.
  mutable std::optional<Held> held_;
  mutable bool failed_ = false;
};

}  // namespace detail

/// `batches | aligned(key)` yields `align(key.fold_in(i), x, y)` for the i-th pair (x, y) of any
/// range, finite or endless, as each is read. Starting again replays the same draws.
template <detail::NotOptions<AlignOptions> Cost>
[[nodiscard]] auto aligned(Key key, Cost cost, const AlignOptions& options = {}) {
  detail::check_options("aligned", options);
  const auto start = [aligner = detail::Aligner<Cost>{key, std::move(cost), options}]<class R>(
                         R& range) { return detail::AlignedCursor<R, Cost>(range, aligner); };
  return detail::Stage{
      [start]<class R>(R&& range) { return detail::Pipe(start, std::forward<R>(range)); }};
}

/// The same with the squared distance for the cost.
template <class Cost = SqEuclidean>
[[nodiscard]] auto aligned(Key key, const AlignOptions& options = {}) {
  return pleach::aligned(key, Cost{}, options);
}

}  // namespace pleach
