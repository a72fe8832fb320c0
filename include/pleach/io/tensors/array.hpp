// The body of a binary file: an array of any rank, seen as a matrix with one row per first index.
#pragma once

#include <pleach/io/bytes/dtype.hpp>
#include <pleach/io/bytes/input.hpp>
#include <pleach/io/bytes/output.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace pleach {

/// Options of `write_npy` and `write_idx`.
struct WriteArrayOptions {
  /// The shape to record, such as `{n, 28, 28}`, over the same values taken row by row. By default
  /// it is `{n}` for a column vector type and `{rows, cols}` for any other.
  std::vector<Index> shape{};
  /// A file that a reader would refuse under these limits is not written.
  Limits limits{};
};

namespace detail {

/// The extents of an array, outermost first.
using Extents = std::vector<Index>;

/// "2, 3".
inline std::string extents_text(const Extents& shape) {
  std::string text;
  for (const Index extent : shape) text += fmt::format("{}{}", text.empty() ? "" : ", ", extent);
  return text;
}

/// What a header says about the array that follows it.
struct ArrayHeader {
  Dtype dtype{};
  Extents shape{};
  std::endian byte_order = std::endian::little;
  bool fortran_order = false;

  [[nodiscard]] Index rows() const { return shape.empty() ? 1 : shape.front(); }

  [[nodiscard]] Index cols() const {
    Index product = 1;
    for (std::size_t axis = 1; axis < shape.size(); ++axis) product *= shape[axis];
    return product;
  }

  [[nodiscard]] Index size() const { return rows() * cols(); }
  [[nodiscard]] std::uint64_t bytes() const { return to_size(size()) * dtype.size; }

  /// Fails if any of the products above could overflow.
  void validate(const Origin& origin) const {
    Index room = std::numeric_limits<Index>::max() / 16;
    for (const Index extent : shape) {
      if (extent < 0 || extent > room) {
        origin.fail("the shape [{}] is impossible", extents_text(shape));
      }
      room /= std::max<Index>(extent, 1);
    }
  }

  /// Fails unless the shape is one for a matrix of this size.
  void require_shape_for(const Origin& origin, Index height, Index width) const {
    validate(origin);
    origin.require(size() == height * width, "the shape [{}] does not fit a {} x {} matrix",
                   extents_text(shape), height, width);
  }
};

/// Reads the next `out.size()` elements of an array.
template <class S>
void read_elements(Input& input, const ArrayHeader& header, std::span<S> out,
                   const Origin& origin) {
  const std::size_t size = header.dtype.size;
  const std::size_t step = chunk_bytes / size;
  std::string buffer(std::min(step, out.size()) * size, '\0');
  for (std::size_t done = 0; done < out.size(); done += step) {
    const std::size_t count = std::min(step, out.size() - done);
    input.read({buffer.data(), count * size}, "data");
    match_byte_order(buffer.data(), count, size, header.byte_order);
    with_dtype(header.dtype, [&]<class T>(T stored) {
      const char* bytes = buffer.data();
      for (S& result : out.subspan(done, count)) {
        std::memcpy(static_cast<void*>(&stored), std::exchange(bytes, bytes + sizeof(T)),
                    sizeof(T));
        const auto value = widen(stored);
        if (!represents<S>(value)) {
          origin.fail("it holds {}, which does not fit the type asked for, {}",
                      fmt::to_string(value), dtype_of<S>().name);
        }
        result = static_cast<S>(
            static_cast<std::conditional_t<std::is_arithmetic_v<S>, S, float>>(value));
      }
    });
  }
}

/// Reads a row-major array into column-major storage, through a buffer of a few rows.
template <class S>
void read_rows(Input& input, const ArrayHeader& header, Matrix<S>& out, const Origin& origin) {
  if (out.size() == 0) return;
  // At least 16 rows, so that whole cache lines are written.
  const Index step = std::max<Index>(16, Index{chunk_bytes / sizeof(S)} / out.cols());
  Matrix<S> buffer;
  for (Index done = 0; done < out.rows(); done += step) {
    buffer.resize(out.cols(), std::min(step, out.rows() - done));
    read_elements<S>(input, header, {buffer.data(), to_size(buffer.size())}, origin);
    out.middleRows(done, buffer.cols()) = buffer.transpose();
  }
}

/// Where column `column` of a Fortran-order array goes when the later axes are flattened C's way.
inline Index c_order_column(const Extents& shape, Index column) {
  Index result = 0;
  for (std::size_t axis = 1; axis < shape.size(); ++axis) {
    result = (result * shape[axis]) + (column % shape[axis]);
    column /= shape[axis];
  }
  return result;
}

/// Reads the array that is the rest of the file.
template <class S>
Matrix<S> read_array(Input& input, const ArrayHeader& header) {
  input.expect(header.bytes());
  Matrix<S> result(header.rows(), header.cols());
  if (header.fortran_order) {
    for (Index j = 0; j < result.cols() && result.rows() > 0; ++j) {
      S* const column = &result(0, c_order_column(header.shape, j));
      read_elements<S>(input, header, {column, to_size(result.rows())}, input.origin());
    }
  } else {
    read_rows(input, header, result, input.origin());
  }
  input.finish();
  return result;
}

/// The header of `matrix` with this shape, or with its own if that is empty.
template <class Derived>
ArrayHeader unchecked_header(const Eigen::DenseBase<Derived>& matrix, Extents shape) {
  if (shape.empty()) {
    // One axis is read as a column, so a row vector needs two.
    shape = {matrix.rows(), matrix.cols()};
    if (Derived::ColsAtCompileTime == 1) shape.pop_back();
  }
  return {.dtype = dtype_of<typename Derived::Scalar>(), .shape = std::move(shape)};
}

/// The header under which `matrix` is written.
template <class Derived>
ArrayHeader header_for(const Origin& origin, const Eigen::DenseBase<Derived>& matrix,
                       const WriteArrayOptions& options) {
  ArrayHeader header = unchecked_header(matrix, options.shape);
  header.require_shape_for(origin, matrix.rows(), matrix.cols());
  return header;
}

/// Calls `use(bytes)` with a matrix's values, row by row and a few rows at a time.
template <class Derived, class Use>
void for_each_run(const Eigen::DenseBase<Derived>& matrix, std::endian byte_order, const Use& use) {
  using S = typename Derived::Scalar;
  const auto& values = matrix.derived().eval();
  if (values.size() == 0) return;
  const Index step = std::max<Index>(16, Index{chunk_bytes / sizeof(S)} / values.cols());
  std::string buffer;
  for (Index first = 0; first < values.rows(); first += step) {
    const Index rows = std::min(step, values.rows() - first);
    buffer.resize(to_size(rows * values.cols()) * sizeof(S));
    for (Index j = 0; j < values.cols(); ++j) {
      for (Index i = 0; i < rows; ++i) {
        const S value = values(first + i, j);
        std::memcpy(&buffer[to_size((i * values.cols()) + j) * sizeof(S)], &value, sizeof(S));
      }
    }
    constexpr std::size_t size = sizeof(typename Eigen::NumTraits<S>::Real);
    match_byte_order(buffer.data(), buffer.size() / size, size, byte_order);
    use(buffer);
  }
}

template <class Derived>
void write_rows(Output& output, const Eigen::DenseBase<Derived>& matrix, std::endian byte_order) {
  for_each_run(matrix, byte_order, [&](const std::string& run) { output.write(run); });
}

}  // namespace detail
}  // namespace pleach
