// Saving a tree as safetensors: a tensor for each leaf, enum and string, named by its path.
#pragma once

#include <pleach/io/tensors/safetensors.hpp>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace pleach {

/// Options of `save`.
struct SaveOptions {
  /// Text to keep in the file, for `read_metadata`. The keys pleach_format and pleach_outline are
  /// the library's.
  Metadata metadata{};
  /// The shapes to record for some leaves, by path: `{{"conv.weight", {8, 3, 5, 5}}}` for a matrix
  /// of 8 x 75. The first axis is the leaf's rows, and each row is taken in order.
  std::map<std::string, std::vector<Index>> shapes{};
  /// A file that `load` would refuse under these limits is not written.
  Limits limits{};
};

/// Writes any tree as a safetensors file, atomically: if it fails, the old file is as it was. It
/// holds the leaves, the enums and strings, and the data in each `Static`, but no functions. A name
/// ending in .gz is gzipped.
template <class T>
void save(const std::filesystem::path& path, const T& tree, const SaveOptions& options = {}) {
  using namespace detail;  // NOLINT(google-build-using-namespace)
  const Path root("save");
  Output output("save", path, options.limits);
  const Origin& origin = output.origin();
  std::vector<std::pair<std::string, ArrayHeader>> tensors;
  Outline outline;
  auto shapes = options.shapes;  // Those that no leaf has taken yet.
  const auto list = [&]<class L>(const Path& at, const L& leaf, Role /*role*/) {
    auto& [name, header] = tensors.emplace_back(at.text(), tensor_header(leaf));
    if (auto given = shapes.extract(name)) {
      reshape_tensor(header, std::move(given.mapped()), shape_of(leaf), is_complex_leaf<L>, name,
                     origin);
    }
  };
  const auto note = [&]<class Node>(const Path& at, const Node& node) {
    outline.emplace(outline_name<Node>(at), keys_of(node));
    return &node;
  };
  visit_stored(list, note, root, tree);
  if (!shapes.empty()) {
    origin.fail("shapes names {}, but the tree has no such leaf (see leaf_paths)",
                excerpt(shapes.begin()->first, 200));
  }

  // With the widest elements first, each tensor is aligned for a reader that maps the file.
  std::stable_sort(tensors.begin(), tensors.end(), [](const auto& a, const auto& b) {
    return a.second.dtype.size > b.second.dtype.size;
  });
  Metadata metadata = options.metadata;
  metadata[format_key] = has_static_data<T> ? format_with_statics : format_of_leaves;
  write_tensor_index(output, tensors, std::move(metadata), outline, options.limits);
  for (std::size_t size = 8; size > 0; size /= 2) {
    const auto write = [&]<class L>(const Path& /*at*/, const L& leaf, Role /*role*/) {
      if (sizeof(StoredScalar<L>) == size)
        write_rows(output, coefficients(leaf), std::endian::little);
    };
    visit_stored(write, [](const Path& /*at*/, const auto& node) { return &node; }, root, tree);
  }
  output.commit();
}

}  // namespace pleach
