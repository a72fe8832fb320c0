// A matrix from a file of any of the formats.
#pragma once

#include <pleach/io/csv/read.hpp>
#include <pleach/io/tensors/array_formats.hpp>

#include <filesystem>
#include <vector>

namespace pleach {
namespace detail {
template <class S>
Matrix<S> read_any(Input& input, const ReadOptions& options);
}  // namespace detail

/// Reads CSV, .npy or IDX, gzipped or not, told by content and not by name. A value that S cannot
/// hold is an error, though floating-point values are rounded.
template <class S = double>
[[nodiscard]] Matrix<S> read_matrix(const std::filesystem::path& path,
                                    const ReadOptions& options = {}) {
  detail::Input input("read_matrix", path, options.limits);
  return detail::read_any<S>(input, options);
}

/// Reads a .npy file of numbers in either order and byte order, gzipped or not. An array of shape
/// (n,) becomes one column, and (n, h, w) becomes `a.reshape(n, -1)`. Pickles are refused.
template <class S = double>
[[nodiscard]] Matrix<S> read_npy(const std::filesystem::path& path, const Limits& limits = {}) {
  detail::Input input("read_npy", path, limits);
  return detail::read_array<S>(input, detail::read_npy_header(input));
}

/// Writes a matrix as .npy, in its own scalar type, atomically. A name ending in .gz is gzipped.
template <Dense M>
void write_npy(const std::filesystem::path& path, const M& matrix,
               const WriteArrayOptions& options = {}) {
  static_assert(detail::dtype_of<typename M::Scalar>().kind != 'B',
                "pleach: NumPy has no bfloat16; cast the matrix to float");
  detail::Output output("write_npy", path, options.limits);
  const detail::Origin& origin = output.origin();
  output.write(detail::npy_header(origin, detail::header_for(origin, matrix, options)));
  detail::write_rows(output, matrix, std::endian::little);
  output.commit();
}

/// Reads an IDX file of any of the six types, gzipped or not. An n x h x w array becomes n rows.
template <class S = double>
[[nodiscard]] Matrix<S> read_idx(const std::filesystem::path& path, const Limits& limits = {}) {
  detail::Input input("read_idx", path, limits);
  return detail::read_array<S>(input, detail::read_idx_header(input));
}

/// Writes a matrix as IDX, in its own scalar type, atomically. A name ending in .gz is gzipped.
template <Dense M>
void write_idx(const std::filesystem::path& path, const M& matrix,
               const WriteArrayOptions& options = {}) {
  static_assert(detail::dtype_of<typename M::Scalar>().idx_code != 0,
                "pleach: IDX holds uint8_t, int8_t, int16_t, int32_t, float or double; cast the "
                "matrix to one of those");
  detail::Output output("write_idx", path, options.limits);
  detail::write_idx_header(output, detail::header_for(output.origin(), matrix, options));
  detail::write_rows(output, matrix, std::endian::big);
  output.commit();
}

/// The shape in the header of a .npy or IDX file, such as {60000, 28, 28}. No values are read.
[[nodiscard]] inline std::vector<Index> read_shape(const std::filesystem::path& path,
                                                   const Limits& limits = {}) {
  detail::Input input("read_shape", path, limits);
  return detail::read_array_header(input, ".npy or IDX").shape;
}

template <class S>
Matrix<S> detail::read_any(Input& input, const ReadOptions& options) {
  if (is_text(input, options.encoding)) return read_table<S>(input, options).values();
  const ArrayHeader header = read_array_header(input, "CSV, .npy or IDX");
  Matrix<S> all = read_array<S>(input, header);
  if (options.columns.empty() && options.exclude.empty()) return all;
  // With no rows, no data backs the header's width, which may be too large to list the columns.
  input.origin().require(all.rows() > 0 || options.exclude.empty(), "it has no rows");
  const auto columns = ColumnIndex(to_size(all.cols()), {}).choose(options, 0, input.origin());
  Matrix<S> chosen(all.rows(), std::ssize(columns));
  for (Index j = 0; j < chosen.cols(); ++j) {
    chosen.col(j) = all.col(static_cast<Index>(columns[to_size(j)]));
  }
  return chosen;
}

}  // namespace pleach
