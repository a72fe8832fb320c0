// Cutting a batch into parts that share no row and lose none.
#pragma once

#include <pleach/batch/batch.hpp>
#include <pleach/core/error.hpp>
#include <pleach/core/finite.hpp>
#include <pleach/core/key.hpp>
#include <pleach/core/random.hpp>
#include <pleach/core/types.hpp>
#include <pleach/data/labels.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <numeric>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

namespace pleach {

/// The three parts of a data set, or something made from each, such as its loader.
template <class T>
struct Splits {
  T train{};       ///< To fit on.
  T validation{};  ///< To choose settings by.
  T test{};        ///< To report on.
};

template <class T>
Splits(T, T, T) -> Splits<T>;

class SplitSize;

namespace detail {
inline std::vector<Index> part_sizes(Index n, std::span<const SplitSize> sizes);
}  // namespace detail

/// The size of one part of a split: a count of rows, a fraction of all rows, or `remaining`.
class SplitSize {
 public:
  /// Whatever the other parts leave.
  constexpr SplitSize() = default;

  /// An integer is a count, and a floating-point number a fraction.
  template <class Number>
    requires std::is_arithmetic_v<Number>
  constexpr SplitSize(Number size)
      : size_(static_cast<double>(size)), is_fraction_(std::is_floating_point_v<Number>) {}

 private:
  friend std::vector<Index> detail::part_sizes(Index n, std::span<const SplitSize> sizes);

  /// The rows that it asks for out of n, unrounded; nothing for `remaining`.
  [[nodiscard]] constexpr std::optional<double> of(Index n) const {
    return size_ && is_fraction_ ? *size_ * static_cast<double>(n) : size_;
  }

