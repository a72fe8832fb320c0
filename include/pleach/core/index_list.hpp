// Row or column numbers, in whatever form the caller has them.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/types.hpp>

#include <concepts>
#include <initializer_list>
#include <iterator>
#include <span>
#include <type_traits>
#include <vector>

namespace pleach {

/// The argument of every `take`: `{3, 1, 4}`, an Eigen vector or a container of integers, or a
/// strided slice such as `Eigen::seq(0, 98, 2)`. An index may repeat.
class IndexList {
 public:
  // NOLINTBEGIN(*-explicit-*): each is a way to write a list.
  /// From a brace list.
  IndexList(std::initializer_list<Index> indices) : indices_(indices) {}

  /// From an Eigen vector or expression. Throws if it is a matrix.
  template <Dense List>
    requires std::integral<typename List::Scalar>
  IndexList(const List& list) {
    detail::require(list.rows() <= 1 || list.cols() <= 1,
                    "take: the indices must be a vector, not a {} x {} matrix", list.rows(),
                    list.cols());
    const auto& values = list.eval();
    copy(values.data(), values.data() + values.size());
  }

  /// From a container.
  template <class List>
    requires(!Dense<List>) && std::integral<typename List::value_type>
  IndexList(const List& list) {
    copy(list.begin(), list.end());
  }

  /// From `Eigen::seq` or `Eigen::seqN`, with numbers for its bounds.
  template <class First, class Size, class Step>
  IndexList(const Eigen::ArithmeticSequence<First, Size, Step>& sequence) {
    for (Index k = 0; k < sequence.size(); ++k) indices_.push_back(sequence[k]);
  }
  // NOLINTEND(*-explicit-*)

  /// How many indices there are.
  [[nodiscard]] Index size() const { return static_cast<Index>(indices_.size()); }

  /// The k-th.
  Index operator[](Index k) const { return indices_[detail::to_size(k)]; }

  /// All of them.
  [[nodiscard]] std::span<const Index> span() const { return indices_; }

 private:
  template <class Iterator>
  void copy(Iterator first, Iterator last) {
    static_assert(!std::is_same_v<std::iter_value_t<Iterator>, bool>,
                  "pleach: take wants indices, not a mask of bools");
    indices_.reserve(detail::to_size(std::distance(first, last)));
    for (; first != last; ++first) indices_.push_back(static_cast<Index>(*first));
  }

  std::vector<Index> indices_;
};

}  // namespace pleach
