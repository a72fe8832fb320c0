// NumPy's .npz: a zip archive of named .npy arrays. Needs libzip (pleach::npz).
#pragma once

#include <pleach/io/tensors/array_formats.hpp>
#include <pleach/io/tensors/zip.hpp>

#include <bit>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace pleach {

/// Options of `write_npz`.
struct WriteNpzOptions {
  /// Whether to deflate the arrays, as `numpy.savez_compressed` does.
  bool compress = false;
  /// A file that a reader would refuse under these limits is not written.
  Limits limits{};
};

/// A name and a copy of a matrix, for `write_npz`. `shape` is as in `WriteArrayOptions`.
class NpzArray {
 public:
  template <Dense M>
  NpzArray(std::string name, const M& matrix, std::vector<Index> shape = {})
      : name_(std::move(name)),
        header_(detail::unchecked_header(matrix, std::move(shape))),
        rows_(matrix.rows()),
        cols_(matrix.cols()) {
    static_assert(detail::dtype_of<typename M::Scalar>().kind != 'B',
                  "pleach: NumPy has no bfloat16; cast the matrix to float");
    auto bytes = std::make_shared<std::string>();
    bytes->reserve(detail::to_size(matrix.size()) * header_.dtype.size);
    detail::for_each_run(matrix, std::endian::little, [&](std::string_view run) { *bytes += run; });
    body_ = std::move(bytes);
  }

 private:
  friend void write_npz(const std::filesystem::path& path, const std::vector<NpzArray>& arrays,
                        const WriteNpzOptions& options);

  std::string name_;
  detail::ArrayHeader header_;
  Index rows_;
  Index cols_;
  std::shared_ptr<const std::string> body_;  // Shared, since a braced list is copied.
};

/// The names of the arrays in a .npz file, in its order.
[[nodiscard]] inline std::vector<std::string> list_npz(const std::filesystem::path& path,
                                                       const Limits& limits = {}) {
  return detail::NpzReader("list_npz", path, limits).names();
}

/// Reads one array of a .npz file, stored or deflated, as `read_npy` would.
template <class S = double>
[[nodiscard]] Matrix<S> read_npz(const std::filesystem::path& path, std::string_view name,
                                 const Limits& limits = {}) {
  return detail::NpzReader("read_npz", path, limits).read<S>(name);
}

/// The shape of one array of a .npz file. No values are read.
[[nodiscard]] inline std::vector<Index> read_npz_shape(const std::filesystem::path& path,
                                                       std::string_view name,
                                                       const Limits& limits = {}) {
  return detail::NpzReader("read_npz_shape", path, limits).shape(name);
}

/// Writes matrices as a .npz file, each in its own scalar type, atomically:
/// `write_npz("data.npz", {{"x", x}, {"y", y}})`.
inline void write_npz(const std::filesystem::path& path, const std::vector<NpzArray>& arrays,
                      const WriteNpzOptions& options = {}) {
  detail::Output output("write_npz", path, options.limits);
  std::map<std::string_view, std::string> heads;
  detail::ZipWriter zip(output, options.compress);
  for (const NpzArray& array : arrays) {
    const detail::Origin origin = detail::array_origin(output.origin(), array.name_);
    array.header_.require_shape_for(origin, array.rows_, array.cols_);
    const auto [head, fresh] =
        heads.emplace(array.name_, detail::npy_header(origin, array.header_));
    origin.require(fresh, "it is given twice");
    origin.require(
        !options.compress ||
            head->second.size() + array.body_->size() <= options.limits.max_stream_bytes,
        "it could not be read back, for it inflates past limits.max_stream_bytes, which is {}. "
        "Do not compress it, or raise that limit to write and to read",
        options.limits.max_stream_bytes);
    zip.add(array.name_ + std::string(detail::npy_suffix), head->second, *array.body_, origin);
  }
  zip.finish();
  output.commit();
}

}  // namespace pleach
