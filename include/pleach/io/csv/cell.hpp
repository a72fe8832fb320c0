// What one cell of a CSV file holds. from_chars reads the digits, whatever the locale.
#pragma once

#include <pleach/core/finite.hpp>
#include <pleach/io/bytes/dtype.hpp>
#include <pleach/io/bytes/text.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <initializer_list>
#include <limits>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>
#include <version>

#ifndef __cpp_lib_to_chars
#include <fast_float/fast_float.h>
#endif

namespace pleach::detail {

inline constexpr std::string_view no_break_space = "\xC2\xA0";

/// How `write_csv` spells a NaN. pandas and NumPy read it as NaN, but never write it for a missing
/// cell, so the reader can take it as a value.
inline constexpr std::string_view written_nan = "-NaN";

inline bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, ascii_lowercase(text)) > 0;
}

/// Removes from the front of `text` the first of `prefixes` that is there, and returns it.
constexpr std::string_view take_prefix(std::string_view& text,
                                       std::initializer_list<std::string_view> prefixes) {
  for (const std::string_view prefix : prefixes) {
    if (!text.starts_with(prefix)) continue;
    text.remove_prefix(prefix.size());
    return prefix;
  }
  return {};
}

constexpr std::string_view take_digits(std::string_view& text) {
  const std::string_view digits(text.begin(), std::ranges::find_if_not(text, is_digit));
  text.remove_prefix(digits.size());
  return digits;
}

constexpr std::string_view trim(std::string_view text) {
  while (!take_prefix(text, {" ", "\t", no_break_space}).empty()) continue;
  while (text.ends_with(' ') || text.ends_with('\t') || text.ends_with(no_break_space)) {
    text.remove_suffix(is_ascii(text.back()) ? 1 : no_break_space.size());
  }
  return text;
}

constexpr bool is_integer(std::string_view text) {
  take_prefix(text, {"-"});
  return !take_digits(text).empty() && text.empty();
}

inline bool is_boolean(std::string_view text) {
  return !text.empty() && text[0] > '9' && is_one_of(text, {"true", "false"});
}

/// Reads the number with which `text` starts. On an error, `value` is left as it was.
template <class S>
std::from_chars_result read_number(std::string_view text, S& value) {
  return std::from_chars(text.data(), text.data() + text.size(), value);
}

#ifndef __cpp_lib_to_chars
/// fast_float stands in where the standard library has no from_chars for reals, as in libc++.
template <class S>
  requires std::is_floating_point_v<S>
std::from_chars_result read_number(std::string_view text, S& value) {
  S read = 0;
  const auto result = fast_float::from_chars(text.data(), text.data() + text.size(), read);
  if (result.ec != std::errc{}) return {result.ptr, result.ec};
  // fast_float 3 reads what is too large as infinite, and reports nothing.
  if (!is_finite(read) && text.find_first_of("0123456789") < text.find_first_of("iInN")) {
    return {result.ptr, std::errc::result_out_of_range};
  }
  value = read;
  return {result.ptr, std::errc{}};
}
#endif

enum class Parsed { number, not_a_number, unfit };

/// Reads a number spelled as in C. What is too small becomes zero, and an integer is never rounded.
template <class S>
Parsed parse_plain(std::string_view text, S& value) {
  const auto [end, error] = read_number(text, value);
  const bool whole = end == text.data() + text.size() && !text.empty();
  if constexpr (std::is_integral_v<S>) {
    if (whole) return error == std::errc{} ? Parsed::number : Parsed::unfit;
    // 12.0 and 1e3 are integers too, as far as a double holds them exactly.
    double real = 0;
    if (const Parsed parsed = parse_plain(text, real); parsed != Parsed::number) return parsed;
    if (!represents<S>(real) || std::abs(real) >= 0x1p53) return Parsed::unfit;
    value = static_cast<S>(real);
    return Parsed::number;
  } else {
    if (!whole) return Parsed::not_a_number;
    if (error != std::errc{}) {
      // It is out of range: too small if its whole part is short and no exponent is positive.
      const std::size_t e = text.find_first_of("eE");
      value = 0;
      const bool tiny = text.find_first_of(".eE") < 30 && (e == text.npos || text[e + 1] == '-');
      return tiny ? Parsed::number : Parsed::unfit;
    }
    if (is_nan(value)) return text == written_nan ? Parsed::number : Parsed::not_a_number;
    const bool large = std::abs(value) >= 2 / std::numeric_limits<S>::epsilon();
    const bool rounded = large && is_integer(text) &&
                         !text.ends_with(fmt::format("{:.0f}", double{std::abs(value)}));
    return rounded ? Parsed::unfit : Parsed::number;
  }
}

