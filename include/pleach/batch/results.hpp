// Where the results of a vmapped function are gathered.
#pragma once

#include <pleach/batch/columns.hpp>
#include <pleach/batch/stacked.hpp>
#include <pleach/core/error.hpp>
#include <pleach/core/types.hpp>
#include <pleach/tree/kind.hpp>

#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

namespace pleach::detail {

template <class R>
concept FlatResult = ScalarLeaf<R> || (PlainDense<R> && bool{R::IsVectorAtCompileTime});

template <class R>
concept TreeResult = !FlatResult<R> && kind_of<R> != Kind::static_value && Tree<R>;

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
template <FlatResult R>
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
  [[noreturn, gnu::noinline]] void ragged(Index i, Index size) const {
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

}  // namespace pleach::detail
