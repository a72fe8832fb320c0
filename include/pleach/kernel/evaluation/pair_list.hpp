// Pairs of points that form no matrix, such as those within many small neighbourhoods, laid out so
// that each SIMD lane works on a pair of its own.
#pragma once

#include <pleach/core/types.hpp>

#include <array>
#include <vector>

namespace pleach::detail {

/// The points in a slot, and so the entries that a pair of slots makes: the widest pack of doubles.
inline constexpr Index pair_lanes = 8;

/// Slots of `pair_lanes` numbers each, one after another.
class Slots {
 public:
  explicit Slots(Index count = 0) : lines_(to_size(count)) {}

  double* operator[](Index slot) { return reinterpret_cast<double*>(lines_.data() + slot); }
  const double* operator[](Index slot) const {
    return reinterpret_cast<const double*>(lines_.data() + slot);
  }

 private:
  /// A slot fills one cache line, so no pack straddles two.
  struct alignas(64) Line {
    std::array<double, pair_lanes> numbers;
  };

  std::vector<Line> lines_;
};

/// Points in slots, and pairs of slots: lane l of one meets lane l of the other. It also holds a
/// `PairKernel`'s working memory, so that an evaluation allocates nothing.
struct PairList {
  using Pair = std::array<Index, 2>;

  /// What one node of a kernel keeps: an entry for each pair of points.
  struct Scratch {
    Slots values;
    Slots inner;  ///< For a leaf, its measures. For a product, the weights of one factor.
    std::array<Vector<double>, 2> arguments;  ///< The two points of a function kernel.
  };

  std::vector<Slots> columns;  ///< One for each column of the points.
  std::vector<Pair> pairs;     ///< Padded to whole interleaved packs.
  std::vector<Scratch> nodes{};

  [[nodiscard]] Index size() const { return std::ssize(pairs); }
  [[nodiscard]] Index entries() const { return size() * pair_lanes; }

  /// Takes a point whose coordinates lie `stride` apart.
  void place(Index slot, Index lane, const double* point, Index stride) {
    for (Index k = 0; k < std::ssize(columns); ++k) {
      columns[to_size(k)][slot][lane] = point[k * stride];
    }
  }
};

}  // namespace pleach::detail
