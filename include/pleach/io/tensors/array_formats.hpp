// The headers of IDX and of NumPy's .npy, versions 1 to 3, whose header is a Python dictionary.
#pragma once

#include <pleach/io/bytes/format.hpp>
#include <pleach/io/tensors/array.hpp>

#include <fmt/format.h>

#include <bit>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace pleach::detail {

/// NumPy allows no more axes than this.
inline constexpr std::size_t npy_max_rank = 64;

/// Parses `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`. Nothing is evaluated.
class NpyDictionary {
 public:
  NpyDictionary(std::string_view text, const Origin& origin) : rest_(text), origin_(&origin) {}

  ArrayHeader parse() {
    ArrayHeader header;
    std::set<std::string_view> keys;
    expect("{");
    list("}", [&] {
      const std::string_view key = string();
      keys.insert(key);
      expect(":");
      if (key == "descr") {
        origin_->require(!accept("["), "it holds a structured array; save each field by itself");
        describe(header, string());
      } else if (key == "fortran_order") {
        header.fortran_order = accept("True");
        if (!header.fortran_order) expect("False");
      } else {
        origin_->require(key == "shape", "its header has the unknown key {}", excerpt(key));
        header.shape = tuple();
      }
    });
    if (!accept("") || !rest_.empty()) malformed("its end");
    origin_->require(keys.size() == 3, "its header needs the keys descr, fortran_order and shape");
    header.validate(*origin_);
    return header;
  }

 private:
  void describe(ArrayHeader& header, std::string_view descr) const {
    header.byte_order = std::endian::native;
    if (descr.starts_with('<')) header.byte_order = std::endian::little;
    if (descr.starts_with('>')) header.byte_order = std::endian::big;
    const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
    origin_->require(!code.starts_with('O'), "it holds pickled objects, which are never loaded");
    header.dtype = find_dtype([&](const Dtype& type) {
      return type.kind != 'B' && code == fmt::format("{}{}", type.kind, type.size);
    });
    origin_->require(header.dtype.size != 0,
                     "its dtype {} is not bool, an integer, or a float of 16, 32 or 64 bits",
                     excerpt(descr));
  }

  [[noreturn]] void malformed(std::string_view wanted) const {
    origin_->fail("its header is malformed: expected {} at {}", wanted, excerpt(rest_));
  }

  bool accept(std::string_view token) {
    rest_ = without_leading(rest_, " \t\r\n");
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) malformed(token);
  }

  /// Items with commas between them and perhaps after, up to `close`.
  template <class Item>
  void list(std::string_view close, Item item) {
    while (!accept(close)) {
      item();
      if (accept(close)) return;
      expect(",");
    }
  }

  std::string_view string() {
    for (const std::string_view quote : {"'", "\""}) {
      if (!accept(quote)) continue;
      const std::string_view text = rest_.substr(0, rest_.find(quote));
      rest_.remove_prefix(text.size());
      expect(quote);
      return text;
    }
    malformed("a string");
  }

  Extents tuple() {
    Extents shape;
    expect("(");
    list(")", [&] {
      origin_->require(shape.size() < npy_max_rank, "it has more than {} axes", npy_max_rank);
      const char* const first = rest_.data();
      const auto [last, error] = std::from_chars(first, first + rest_.size(), shape.emplace_back());
      if (error != std::errc{}) malformed("an extent");
      rest_.remove_prefix(to_size(last - first));
      accept("L");  // Python 2 marked its long integers.
    });
    return shape;
  }

  std::string_view rest_;
  const Origin* origin_;
};

inline ArrayHeader read_npy_header(Input& input) {
  require_format(input, npy_format);
  const std::string version = input.header(npy_magic.size() + 2).substr(npy_magic.size());
  const int major = static_cast<unsigned char>(version[0]);
  const int minor = static_cast<unsigned char>(version[1]);
  input.origin().require(major >= 1 && major <= 3 && minor == 0,
                         "it is of .npy version {}.{}, and 1.0 to 3.0 are known", major, minor);
  const std::string text = input.header(little_endian(input.header(major == 1 ? 2 : 4)));
  return NpyDictionary(text, input.origin()).parse();
}

/// Version 1.0, which has room for any shape that NumPy allows.
inline std::string npy_header(const Origin& origin, const ArrayHeader& header) {
  origin.require(header.shape.size() <= npy_max_rank, "NumPy allows {} axes, not {}", npy_max_rank,
                 header.shape.size());
  std::string text =
      fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  header.dtype.size == 1 ? '|' : '<', header.dtype.kind, header.dtype.size,
                  extents_text(header.shape), header.shape.size() == 1 ? "," : "");
  const std::string start = std::string(npy_magic) + '\1' + '\0';
  while ((start.size() + 2 + text.size() + 1) % 64 != 0) text += ' ';
  return start + little_endian_bytes(text.size() + 1, 2) + text + '\n';
}

/// An IDX header is two zeros, a type code, the rank, and then big-endian extents.
inline ArrayHeader read_idx_header(Input& input) {
  require_format(input, idx_format);
  const std::string magic = input.header(4);
  ArrayHeader header{.dtype = idx_dtype(magic[2]), .byte_order = std::endian::big};
  header.shape.resize(static_cast<unsigned char>(magic[3]));
  for (Index& extent : header.shape) {
    const std::string bytes = input.header(4);
    extent = static_cast<Index>(little_endian(std::string(bytes.rbegin(), bytes.rend())));
  }
  header.validate(input.origin());
  return header;
}

inline void write_idx_header(Output& output, const ArrayHeader& header) {
  output.origin().require(header.shape.size() < 256, "IDX has room for 255 axes, not {}",
                          header.shape.size());
  output.write(std::string{0, 0, header.dtype.idx_code, static_cast<char>(header.shape.size())});
  for (const Index extent : header.shape) {
    output.origin().require(std::in_range<std::uint32_t>(extent),
                            "IDX has no room for an extent of {}", extent);
    const std::string bytes = little_endian_bytes(to_size(extent), 4);
    output.write(std::string(bytes.rbegin(), bytes.rend()));
  }
}

inline ArrayHeader read_array_header(Input& input, std::string_view wanted) {
  const std::string_view format = sniff(input.head());
  input.origin().require(format == npy_format || format == idx_format, "it is {}, not {}", format,
                         wanted);
  return format == npy_format ? read_npy_header(input) : read_idx_header(input);
}

}  // namespace pleach::detail
