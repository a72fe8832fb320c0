// Batches for training: a range that makes one epoch a pass, and can be resumed.
#pragma once

#include <pleach/batch/batch.hpp>
#include <pleach/batch/pipe.hpp>
#include <pleach/batch/position.hpp>
#include <pleach/core/error.hpp>
#include <pleach/core/key.hpp>
#include <pleach/core/parallel.hpp>
#include <pleach/core/random.hpp>
#include <pleach/core/types.hpp>
#include <pleach/data/dataset.hpp>
#include <pleach/data/split.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <iterator>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace pleach {

/// Options of a `Loader`.
struct LoaderOptions {
  /// The rows in a batch.
  Index batch_size = 32;
  /// Epoch e takes the rows in the order `permutation(shuffle.fold_in(e), n)`; unset, as they are.
  std::optional<Key> shuffle{};
  /// Whether to leave out an epoch's last batch if it is short.
  bool drop_remainder = false;
  /// Whether a pass runs on from each epoch into the next, without end.
  bool endless = false;
};

/// Where a loader stands. It is a tree, so it can be saved with a model.
struct LoaderPosition {
  Index epoch = 0;  ///< Counted from 0.
  Index row = 0;    ///< How many of that epoch's rows have been served.

  friend constexpr bool operator==(LoaderPosition, LoaderPosition) = default;
};

/// The shape of a batch in a few words: "X 55000 x 784, y 55000 x 1".
template <Batch B>
[[nodiscard]] std::string summary(const B& batch) {
  if constexpr (detail::is_instance<B, Dataset>) {
    const auto half = []<class Half>(const Half& rows) {
      return detail::is_present<Half> ? detail::batch_shape(rows).text() : "none";
    };
    return fmt::format("X {}, y {}", half(batch.X()), half(batch.y()));
  } else {
    return detail::batch_shape(batch).text();
  }
}

namespace detail {
template <class B>
class RowStore;
}  // namespace detail

/// A range of batches of type B, each a copy of some rows. It owns its data, which copies of it
/// share; each has its own position. A pass that is left early ends its epoch, unless `endless`.
template <Batch B>
class Loader {
 public:
  class Iterator;

  /// No batches.
  Loader() = default;

  /// Copies the data, or moves it if it is a temporary.
  template <Batch Data>
  explicit Loader(Data&& data, const LoaderOptions& options = {})
      : options_(options), n_(pleach::batch_size(data)), shape_(pleach::summary(data)) {
    detail::require(options.batch_size > 0, "Loader: batch_size must be positive, not {}",
                    options.batch_size);
    detail::require(n_ == 0 || has_batch(0),
                    "Loader: drop_remainder leaves nothing of {} rows in batches of {}", n_,
                    options.batch_size);
    if constexpr (std::is_same_v<std::remove_cvref_t<Data>, B>) {
      store_ = std::make_shared<const detail::RowStore<B>>(std::forward<Data>(data));
    } else {
      store_ = std::make_shared<const detail::RowStore<B>>(detail::as_owned<B>(data));
    }
  }

  /// Starts a pass: a new epoch, or the rest of the one that `seek` chose.
  [[nodiscard]] Iterator begin() {
    return Iterator(*this, bookmark_.used() ? after_pass(bookmark_.at()) : bookmark_.at());
  }

  /// The end of a pass.
  [[nodiscard]] std::default_sentinel_t end() const { return {}; }

  /// The batches of any one epoch, as a range that stands alone and does not move this loader.
  [[nodiscard]] auto batches(Index epoch) const {
    detail::require(epoch >= 0, "Loader: the epoch {} is negative", epoch);
    return generated([self = *this, order = order_of(epoch)](Index k) {
             return self.batch_at(order, k * self.options_.batch_size);
           }) |
           limited(size());
  }

  /// The number of batches in an epoch.
  [[nodiscard]] Index size() const {
    const bool short_one = !options_.drop_remainder && n_ % options_.batch_size != 0;
    return (n_ / options_.batch_size) + (short_one ? 1 : 0);
  }

  /// The number of rows.
  [[nodiscard]] Index n() const { return n_; }

  /// The current epoch, from 0. It steps when a pass ends, early or not.
  [[nodiscard]] Index epoch() const { return position().epoch; }

  /// During a pass, the place just after the last batch served. After one, the start of the next.
  [[nodiscard]] LoaderPosition position() const {
    return bookmark_.over() ? after_pass(bookmark_.at()) : bookmark_.at();
  }

