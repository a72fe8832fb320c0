// Bytes as text. iconv converts from the encoding that a byte-order mark or the caller names.
#pragma once

#include <pleach/io/bytes/origin.hpp>

#include <iconv.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace pleach::detail {

inline constexpr std::string_view utf8_bom = "\xEF\xBB\xBF";

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_ascii(char c) { return static_cast<unsigned char>(c) < 0x80U; }
inline bool all_ascii(std::string_view text) { return std::ranges::all_of(text, is_ascii); }

constexpr std::string_view without_leading(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// Unlike std::tolower, this does not depend on the locale.
inline std::string ascii_lowercase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

/// The encoding that a byte-order mark of two or four bytes names, or "".
constexpr std::string_view wide_encoding(std::string_view bytes) {
  using namespace std::string_view_literals;
  if (bytes.starts_with("\xFF\xFE\0\0"sv) || bytes.starts_with("\0\0\xFE\xFF"sv)) return "UTF-32";
  return bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF") ? "UTF-16" : "";
}

/// Converts from the encoding of the byte-order mark, or else from `encoding`. With neither, the
/// bytes pass as they are.
inline std::string to_utf8(std::string bytes, std::string encoding, const Origin& origin) {
  if (bytes.starts_with(utf8_bom)) return std::move(bytes.erase(0, utf8_bom.size()));
  if (!wide_encoding(bytes).empty()) encoding = wide_encoding(bytes);
  if (encoding.empty()) return bytes;

  const iconv_t opened = iconv_open("UTF-8", encoding.c_str());
  origin.require(reinterpret_cast<std::intptr_t>(opened) != -1,
                 "iconv has no .encoding named {}; `iconv -l` lists them", excerpt(encoding));
  const std::unique_ptr<std::remove_pointer_t<iconv_t>, int (*)(iconv_t)> converter(opened,
                                                                                    iconv_close);
  std::string text;
  std::string piece(1U << 16U, '\0');
  char* in = bytes.data();
  for (std::size_t left = bytes.size(); left > 0;) {
    char* out = piece.data();
    std::size_t room = piece.size();
    // errno is not read, since on Windows iconv may set that of another C runtime.
    const bool stuck = iconv(opened, &in, &left, &out, &room) == SIZE_MAX && out == piece.data();
    text.append(piece.data(), out);
    if (stuck) {
      origin.fail("line {} is not {}. The file is damaged, or needs another .encoding",
                  std::ranges::count(text, '\n') + 1, encoding);
    }
  }
  return text;
}

}  // namespace pleach::detail