/// How a cell's thousands are separated.
enum class Grouping {
  invalid,   ///< It is no number with this decimal mark.
  none,      ///< Not by a point or a comma.
  doubtful,  ///< By one mark that could be the decimal mark instead: 1,234.
  certain,   ///< 1,234.5 or 1,234,567.
};

/// Writes into `plain` the C spelling of a boolean, or of a number that has this decimal mark. It
/// may have groups of three digits, set off by a plain space only if `spaces`.
inline Grouping respell(std::string_view text, char decimal, bool spaces, std::string& plain) {
  if (is_boolean(text)) text = text.size() == 4 ? "1" : "0";
  const std::string_view other = decimal == '.' ? "," : ".";
  const std::string_view sign = take_prefix(text, {"+", "-", "\xE2\x88\x92"});  // U+2212
  const std::string_view lead = take_digits(text);
  if (lead.empty() && text.starts_with('-')) return Grouping::invalid;
  plain.assign(sign.empty() || sign == "+" ? "" : "-").append(lead);
  // The separators: the other mark, a straight or curly apostrophe, and no-break or thin spaces.
  const std::string_view separator =
      text.empty() || text.front() == decimal
          ? ""
          : take_prefix(text, {other, "'", "\xE2\x80\x99", no_break_space, "\xA0", "\xE2\x80\xAF",
                               "\xE2\x80\x89", spaces ? " " : other});
  int groups = 0;
  if (!separator.empty()) {
    if (lead.empty() || lead.size() > 3 || lead.front() == '0') return Grouping::invalid;
    do {
      const std::string_view group = take_digits(text);
      if (group.size() != 3 || text.find_first_of("eEdD") != text.npos) return Grouping::invalid;
      plain += group;
      ++groups;
    } while (!take_prefix(text, {separator}).empty());
  }
  for (const char c : text) {
    if (c == other.front()) return Grouping::invalid;
    plain += c == decimal ? '.' : c == 'D' || c == 'd' ? 'e' : c;  // Fortran writes 1.8D-05.
  }
  if (separator != other) return Grouping::none;
  return groups == 1 && text.empty() ? Grouping::doubtful : Grouping::certain;
}

/// The 1.5 in (1.5) or 1.5-, which is how accounts write -1.5. Any other text is left as it is.
constexpr std::string_view without_accounting_sign(std::string_view text) {
  const bool bracketed = text.starts_with('(') && text.ends_with(')');
  if (!bracketed && !text.ends_with('-')) return text;
  const std::string_view rest = text.substr(0, text.size() - 1).substr(bracketed ? 1 : 0);
  return !rest.empty() && is_digit(rest.front()) ? rest : text;
}

/// How a cell groups its digits if it is a number with this decimal mark.
inline Grouping grouping_of(std::string_view text, char decimal) {
  std::string plain;
  const Grouping grouping = respell(without_accounting_sign(text), decimal, true, plain);
  double value = 0;
  return parse_plain(plain, value) != Parsed::not_a_number ? grouping : Grouping::invalid;
}

/// Whether a cell is a number with either decimal mark.
inline bool is_number(std::string_view text) {
  return grouping_of(text, '.') != Grouping::invalid || grouping_of(text, ',') != Grouping::invalid;
}

/// Whether a cell begins as a number would, as do 12kg, 2024-05-01, $3, <0.1 and full-width digits.
constexpr bool starts_like_number(std::string_view text) {
  // The bytes are those of the euro and the pound, in UTF-8 and in Windows-1252.
  text = without_leading(text, "+-(<>~$ .,\xE2\x82\xAC\xC2\xA3\x80\xA0");
  return (text >= "\xEF\xBC\x90" && text < "\xEF\xBC\x9A") || !take_digits(text).empty();
}

/// Whether a cell is a spreadsheet's #N/A, #DIV/0! or ####, in any language: a # and capitals.
inline bool is_spreadsheet_error(std::string_view text) {
  return text.size() > 2 && text[0] == '#' && text[1] != ' ' &&
         std::ranges::none_of(text, [&](char c) {
           return (c >= 'a' && c <= 'z') || (is_digit(c) && text.back() != '!');
         });
}

/// Whether a cell is a usual way to say that there is no value. "Na", the symbol of sodium, is not.
inline bool is_missing(std::string_view text) {
  return is_spreadsheet_error(text) ||
         (text != "Na" && is_one_of(text, {"", "-", "?", "na", "n/a", "<na>", "nan", "-nan", "+nan",
                                           "null", "none"}));
}

inline bool is_word(std::string_view text) { return !is_number(text) && !is_missing(text); }

}  // namespace pleach::detail