  std::optional<double> size_;
  bool is_fraction_ = false;
};

/// As a size in `split`: all rows that the other parts leave.
inline constexpr SplitSize remaining{};

/// Options of `split`.
struct SplitOptions {
  /// The key of a shuffle. Without one, earlier rows go to earlier parts, and keep their order.
  std::optional<Key> shuffle{};
  /// A label for each row. Each part then gets its share of each class, to within one row.
  std::optional<Strata> stratify{};
};

namespace detail {
inline std::vector<std::vector<Index>> split_rows(Index n, std::span<const SplitSize> sizes,
                                                  const SplitOptions& options);
}  // namespace detail

/// Copies of a batch's rows, in parts of the given sizes, which must account for every row:
/// `auto [train, test] = split(data, {0.8, 0.2}, {.shuffle = key});`.
template <Batch B, std::size_t N>
[[nodiscard]] std::array<OwnedBatch<B>, N> split(const B& batch, const SplitSize (&sizes)[N],
                                                 const SplitOptions& options = {}) {
  const auto rows = detail::split_rows(pleach::batch_size(batch), sizes, options);
  return [&]<std::size_t... Part>(std::index_sequence<Part...> /*parts*/) {
    return std::array<OwnedBatch<B>, N>{BatchTraits<B>::take(batch, rows[Part])...};
  }(std::make_index_sequence<N>{});
}

/// The same, for a number of parts that is known only at run time.
template <Batch B, std::convertible_to<SplitSize> Size>
[[nodiscard]] std::vector<OwnedBatch<B>> split(const B& batch, const std::vector<Size>& sizes,
                                               const SplitOptions& options = {}) {
  const std::vector<SplitSize> all(sizes.begin(), sizes.end());
  std::vector<OwnedBatch<B>> parts;
  for (const auto& rows : detail::split_rows(pleach::batch_size(batch), all, options)) {
    parts.push_back(BatchTraits<B>::take(batch, rows));
  }
  return parts;
}

namespace detail {

/// Rounds the boundaries between parts, not their sizes, so that the sizes add up to n.
inline std::vector<Index> part_sizes(Index n, std::span<const SplitSize> sizes) {
  const auto rows = static_cast<double>(n);
  double asked = 0;
  double slack = 0;  // Fractions such as 0.05 do not add up exactly.
  int open = 0;
  for (const SplitSize& size : sizes) {
    const double unit = size.of(1).value_or(0);
    require_nonnegative("split", "a size", unit);
    asked += size.of(n).value_or(0);
    if (size.is_fraction_) slack = 1e-6 * rows;
    if (!size.of(n)) ++open;
  }
  require(!sizes.empty() && open <= 1,
          "split: give one size or more, of which one at most is `remaining`");
  require(asked <= rows + slack && (open == 1 || asked >= rows - slack),
          "split: the sizes add up to {:.10g} rows, but there are {}. Counts must add up to that, "
          "and fractions to 1, unless one size is `remaining`",
          asked, n);
  const double left = open == 1 ? std::max(rows - asked, 0.0) : 0;
  const double scale = asked + left > 0 ? rows / (asked + left) : 0;
  std::vector<Index> counts;
  double boundary = 0;
  Index placed = 0;
  for (const SplitSize& size : sizes) {
    boundary += size.of(n).value_or(left);
    counts.push_back(static_cast<Index>(std::floor((boundary * scale) + 0.5)) - placed);
    placed += counts.back();
  }
  return counts;
}

/// How many rows of each class go to each part, such that both sets of totals hold. Every share is
/// rounded down; then each class gives its spare rows, one each, to the parts that lack the most,
/// which by the Gale-Ryser theorem always comes out even.
inline std::vector<std::vector<Index>> class_shares(const std::vector<Index>& classes,
                                                    const std::vector<Index>& parts, Index n) {
  std::vector<std::vector<Index>> shares;
  std::vector<Index> lack = parts;
  for (const Index size : classes) {
    std::vector<Index>& share = shares.emplace_back(parts.size());
    for (std::size_t p = 0; p < parts.size(); ++p) lack[p] -= share[p] = size * parts[p] / n;
  }
  std::vector<std::size_t> neediest(parts.size());
  std::iota(neediest.begin(), neediest.end(), 0);
  for (std::size_t c = 0; c < classes.size(); ++c) {
    std::sort(neediest.begin(), neediest.end(), [&](std::size_t a, std::size_t b) {
      return lack[a] != lack[b] ? lack[a] > lack[b] : a < b;
    });
    const Index spare = classes[c] - std::accumulate(shares[c].begin(), shares[c].end(), Index{0});
    for (const std::size_t p : std::span(neediest).first(to_size(spare))) {
      ++shares[c][p];
      --lack[p];
    }
  }
  return shares;
}

/// The row numbers of each part.
inline std::vector<std::vector<Index>> split_rows(Index n, std::span<const SplitSize> sizes,
                                                  const SplitOptions& options) {
  const std::vector<Index> counts = part_sizes(n, sizes);
  const auto& strata = options.stratify;
  if (strata && strata->size() != n)
    fail("split: stratify has {} labels for {} rows", strata->size(), n);
  const Indices shuffled = options.shuffle ? permutation(*options.shuffle, n) : Indices();
  const auto row_at = [&](Index k) { return options.shuffle ? shuffled[k] : k; };

  // Classes are numbered in order of first appearance, so that a shuffle also varies which classes
  // have their shares rounded up.
  std::vector<std::optional<std::size_t>> numbers(strata ? to_size(n) : 1);
  const auto number_of = [&](Index row) -> auto& { return numbers[strata ? (*strata)[row] : 0]; };
  std::vector<Index> classes;
  for (Index k = 0; k < n; ++k) {
    auto& number = number_of(row_at(k));
    if (!number) number = classes.size();
    if (*number == classes.size()) classes.push_back(0);
    ++classes[*number];
  }

  std::vector<std::vector<Index>> shares = class_shares(classes, counts, n);
  std::vector<std::size_t> filling(classes.size());  // The part that each class is at.
  std::vector<std::vector<Index>> parts(counts.size());
  for (Index k = 0; k < n; ++k) {
    const std::size_t c = *number_of(row_at(k));
    while (shares[c][filling[c]] == 0) ++filling[c];
    --shares[c][filling[c]];
    parts[filling[c]].push_back(row_at(k));
  }
  return parts;
}

}  // namespace detail
}  // namespace pleach
