// A batch held so that taking rows at random is quick.
#pragma once

#include <pleach/batch/batch.hpp>
#include <pleach/batch/models.hpp>
#include <pleach/core/parallel.hpp>
#include <pleach/core/types.hpp>
#include <pleach/data/dataset.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <utility>

namespace pleach::detail {

/// Sets row i of the column-major `out` to the contiguous values at `source(i)`. It goes by strips
/// that fill whole cache lines of `out`, and transposes 4 x 4 blocks in registers.
template <class S, class Source>
void gather_rows(Eigen::Map<Matrix<S>> out, Source source) {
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

/// Most batches are held as they are.
template <class B>
class RowStore {
 public:
  explicit RowStore(B batch) : batch_(std::move(batch)) {}

  [[nodiscard]] B take([[maybe_unused]] std::span<const Index> rows) const {
    if constexpr (is_present<B>) {
      return BatchTraits<B>::take(batch_, rows);
    } else {
      return batch_;
    }
  }

 private:
  B batch_;
};

/// A row of a column-major matrix costs a cache miss for each number, so it is held transposed.
template <class S>
class RowStore<Matrix<S>> {
 public:
  explicit RowStore(const Matrix<S>& matrix) : transposed_(matrix.cols(), matrix.rows()) {
    gather(transposed_, [&](Index j) { return matrix.data() + (j * matrix.rows()); });
  }

  [[nodiscard]] Matrix<S> take(std::span<const Index> rows) const {
    Matrix<S> taken(std::ssize(rows), transposed_.rows());
    gather(taken, [&](Index i) { return transposed_.data() + (rows[to_size(i)] * taken.cols()); });
    return taken;
  }

 private:
  template <class Source>
  static void gather(Matrix<S>& out, Source source) {
    gather_rows<S>({out.data(), out.rows(), out.cols()}, source);
  }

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

}  // namespace pleach::detail
