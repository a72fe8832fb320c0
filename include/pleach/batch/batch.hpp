// A batch is anything with rows. All that is done to batches rests on size, take and concat.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/index_list.hpp>
#include <pleach/core/types.hpp>
#include <pleach/tree/leaf.hpp>
#include <pleach/tree/meta.hpp>

#include <array>
#include <concepts>
#include <cstddef>
#include <iterator>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

namespace pleach {

/// Makes B a batch. A specialisation has these static functions, in which `Owned` is B, or the
/// type that holds any number of B's rows if B is a view or has a fixed size:
///
/// - `Index size(const B&)`;
/// - `Owned take(const B&, std::span<const Index> rows)`, for rows that are known to be in range;
/// - `Owned concat(std::span<const Owned* const> parts)`, for one part or more;
/// - `reader(const B&)`, which only `vmap` needs: a function of i that gives element i. What it
///   gives need last only until its next call, and each thread makes its own.
template <class B>
struct BatchTraits {};

/// An Eigen matrix or expression, a std::vector or std::array, a `Stacked`, a `Dataset`, a tuple or
/// pair of batches of one size, or any other type with `BatchTraits`.
template <class B>
concept Batch = requires(const detail::Bare<B>& batch, std::span<const Index> rows) {
  { BatchTraits<detail::Bare<B>>::size(batch) } -> std::same_as<Index>;
  BatchTraits<detail::Bare<B>>::take(batch, rows);
};

/// The type that `take`, `slice` and `concat` return for a B. It owns its rows.
template <Batch B>
using OwnedBatch = decltype(BatchTraits<detail::Bare<B>>::take(
    std::declval<const detail::Bare<B>&>(), std::span<const Index>()));

namespace detail {

inline void require_row(std::string_view operation, Index row, Index size) {
  if (row < 0 || row >= size) fail("{}: row {} is outside a batch of {}", operation, row, size);
}

}  // namespace detail

/// The number of rows, or elements.
template <Batch B>
[[nodiscard]] Index batch_size(const B& batch) {
  return BatchTraits<B>::size(batch);
}

/// A copy of the given rows, in the given order. Rows may repeat. Throws if one is out of range.
template <Batch B>
[[nodiscard]] OwnedBatch<B> take(const B& batch, const IndexList& rows) {
  const Index size = pleach::batch_size(batch);
  for (const Index row : rows.span()) detail::require_row("take", row, size);
  return BatchTraits<B>::take(batch, rows.span());
}

/// A copy of `count` rows, starting at `first`.
template <Batch B>
[[nodiscard]] OwnedBatch<B> slice(const B& batch, Index first, Index count) {
  const Index size = pleach::batch_size(batch);
  detail::require(first >= 0 && count >= 0 && count <= size - first,
                  "slice: {} rows from row {} do not lie in a batch of {}", count, first, size);
  std::vector<Index> rows(detail::to_size(count));
  for (Index& row : rows) row = first++;
  return BatchTraits<B>::take(batch, rows);
}

namespace detail {

/// `batch` as an Owned: itself if it is one, and otherwise a copy.
template <class Owned, class B>
decltype(auto) as_owned(const B& batch) {
  if constexpr (std::is_same_v<Owned, B>) {
    return batch;
  } else if constexpr (Dense<Owned> && Dense<B>) {
    static_assert(std::is_same_v<typename Owned::Scalar, typename B::Scalar>,
                  "pleach: batches of different scalar types cannot be joined: cast one of them");
    require(admits<Owned>(shape_of(batch)), "concat: a {} x {} matrix is not {} wide", batch.rows(),
            batch.cols(), int{Owned::ColsAtCompileTime});
    return Owned(batch);
  } else {
    return Owned(pleach::slice(batch, 0, pleach::batch_size(batch)));
  }
}

/// Joins the batches `pick(*part)`.
template <class Part, class Pick>
auto concat_picked(std::span<const Part* const> parts, Pick pick) {
  using B = Bare<decltype(pick(*parts[0]))>;
  std::vector<const B*> picked;
  picked.reserve(parts.size());
  for (const Part* part : parts) picked.push_back(&pick(*part));
  return BatchTraits<B>::concat(picked);
}

}  // namespace detail

/// The rows of each batch in turn. Throws if they differ in width, shape or structure.
template <Batch First, Batch Second, Batch... Rest>
[[nodiscard]] OwnedBatch<First> concat(const First& first, const Second& second,
                                       const Rest&... rest) {
  using Owned = OwnedBatch<First>;
  return [](const auto&... parts) {
    return BatchTraits<Owned>::concat(std::array<const Owned*, sizeof...(parts)>{&parts...});
  }(detail::as_owned<Owned>(first), detail::as_owned<Owned>(second),
         detail::as_owned<Owned>(rest)...);
}

/// The rows of every batch in a range, in time linear in their total size.
template <class Range>
  requires Batch<decltype(*std::declval<Range&>().begin())>
[[nodiscard]] auto concat(Range&& batches) {
  using Reference = decltype(*batches.begin());
  using Owned = OwnedBatch<Reference>;
  constexpr bool lasting = std::forward_iterator<decltype(batches.begin())> &&
                           std::is_lvalue_reference_v<Reference> &&
                           std::is_same_v<detail::Bare<Reference>, Owned>;
  std::vector<Owned> copies;
  std::vector<const Owned*> parts;
  for (auto&& batch : batches) {
    if constexpr (lasting) {
      parts.push_back(&batch);
    } else if constexpr (std::is_same_v<Reference, Owned>) {
      copies.push_back(std::move(batch));  // NOLINT(bugprone-move-forwarding-reference)
    } else {
      copies.push_back(detail::as_owned<Owned>(batch));
    }
  }
  for (const Owned& copy : copies) parts.push_back(&copy);
  return parts.empty() ? Owned() : BatchTraits<Owned>::concat(parts);
}

}  // namespace pleach
