// The header of a safetensors file: a 64-bit length, then JSON that says where each tensor lies.
#pragma once

#include <pleach/io/bytes/format.hpp>
#include <pleach/io/tensors/stored.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace pleach {

/// Text that a safetensors file carries beside its tensors.
using Metadata = std::map<std::string, std::string>;

namespace detail {

inline constexpr const char* metadata_key = "__metadata__";
inline constexpr const char* outline_key = "pleach_outline";

/// The version of the way that a tree maps to tensors. A file has the lowest that describes it, so
/// that an older release reads it rightly or not at all.
inline constexpr const char* format_key = "pleach_format";
inline constexpr const char* format_of_leaves = "1";
inline constexpr const char* format_with_statics = "2";

struct StoredTensor {
  std::string name;
  std::string dtype_name;
  ArrayHeader array;  ///< Its dtype has size 0 if it is not one that can be read.
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

struct TensorIndex {
  std::vector<StoredTensor> tensors;  ///< In the order of their data.
  Metadata metadata;
};

/// Parses the header once its depth is known to be safe. It counts the top-level names, since the
/// parser would silently keep one of two that are equal.
inline nlohmann::json parse_tensor_json(const std::string& text, const Input& input) {
  std::size_t names = 0;
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') in_string = !in_string;
    if (in_string) {
      i += c == '\\' ? 1 : 0;
      continue;
    }
    if (c == '{' || c == '[') ++depth;
    if (c == '}' || c == ']') --depth;
    if (c == ':' && depth == 1) ++names;
    input.origin().require(depth <= input.limits().max_depth,
                           "its JSON is nested deeper than limits.max_depth, which is {}",
                           input.limits().max_depth);
  }
  try {
    nlohmann::json json = nlohmann::json::parse(text);
    input.origin().require(json.is_object() && json.size() == names,
                           "its header names a tensor twice");
    return json;
  } catch (const nlohmann::json::exception& error) {
    input.origin().fail("its header is not valid JSON: {}", excerpt(error.what(), 200));
  }
}

inline StoredTensor parse_tensor(const std::string& name, const nlohmann::json& entry,
                                 const Origin& file) {
  const Origin origin = file.within("tensor " + excerpt(name, 200));
  const auto counts = [&](const char* key) {
    const auto list = entry.find(key);
    origin.require(list != entry.end() && list->is_array(), "it has no list {}", key);
    Extents values;
    for (const nlohmann::json& value : *list) {
      origin.require(value.is_number_unsigned() && std::in_range<Index>(value.get<std::uint64_t>()),
                     "its {} holds something other than a count", key);
      values.push_back(value.get<Index>());
    }
    return values;
  };
  const auto dtype = entry.find("dtype");
  origin.require(dtype != entry.end() && dtype->is_string(), "it has no dtype");
  const Extents offsets = counts("data_offsets");
  origin.require(offsets.size() == 2 && offsets[0] <= offsets[1], "its data_offsets are no range");

  StoredTensor tensor{
      name, dtype->get<std::string>(), {}, to_size(offsets[0]), to_size(offsets[1])};
  tensor.array.dtype =
      find_dtype([&](const Dtype& type) { return type.name == tensor.dtype_name; });
  tensor.array.shape = counts("shape");
  if (tensor.dtype_name == "C64") {  // The same bytes as pairs of floats.
    tensor.array.dtype = dtype_of<float>();
    tensor.array.shape.push_back(2);
  }
  tensor.array.validate(origin);
  origin.require(tensor.array.dtype.size == 0 || tensor.array.bytes() == tensor.end - tensor.begin,
                 "its shape needs {} bytes, but it has {}", tensor.array.bytes(),
                 tensor.end - tensor.begin);
  return tensor;
}

/// Reads the header, and checks that the tensors fill the rest of the file exactly.
inline TensorIndex read_tensor_index(Input& input) {
  const Origin& origin = input.origin();
  require_format(input, safetensors_format);
  const nlohmann::json json =
      parse_tensor_json(input.header(little_endian(input.header(8))), input);
  TensorIndex index;
  for (auto entry = json.begin(); entry != json.end(); ++entry) {
    if (entry.key() != metadata_key) {
      index.tensors.push_back(parse_tensor(entry.key(), *entry, origin));
    } else if (!entry->is_null()) {
      const auto is_text = [](const nlohmann::json& value) { return value.is_string(); };
      origin.require(entry->is_object() && std::all_of(entry->begin(), entry->end(), is_text),
                     "its metadata is not a map from text to text");
      index.metadata = entry->get<Metadata>();
    }
  }
  std::stable_sort(index.tensors.begin(), index.tensors.end(), [](const auto& a, const auto& b) {
    return std::pair(a.begin, a.end) < std::pair(b.begin, b.end);
  });
  std::uint64_t end = 0;
  for (const StoredTensor& tensor : index.tensors) {
    if (tensor.begin != end) {
      origin.fail("tensor {} starts at byte {}, but the data before it ends at {}",
                  excerpt(tensor.name, 200), tensor.begin, end);
    }
    end = tensor.end;
  }
  input.expect(end);
  return index;
}

inline Outline parse_outline(const std::string& text, const Origin& origin) try {
  Outline outline;
  if (text.empty()) return outline;
  for (const nlohmann::json& entry : nlohmann::json::parse(text)) {
    outline.emplace(entry.at(0).get<std::string>(), entry.at(1).get<ChildKeys>());
  }
  return outline;
} catch (const nlohmann::json::exception& error) {
  origin.fail("its outline is damaged: {}", excerpt(error.what(), 200));
}

/// Gives the tensor of a leaf the shape that the caller asks for.
inline void reshape_tensor(ArrayHeader& header, Extents shape, Shape leaf, bool complex,
                           const std::string& name, const Origin& origin) {
  if (complex) header.shape.pop_back();
  const Extents usual = std::exchange(header.shape, std::move(shape));
  header.validate(origin);
  origin.require(header.shape == usual || Shape{header.rows(), header.cols()} == leaf,
                 "the shape [{}] does not fit {}, which is {}: the first axis is the rows, "
                 "and the others make up the columns",
                 extents_text(header.shape), excerpt(name, 200), leaf.text());
  if (complex) header.shape.push_back(2);
}

/// Writes a header for tensors whose data will follow in this order, from a multiple of 8 bytes.
inline void write_tensor_index(Output& output,
                               const std::vector<std::pair<std::string, ArrayHeader>>& tensors,
                               Metadata metadata, const Outline& outline, const Limits& limits) {
  const Origin& origin = output.origin();
  nlohmann::json json;
  std::uint64_t offset = 0;
  for (const auto& [name, array] : tensors) {
    if (name == metadata_key || json.contains(name)) {
      origin.fail("the path {} is reserved, or two leaves have it", excerpt(name, 200));
    }
    nlohmann::json& entry = json[name];
    entry["dtype"] = std::string(array.dtype.name);
    entry["shape"] = array.shape;
    entry["data_offsets"] = {offset, offset + array.bytes()};
    offset += array.bytes();
  }
  nlohmann::json entries;
  for (const auto& [name, keys] : outline) entries.push_back(nlohmann::json::array({name, keys}));
  try {
    metadata[outline_key] = entries.dump();
    if (outline.empty()) metadata.erase(outline_key);
    json[metadata_key] = std::move(metadata);
    std::string text = json.dump();
    text.append((8 - (text.size() % 8)) % 8, ' ');
    origin.require(text.size() <= limits.max_header_bytes,
                   "its {} tensors need a header of {} bytes, but limits.max_header_bytes is {}: "
                   "keep many small values in a matrix, as stack does",
                   tensors.size(), text.size(), limits.max_header_bytes);
    output.write(little_endian_bytes(text.size(), 8) + text);
  } catch (const nlohmann::json::type_error& error) {
    origin.fail("paths and metadata must be UTF-8: {}", error.what());
  }
}

}  // namespace detail
}  // namespace pleach