  /// Makes the next pass start at a position saved from a loader of the same data and key.
  void seek(LoaderPosition position) {
    detail::require(position.epoch >= 0 && position.row >= 0 && position.row <= n_,
                    "Loader: epoch {}, row {} is no position among {} rows", position.epoch,
                    position.row, n_);
    bookmark_.open(position);
  }

  /// These four are for the pipes that read a loader: see detail::Positioned.
  [[nodiscard]] detail::RangeInfo info(detail::Internal /*tag*/) const {
    const auto [epoch, row] = position();
    const Index before = options_.endless ? epoch * size() : 0;
    return {options_.endless, true, before + (row > 0 ? ((row - 1) / options_.batch_size) + 1 : 0)};
  }
  void end_pass(detail::Internal /*tag*/) { bookmark_.end(); }
  void record(detail::Internal /*tag*/, std::vector<Index>& counts, bool /*keep*/) const {
    const auto [epoch, row] = position();
    counts.insert(counts.end(), {epoch, row});
  }
  void restore(detail::Internal /*tag*/, const Index*& counts) {
    seek({counts[0], counts[1]});
    counts += 2;
  }

  template <Batch Any>
  friend std::string summary(const Loader<Any>& loader);

 private:
  [[nodiscard]] bool has_batch(Index row) const {
    return n_ - row >= (options_.drop_remainder ? options_.batch_size : 1);
  }

  /// Where the next pass starts, if one stops here.
  [[nodiscard]] LoaderPosition after_pass(LoaderPosition at) const {
    return options_.endless && has_batch(at.row) ? at : LoaderPosition{at.epoch + 1, 0};
  }

  [[nodiscard]] Index after(Index row) const {
    return row + std::min(options_.batch_size, n_ - row);
  }

  [[nodiscard]] Indices order_of(Index epoch) const {
    if (options_.shuffle) return permutation(options_.shuffle->fold_in(epoch), n_);
    Indices order(n_);
    std::iota(order.data(), order.data() + n_, 0);
    return order;
  }

  [[nodiscard]] B batch_at(const Indices& order, Index row) const {
    return store_->take({order.data() + row, order.data() + after(row)});
  }

  LoaderOptions options_;
  Index n_ = 0;
  std::string shape_ = "no data";
  std::shared_ptr<const detail::RowStore<B>> store_;
  detail::Bookmark<LoaderPosition> bookmark_;
};

/// One pass over a Loader, which must outlive it. A batch is made when it is read.
template <Batch B>
class Loader<B>::Iterator {
 public:
  using value_type = B;
  using difference_type = std::ptrdiff_t;

  B operator*() const {
    mark_served();
    return loader_->batch_at(*order_, at_.row);
  }

  Iterator& operator++() {
    mark_served();
    go_to(pass_->at);
    return *this;
  }

  void operator++(int) { ++*this; }

  bool operator==(std::default_sentinel_t /*end*/) const { return !loader_->has_batch(at_.row); }

 private:
  friend Loader;

  Iterator(Loader& loader, LoaderPosition start)
      : loader_(&loader), pass_(loader.bookmark_.open(start)) {
    go_to(start);
  }

  void go_to(LoaderPosition next) {
    if (loader_->options_.endless && next.row > 0) next = loader_->after_pass(next);
    if (!loader_->has_batch(next.row)) {
      pass_->used = pass_->ended = true;
    } else if (!order_ || next.epoch != at_.epoch) {
      order_ = std::make_shared<const Indices>(loader_->order_of(next.epoch));
    }
    pass_->at = at_ = next;
  }

  void mark_served() const {
    pass_->at = {at_.epoch, loader_->after(at_.row)};
    pass_->used = true;
  }

  Loader* loader_;
  std::shared_ptr<detail::Pass<LoaderPosition>> pass_;
  LoaderPosition at_;
  std::shared_ptr<const Indices> order_;
};

template <Batch Data>
Loader(Data&&, const LoaderOptions& = {}) -> Loader<OwnedBatch<Data>>;

/// A loader for each split. The options are those for training: validation and test data come in
/// batches of the same size, in order, with every row.
template <Batch B>
[[nodiscard]] Splits<Loader<B>> loaders(Splits<B> data, const LoaderOptions& options = {}) {
  const LoaderOptions in_order{.batch_size = options.batch_size};
  return {Loader<B>(std::move(data.train), options),
          Loader<B>(std::move(data.validation), in_order),
          Loader<B>(std::move(data.test), in_order)};
}

