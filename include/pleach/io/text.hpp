// Text in the encodings that editors and spreadsheets save, brought to UTF-8.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

namespace pleach::detail {

inline constexpr std::string_view utf8_bom = "\xEF\xBB\xBF";

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_ascii(char c) { return static_cast<unsigned char>(c) < 0x80U; }

/// Tests eight bytes at a time.
inline bool all_ascii(std::string_view text) {
  std::uint64_t seen = 0;
  for (std::uint64_t word = 0; text.size() >= sizeof word; text.remove_prefix(sizeof word)) {
    std::memcpy(&word, text.data(), sizeof word);
    seen |= word;
  }
  return (seen & 0x8080'8080'8080'8080U) == 0 && std::all_of(text.begin(), text.end(), is_ascii);
}

/// Whether this is a control character that text does not hold.
constexpr bool is_binary(char c) { return static_cast<unsigned char>(c) < '\t'; }

/// Unlike std::tolower, this does not depend on the locale.
inline std::string ascii_lowercase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

inline void append_utf8(std::string& text, char32_t code) {
  constexpr std::array<char32_t, 4> leads{0x00, 0xC0, 0xE0, 0xF0};
  unsigned more = 0;
  for (const char32_t bound : {0x80U, 0x800U, 0x10000U}) more += code >= bound ? 1 : 0;
  text += static_cast<char>(leads.at(more) | (code >> (6 * more)));
  while (more-- > 0) text += static_cast<char>(0x80U | ((code >> (6 * more)) & 0x3FU));
}

/// Whether every lead byte has its continuation bytes, which Windows-1252 text almost never does.
constexpr bool looks_like_utf8(std::string_view text) {
  int owed = 0;
  for (const char c : text) {
    const int ones = std::countl_one(static_cast<unsigned char>(c));
    if ((ones == 1) != (owed > 0) || ones > 4) return false;
    owed = ones > 1 ? ones - 1 : owed - ones;
  }
  return owed == 0;
}

inline std::string from_windows_1252(std::string_view bytes) {
  // Bytes 0x80 to 0x9F; the others are their own code points.
  constexpr std::u16string_view specials =
      u"\u20AC\uFFFD\u201A\u0192\u201E\u2026\u2020\u2021\u02C6\u2030\u0160\u2039\u0152\uFFFD\u017D"
      u"\uFFFD\uFFFD\u2018\u2019\u201C\u201D\u2022\u2013\u2014\u02DC\u2122\u0161\u203A\u0153\uFFFD"
      u"\u017E\u0178";
  std::string text;
  text.reserve(bytes.size());
  for (const char c : bytes) {
    const char32_t byte = static_cast<unsigned char>(c);
    append_utf8(text, byte >= 0x80 && byte < 0xA0 ? specials[byte - 0x80] : byte);
  }
  return text;
}

/// The byte order of UTF-16, told by its mark or by the zeros that ASCII characters have in it.
inline std::optional<std::endian> utf16_order(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE")) return std::endian::little;
  if (bytes.starts_with("\xFE\xFF")) return std::endian::big;
  const std::size_t size = std::min<std::size_t>(bytes.size(), 512);
  std::array<std::size_t, 2> zeros{};
  for (std::size_t i = 0; i < size; ++i) zeros.at(i % 2) += bytes[i] == 0 ? 1U : 0U;
  if (std::max(zeros[0], zeros[1]) <= size / 4) return std::nullopt;
  return zeros[1] > zeros[0] ? std::endian::little : std::endian::big;
}

/// Half a pair of surrogates, or half a code unit, becomes U+FFFD.
inline std::string from_utf16(std::string_view bytes, std::endian order) {
  const std::size_t high = order == std::endian::little ? 1 : 0;
  const auto unit = [&](std::size_t i) -> char32_t {
    if (i + 1 >= bytes.size()) return 0xFFFD;
    return (char32_t{static_cast<unsigned char>(bytes[i + high])} << 8U) |
           static_cast<unsigned char>(bytes[i + 1 - high]);
  };
  std::string text;
  text.reserve(bytes.size() / 2);
  for (std::size_t i = 0; i < bytes.size(); i += 2) {
    char32_t code = unit(i);
    if ((code & 0xFC00U) == 0xD800 && (unit(i + 2) & 0xFC00U) == 0xDC00) {
      i += 2;
      code = 0x10000 + ((code & 0x3FFU) << 10U) + (unit(i) & 0x3FFU);
    } else if ((code & 0xF800U) == 0xD800) {
      code = 0xFFFD;
    }
    append_utf8(text, code);
  }
  return text;
}

/// UTF-8, UTF-16 or Windows-1252 as UTF-8, without a byte-order mark or DOS's end-of-file mark.
inline std::string to_utf8(std::string bytes) {
  if (const auto order = utf16_order(bytes)) bytes = from_utf16(bytes, *order);
  if (bytes.starts_with(utf8_bom)) bytes.erase(0, utf8_bom.size());
  if (bytes.ends_with('\x1A')) bytes.pop_back();
  if (all_ascii(bytes) || looks_like_utf8(bytes)) return bytes;
  return from_windows_1252(bytes);
}

}  // namespace pleach::detail
