// What a file is, judged by its first bytes and never by its name.
#pragma once

#include <pleach/io/bytes/dtype.hpp>
#include <pleach/io/bytes/input.hpp>
#include <pleach/io/bytes/text.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <string_view>

namespace pleach::detail {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

/// The formats that can be read, as messages name them.
inline constexpr std::string_view idx_format = "an IDX file";
inline constexpr std::string_view npy_format = "a .npy file";
inline constexpr std::string_view safetensors_format = "a safetensors file";
inline constexpr std::string_view zip_format =
    "a zip archive (if it is .npz, use read_npz from <pleach/io/npz.hpp>)";
inline constexpr std::string_view text_format = "plain text";
inline constexpr std::string_view unknown_format = "binary data, or text that needs .encoding";

/// The dtype that an IDX file names in its third byte, or one of size 0.
constexpr Dtype idx_dtype(char code) {
  return find_dtype([=](const Dtype& type) { return code != 0 && type.idx_code == code; });
}

/// Whether this is a 64-bit length below 2^32 and then the start of a JSON object.
constexpr bool is_safetensors(std::string_view head) {
  const std::size_t brace = head.find_first_not_of(" \t\r\n", 8);
  return brace < head.size() && head[brace] == '{' && little_endian(head.substr(4, 4)) == 0;
}

inline std::string_view sniff_text(std::string_view head) {
  if (!wide_encoding(head).empty()) return text_format;
  if (std::ranges::any_of(head, [](unsigned char c) { return c < '\t'; })) return unknown_format;
  const std::string text =
      ascii_lowercase(head.substr(head.starts_with(utf8_bom) ? utf8_bom.size() : 0));
  const std::string_view start = without_leading(text, " \t\r\n");
  if (start.starts_with("<?xml")) return "an XML document";
  for (const std::string_view tag : {"<!doctype html", "<html", "<head", "<body", "<h1"}) {
    if (start.starts_with('<') && start.find(tag) != std::string_view::npos) return "an HTML page";
  }
  if (start.starts_with("version https://git-lfs")) return "a Git LFS pointer (run git lfs pull)";
  if (start.starts_with('{') && start.find("\":") != std::string_view::npos) return "JSON";
  return text_format;
}

/// One of the formats above, or a description of something that people mistake for them.
inline std::string_view sniff(std::string_view head) {
  using namespace std::string_view_literals;
  struct Signature {
    std::size_t offset;
    std::string_view magic;
    std::string_view description;
  };
  constexpr auto signatures = std::to_array<Signature>({
      {0, npy_magic, npy_format},
      {0, gzip_magic, "a gzip stream that is cut short or compressed twice"},
      {0, "PK\3\4", zip_format},
      {0, "PK\5\6", zip_format},
      {0, "\xD0\xCF\x11\xE0", "an Excel or other Office document"},
      {0, "%PDF-", "a PDF document"},
      {0, "\x89PNG", "a PNG image"},
      {0, "\x89HDF", "an HDF5 file"},
      {0, "PAR1\x15", "a Parquet file"},
      {0, "BZh91AY&SY", "a bzip2 stream"},
      {0, "\xFD\x37zXZ", "an xz stream"},
      {0, "\x28\xB5\x2F\xFD", "a Zstandard stream"},
      {257, "ustar\0"sv, "a tar archive"},
      {257, "ustar  \0"sv, "a tar archive"},
  });
  if (head.empty()) return "empty";
  // A safetensors file starts with a length, which can spell any of the shorter signatures.
  if (is_safetensors(head)) return safetensors_format;
  if (head.size() >= 4 && head.starts_with("\0\0"sv) && idx_dtype(head[2]).size != 0 &&
      head[3] != 0) {
    return idx_format;
  }
  for (const auto& [offset, magic, description] : signatures) {
    if (head.substr(std::min(offset, head.size())).starts_with(magic)) return description;
  }
  if (head >= "\x80\2" && head < "\x80\6") return "a Python pickle";  // Protocols 2 to 5.
  return sniff_text(head);
}

/// Whether a file is text. In an encoding that the caller names, text may hold any byte.
inline bool is_text(const Input& input, std::string_view encoding) {
  const std::string_view found = sniff(input.head());
  return found == text_format || (found == unknown_format && !encoding.empty());
}

/// Fails, saying what the file is, unless it is of this format.
inline void require_format(const Input& input, std::string_view format) {
  const std::string_view found = sniff(input.head());
  input.origin().require(found == format, "it is {}, not {}", found, format);
}

}  // namespace pleach::detail