/// A loader's shapes and batches in one line.
template <Batch B>
[[nodiscard]] std::string summary(const Loader<B>& loader) {
  const LoaderOptions& options = loader.options_;
  const Index full =
      loader.size() == 1 ? std::min(loader.n_, options.batch_size) : options.batch_size;
  std::string text = fmt::format("{}; {} {} of {}", loader.shape_, loader.size(),
                                 loader.size() == 1 ? "batch" : "batches", full);
  if (const Index spare = loader.n_ % full; spare > 0) {
    text += options.drop_remainder ? fmt::format(", {} left out", spare)
                                   : fmt::format(", the last of {}", spare);
  }
  return text + (options.shuffle ? ", shuffled" : "");
}

/// A line for each split, of data or of loaders.
template <class T>
[[nodiscard]] std::string summary(const Splits<T>& splits) {
  return fmt::format("train:      {}\nvalidation: {}\ntest:       {}",
                     pleach::summary(splits.train), pleach::summary(splits.validation),
                     pleach::summary(splits.test));
}

namespace detail {

/// Sets row i of the column-major `out` to the contiguous values at `source(i)`. It goes by strips
/// that fill whole cache lines of `out`, and transposes 4 x 4 blocks in registers.
template <class S, class Source>
void gather_rows(Matrix<S>& matrix, Source source) {
  auto out = Matrix<S>::Map(matrix.data(), matrix.rows(), matrix.cols());
  constexpr Index strip = 32;
  const Index block_cols = out.cols() / 4 * 4;
  parallel_for(ceil_div(out.rows(), strip), out.size() >= 100'000, [&](Index task) {
    const Index first = task * strip;
    const Index count = std::min(strip, out.rows() - first);
    const Index block_rows = count / 4 * 4;
    std::array<const S*, strip> rows{};
    for (Index i = 0; i < count; ++i) rows[to_size(i)] = source(first + i);
    const auto four = [&](Index i, Index j) {
      return Eigen::Vector4<S>::Map(rows[to_size(i)] + j);
    };
    for (Index j = 0; j < block_cols; j += 4) {
      for (Index i = 0; i < block_rows; i += 4) {
        Eigen::Matrix4<S> block;
        block.col(0) = four(i, j);
        block.col(1) = four(i + 1, j);
        block.col(2) = four(i + 2, j);
        block.col(3) = four(i + 3, j);
        block.transposeInPlace();
        out.template block<4, 4>(first + i, j) = block;
      }
    }
    for (Index i = 0; i < count; ++i) {
      for (Index j = i < block_rows ? block_cols : 0; j < out.cols(); ++j) {
        out(first + i, j) = rows[to_size(i)][j];
      }
    }
  });
}

/// A loader's data, held so that taking rows at random is quick. Most batches are held as they are.
template <class B>
class RowStore {
 public:
  explicit RowStore(B batch) : batch_(std::move(batch)) {}

  [[nodiscard]] B take(std::span<const Index> rows) const {
    return HalfTraits<B>::take(batch_, rows);
  }

 private:
  B batch_;
};

/// A column-major matrix is held transposed, since reading a row costs a cache miss a number.
template <class S>
class RowStore<Matrix<S>> {
 public:
  explicit RowStore(const Matrix<S>& matrix) : transposed_(matrix.cols(), matrix.rows()) {
    gather_rows(transposed_, [&](Index j) { return matrix.data() + (j * matrix.rows()); });
  }

  [[nodiscard]] Matrix<S> take(std::span<const Index> rows) const {
    Matrix<S> taken(std::ssize(rows), transposed_.rows());
    gather_rows(taken,
                [&](Index i) { return transposed_.data() + (rows[to_size(i)] * taken.cols()); });
    return taken;
  }

 private:
  Matrix<S> transposed_;
};

template <class Inputs, class Outputs>
class RowStore<Dataset<Inputs, Outputs>> {
 public:
  // Each accessor of a temporary moves its own half only.
  explicit RowStore(Dataset<Inputs, Outputs>&& data)
      : X_(std::move(data).X()), y_(std::move(data).y()) {}  // NOLINT(bugprone-use-after-move)
  explicit RowStore(const Dataset<Inputs, Outputs>& data) : X_(data.X()), y_(data.y()) {}

  [[nodiscard]] Dataset<Inputs, Outputs> take(std::span<const Index> rows) const {
    return {X_.take(rows), y_.take(rows)};
  }

 private:
  RowStore<Inputs> X_;
  RowStore<Outputs> y_;
};

}  // namespace detail
}  // namespace pleach
