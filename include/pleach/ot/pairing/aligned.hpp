// The aligner as a stage of a pipe: a range of pairs of batches in, aligned batches out.
#pragma once

#include <pleach/batch/arguments.hpp>
#include <pleach/batch/pipe.hpp>
#include <pleach/batch/position.hpp>
#include <pleach/core/error.hpp>
#include <pleach/core/key.hpp>
#include <pleach/core/random.hpp>
#include <pleach/core/types.hpp>
#include <pleach/ot/pairing/align.hpp>
#include <pleach/ot/problem/costs.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace pleach {
namespace detail {
template <class Cost>
struct Aligner;
template <class R, class Cost>
class AlignedCursor;
}  // namespace detail

/// `batches | aligned(key)` yields `align(key.fold_in(i), x, y)` for the i-th pair (x, y) of any
/// range, finite or endless, as each is read. Loaders count i from the start of their epoch, or if
/// they are endless from the start of their first.
template <detail::NotOptions<AlignOptions> Cost>
[[nodiscard]] auto aligned(Key key, Cost cost, const AlignOptions& options = {}) {
  detail::check_options("aligned", options);
  const auto start = [aligner = detail::Aligner<Cost>{key, std::move(cost), options}]<class R>(
                         detail::StagePosition& at, R& range) {
    return detail::AlignedCursor<R, Cost>(at, range, aligner);
  };
  return detail::Stage{[start]<class R>(R&& range) {
    return detail::make_pipe<detail::Yields::pieces>(start, std::forward<R>(range));
  }};
}

/// The same with the squared distance for the cost.
template <class Cost = SqEuclidean>
[[nodiscard]] auto aligned(Key key, const AlignOptions& options = {}) {
  return pleach::aligned(key, Cost{}, options);
}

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
  AlignedCursor(StagePosition& at, R& range, const Aligner<Cost>& aligner)
      : range_(&range), aligner_(&aligner), at_(&at), index_(at.item), served_(at.part) {
    require(served_ == 0 || aligner.options.batch_size,
            "aligned: the position was saved with a batch_size, but none is set");
    if (served_ > 0) return;
    batches_.emplace(range, index_);
    // Loaders number their batches, so that seeking them is enough to resume the same draws.
    index_ = info_of(range).item.value_or(index_);
  }

  [[nodiscard]] bool done() const { return batches_ && batches_->done(); }

  [[nodiscard]] auto get() const {
    if (!aligner_->options.batch_size) {
      *at_ = {.item = index_ + 1};
      auto&& [x, y] = batches_->get();
      return gather(x, y, solve(x, y));
    }
    const auto& [item, pairing, inputs] = held();
    const auto& [x, y] = item;
    const Index count =
        std::min(*aligner_->options.batch_size, pairing.pairs.rows.size() - served_);
    const Pairs piece{pairing.pairs.rows.segment(served_, count),
                      pairing.pairs.cols.segment(served_, count)};
    mark_served();
    return gather(x, y, {piece, pairing.status});
  }

  /// A batch whose alignment threw is passed over whole.
  void advance() {
    if (aligner_->options.batch_size && !std::exchange(failed_, false)) {
      const Index total = held().pairing.pairs.rows.size();
      mark_served();
      served_ += *aligner_->options.batch_size;
      if (served_ < total) return;
    }
    held_.reset();
    served_ = 0;
    *at_ = {.item = ++index_};
    batches_->advance();
  }

 private:
  struct Held {
    ItemOf<R> item;
    Pairing pairing;
    std::vector<Index> inputs;  // The position from which the item can be read again.
  };

  /// Goes back to the input whose pairs were being served when the position was saved.
  void rewind() const {
    if constexpr (!seekable<R>) {
      fail("aligned: a const pipe cannot resume among the pairs of a batch");
    } else if constexpr (Positioned<R>) {
      const Index* counts = at_->inputs.data();
      range_->restore(Internal{}, counts);
    }
    batches_.emplace(*range_, index_);
  }

  void mark_served() const {
    const Index part = served_ + *aligner_->options.batch_size;
    *at_ = part < held_->pairing.pairs.rows.size() ? StagePosition{index_, part, held_->inputs}
                                                   : StagePosition{.item = index_ + 1};
  }

  template <class X, class Y>
  [[nodiscard]] Pairing solve(const X& x, const Y& y) const {
    const std::string operation = fmt::format("aligned: batch {}", index_);
    return choose_pairs(operation, aligner_->key.fold_in(index_), x, y, aligner_->cost,
                        aligner_->options);
  }

  /// The present input and its pairs, shuffled so that each piece is a fair sample of them.
  [[nodiscard]] const Held& held() const {
    if (!held_) {
      if (!batches_) rewind();
      failed_ = true;
      *at_ = {.item = index_ + 1};
      std::vector<Index> inputs;
      if constexpr (Positioned<R>) range_->record(Internal{}, inputs, false);
      ItemOf<R> item = batches_->get();
      const auto& [x, y] = item;
      Pairing pairing = solve(x, y);
      require(served_ == 0 || served_ < pairing.pairs.rows.size(),
              "aligned: the position is after {} pairs of batch {}, which has {}", served_, index_,
              pairing.pairs.rows.size());
      const Key shuffle = aligner_->key.fold_in(index_).fold_in(-1);
      pairing.pairs = pick(pairing.pairs, permutation(shuffle, pairing.pairs.rows.size()));
      held_.emplace(Held{std::move(item), std::move(pairing), std::move(inputs)});
      failed_ = false;
    }
    return *held_;
  }

  R* range_;
  mutable std::optional<RangeCursor<R>> batches_;  // Empty until `rewind`, where that is due.
  const Aligner<Cost>* aligner_;
  StagePosition* at_;
  Index index_;
  Index served_;  // Pairs of the present input that earlier pieces had.
  mutable std::optional<Held> held_;
  mutable bool failed_ = false;
};

}  // namespace detail
}  // namespace pleach
