// Saving a tree as safetensors: one tensor for each leaf, named by its path.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/io/array.hpp>
#include <pleach/io/element.hpp>
#include <pleach/io/output.hpp>
#include <pleach/io/tensor_index.hpp>
#include <pleach/tree/leaf.hpp>
#include <pleach/tree/path.hpp>
#include <pleach/tree/traverse.hpp>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

namespace pleach {

/// Options of `save`.
struct SaveOptions {
  /// Text to keep in the file, for `read_metadata`. The key pleach_format is the library's.
  Metadata metadata{};
};

namespace detail {

/// The scalar of a leaf's tensor. A complex number is two of them, along a last axis.
template <class L>
using StoredScalar = typename Eigen::NumTraits<ScalarOf<L>>::Real;

template <class L>
inline constexpr bool is_complex_leaf = Eigen::NumTraits<ScalarOf<L>>::IsComplex != 0;

template <class L>
ArrayHeader tensor_header(const L& leaf) {
  ArrayHeader header{.element = element_of<StoredScalar<L>>()};
  if constexpr (!ScalarLeaf<L>) header.shape = extents_of(coefficients(leaf));
  if constexpr (is_complex_leaf<L>) header.shape.push_back(2);
  return header;
}

}  // namespace detail

/// Writes any tree as a safetensors file, atomically: if it fails, the old file is as it was.
/// Static members, such as strings, are no leaves and are not saved. A name ending in .gz is
/// gzipped.
template <class T>
void save(const std::filesystem::path& path, const T& tree, const SaveOptions& options = {}) {
  using detail::Path;
  detail::Output output("save", path);
  std::vector<std::pair<std::string, detail::ArrayHeader>> tensors;
  detail::walk(
      Path("save"),
      [&](const Path& at, const auto& leaf) {
        tensors.emplace_back(at.text(), detail::tensor_header(leaf));
      },
      tree);

  // With the widest elements first, each tensor is aligned for a reader that maps the file.
  std::stable_sort(tensors.begin(), tensors.end(), [](const auto& a, const auto& b) {
    return a.second.element.size > b.second.element.size;
  });
  detail::write_tensor_index(output, tensors, options.metadata);
  for (std::size_t size = 8; size > 0; size /= 2) {
    detail::walk(
        Path("save"),
        [&]<class L>(const Path& /*at*/, const L& leaf) {
          if (sizeof(detail::StoredScalar<L>) != size) return;
          detail::write_rows(output, coefficients(leaf), std::endian::little);
        },
        tree);
  }
  output.commit();
}

}  // namespace pleach
