// Eigen's matrices, standard sequences, and tuples of batches, as batches.
#pragma once

#include <pleach/batch/batch.hpp>
#include <pleach/core/error.hpp>
#include <pleach/core/parallel.hpp>
#include <pleach/core/types.hpp>
#include <pleach/tree/kind.hpp>

#include <Eigen/Core>

#include <algorithm>
#include <array>
#include <cstddef>
#include <iterator>
#include <span>
#include <tuple>
#include <type_traits>
#include <vector>

namespace pleach {
namespace detail {

/// The matrix or array, as B is, of B's scalar and of this shape and order.
template <class B, int Rows, int Cols, int Order = Eigen::ColMajor>
using DenseLike = std::conditional_t<
    std::is_base_of_v<Eigen::ArrayBase<typename B::PlainObject>, typename B::PlainObject>,
    Eigen::Array<typename B::Scalar, Rows, Cols, Order>,
    Eigen::Matrix<typename B::Scalar, Rows, Cols, Order>>;

template <class B>
concept Unevaluated = Dense<B> && (B::Flags & Eigen::DirectAccessBit) == 0;

/// The batch itself, or its value if it is an Eigen expression whose coefficients are not in
/// memory.
template <class B>
decltype(auto) readable(const B& batch) {
  if constexpr (Unevaluated<B>) {
    return typename B::PlainObject(batch);
  } else {
    return batch;
  }
}

template <class B>
concept Sequence = !Dense<B> && !Text<B> && requires(const B& sequence) {
  typename B::value_type;
  { sequence.begin() } -> std::random_access_iterator;
  sequence[sequence.size()];
};

/// Reads element i of several batches, into one Joint.
template <template <class...> class Joint, class... Readers>
auto read_jointly(Readers... readers) {
  return [all = std::tuple(std::move(readers)...)](Index i) mutable {
    return std::apply([i](auto&... read) { return Joint<decltype(read(i))...>{read(i)...}; }, all);
  };
}

}  // namespace detail

/// The elements of a column vector are numbers. Those of a matrix are its rows, as column vectors.
template <Dense B>
struct BatchTraits<B> {
  static constexpr int width = B::ColsAtCompileTime;
  using Owned = detail::DenseLike<B, Eigen::Dynamic, width,
                                  B::IsRowMajor && width != 1 ? Eigen::RowMajor : Eigen::ColMajor>;

  static Index size(const B& matrix) { return matrix.rows(); }

  static Owned take(const B& matrix, std::span<const Index> rows) {
    const auto& from = detail::readable(matrix);
    Owned taken;
    taken.resize(std::ssize(rows), from.cols());
    // A task copies a run of whole rows or columns, whichever are contiguous.
    constexpr Index run = 64;
    const bool threaded = detail::worth_threads(static_cast<double>(taken.size()) / 2);
    detail::parallel_for(detail::ceil_div(taken.outerSize(), run), threaded, [&](Index task) {
      for (Index k = task * run; k < std::min((task + 1) * run, taken.outerSize()); ++k) {
        if constexpr (Owned::IsRowMajor) {
          taken.row(k) = from.row(rows[detail::to_size(k)]);
        } else {
          for (Index i = 0; i < taken.rows(); ++i) {
            taken.coeffRef(i, k) = from.coeff(rows[detail::to_size(i)], k);
          }
        }
      }
    });
    return taken;
  }

  /// A 0 x 0 matrix has no width yet, and joins with any.
  static Owned concat(std::span<const Owned* const> parts) {
    const Owned* model = parts.front();
    Index rows = 0;
    for (const Owned* part : parts) {
      if (part->rows() == 0 && part->cols() == 0) continue;
      if (model->rows() == 0 && model->cols() == 0) model = part;
      detail::require(part->cols() == model->cols(),
                      "concat: the widths differ: {} x {} against {} x {}", model->rows(),
                      model->cols(), part->rows(), part->cols());
      rows += part->rows();
    }
    Owned joined;
    joined.resize(rows, model->cols());
    Index next = 0;
    for (const Owned* part : parts) {
      if (part->rows() > 0) joined.middleRows(next, part->rows()) = *part;
      next += part->rows();
    }
    return joined;
  }

  static auto reader(const B& matrix) {
    if constexpr (width == 1) {
      return [&matrix](Index i) -> typename B::Scalar { return matrix.coeff(i, 0); };
    } else {
      using Element = detail::DenseLike<B, width, 1>;
      Element row;
      row.resize(matrix.cols());
      row.setZero();
      return [&matrix, row](Index i) mutable -> const Element& {
        for (Index j = 0; j < row.size(); ++j) row.coeffRef(j) = matrix.coeff(i, j);
        return row;
      };
    }
  }
};

/// A std::vector, array, span or deque.
template <detail::Sequence B>
struct BatchTraits<B> {
  using Owned = std::vector<typename B::value_type>;

  static Index size(const B& sequence) { return static_cast<Index>(sequence.size()); }

  static Owned take(const B& sequence, std::span<const Index> rows) {
    Owned taken;
    taken.reserve(rows.size());
    for (const Index row : rows) taken.push_back(sequence[detail::to_size(row)]);
    return taken;
  }

  static Owned concat(std::span<const Owned* const> parts) {
    std::size_t size = 0;
    for (const Owned* part : parts) size += part->size();
    Owned joined;
    joined.reserve(size);
    // Unlike insert, this asks no assignment of the elements.
    for (const Owned* part : parts) {
      std::copy(part->begin(), part->end(), std::back_inserter(joined));
    }
    return joined;
  }

  static auto reader(const B& sequence) {
    return [first = sequence.begin()](Index i) -> decltype(auto) { return first[i]; };
  }
};

/// A tuple or pair of batches of one size. Its elements are tuples or pairs of theirs.
template <template <class...> class Tuple, Batch First, Batch... Rest>
  requires detail::TupleOrPair<Tuple<First, Rest...>>
struct BatchTraits<Tuple<First, Rest...>> {
  using Parts = Tuple<First, Rest...>;
  using Owned = Tuple<OwnedBatch<First>, OwnedBatch<Rest>...>;

  static Index size(const Parts& parts) {
    const auto sizes = std::apply(
        [](const auto&... part) { return std::array{pleach::batch_size(part)...}; }, parts);
    for (const Index other : sizes) {
      detail::require(other == sizes[0], "batch_size: a tuple holds batches of {} and of {}",
                      sizes[0], other);
    }
    return sizes[0];
  }

  static Owned take(const Parts& parts, std::span<const Index> rows) {
    return std::apply(
        [&]<class... Bs>(const Bs&... part) { return Owned(BatchTraits<Bs>::take(part, rows)...); },
        parts);
  }

  static Owned concat(std::span<const Owned* const> parts) {
    for (const Owned* part : parts) BatchTraits<Owned>::size(*part);
    const auto join = [&]<std::size_t I>(detail::Position<I> /*at*/) {
      return detail::concat_picked(parts,
                                   [](const Owned& part) -> auto& { return std::get<I>(part); });
    };
    return detail::with_positions<1 + sizeof...(Rest)>(
        [&](auto... at) { return Owned(join(at)...); });
  }

  static auto reader(const Parts& parts) {
    return std::apply(
        []<class... Bs>(const Bs&... part) {
          return detail::read_jointly<Tuple>(BatchTraits<Bs>::reader(part)...);
        },
        parts);
  }
};

}  // namespace pleach
