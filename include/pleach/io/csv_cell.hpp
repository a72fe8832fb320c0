// What one cell of a CSV file holds. std::from_chars reads the digits, whatever the locale.
#pragma once

#include <pleach/core/finite.hpp>
#include <pleach/io/element.hpp>
#include <pleach/io/text.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>

namespace pleach::detail {

inline constexpr std::string_view no_break_space = "\xC2\xA0";
inline constexpr std::string_view typographic_minus = "\xE2\x88\x92";

/// Removes from the front of `text` the first of `prefixes` that is there, and returns it.
constexpr std::string_view take_prefix(std::string_view& text,
                                       std::initializer_list<std::string_view> prefixes) {
  for (const std::string_view prefix : prefixes) {
    if (text.starts_with(prefix)) {
      text.remove_prefix(prefix.size());
      return prefix;
    }
  }
  return {};
}

constexpr std::string_view take_digits(std::string_view& text) {
  std::size_t count = 0;
  while (count < text.size() && is_digit(text[count])) ++count;
  const std::string_view digits = text.substr(0, count);
  text.remove_prefix(count);
  return digits;
}

/// Whether a number that is out of range is so by being too small: whether its first significant
/// digit, once the exponent is applied, stands after the point.
inline bool is_tiny(std::string_view number) {
  const std::string_view digits = number.substr(0, number.find_first_of("eE"));
  std::string_view tail = number.substr(std::min(digits.size() + 1, number.size()));
  const double sign = take_prefix(tail, {"-", "+"}) == "-" ? -1 : 1;
  double exponent = 0;
  for (const char c : tail) exponent = std::min((10 * exponent) + (c - '0'), 1e18);
  const auto point = static_cast<double>(std::min(digits.find('.'), digits.size()));
  return point - static_cast<double>(digits.find_first_of("123456789")) + (sign * exponent) < 0;
}

enum class Parsed { number, not_a_number, out_of_range };

/// Reads a number spelled as in C. NaN is no number here; what is too small becomes zero.
template <class S>
Parsed parse_plain(std::string_view text, S& value) {
  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value);
  const bool whole = end == last && !text.empty();
  if constexpr (std::is_integral_v<S>) {
    if (whole) return error == std::errc{} ? Parsed::number : Parsed::out_of_range;
    // 12.0 and 1e3 are integers too, as far as a double holds them exactly.
    double real = 0;
    if (const Parsed parsed = parse_plain(text, real); parsed != Parsed::number) return parsed;
    if (!represents<S>(real) || std::abs(real) >= 0x1p53) return Parsed::out_of_range;
    value = static_cast<S>(real);
    return Parsed::number;
  } else {
    if (!whole) return Parsed::not_a_number;
    if (error == std::errc{}) return is_nan(value) ? Parsed::not_a_number : Parsed::number;
    value = 0;
    return is_tiny(text) ? Parsed::number : Parsed::out_of_range;
  }
}

/// How a cell's thousands are separated.
enum class Grouping {
  invalid,   ///< It is no number with this decimal mark.
  none,      ///< Not by a point or a comma.
  doubtful,  ///< By one mark that could be the decimal mark instead: 1,234.
  certain,   ///< 1,234.5 or 1,234,567.
};

/// Writes into `plain` the C spelling of a number that has this decimal mark. It may have a plus or
/// a typographic minus, and groups of three digits, set off by a plain space only if `spaces`.
inline Grouping respell(std::string_view text, char decimal, bool spaces, std::string& plain) {
  const std::string_view other = decimal == '.' ? "," : ".";
  const std::string_view sign = take_prefix(text, {"+", "-", typographic_minus});
  plain.assign(sign.empty() || sign == "+" ? "" : "-");
  const std::string_view lead = take_digits(text);
  if (lead.empty() && text.starts_with('-')) return Grouping::invalid;
  plain += lead;
  // After the other mark: an apostrophe, straight or curly, and the spaces that do not break.
  const std::string_view separator =
      text.empty() || text.front() == decimal
          ? ""
          : take_prefix(text, {other, "'", "\xE2\x80\x99", no_break_space, "\xE2\x80\xAF",
                               "\xE2\x80\x89", spaces ? " " : other});
  int groups = 0;
  if (!separator.empty()) {
    if (lead.empty() || lead.size() > 3 || lead.front() == '0') return Grouping::invalid;
    do {
      const std::string_view group = take_digits(text);
      if (group.size() != 3) return Grouping::invalid;
      plain += group;
      ++groups;
    } while (!take_prefix(text, {separator}).empty());
    if (text.find_first_of("eE") != std::string_view::npos) return Grouping::invalid;
  }
  for (const char c : text) {
    if (c == other.front()) return Grouping::invalid;
    plain += c == decimal ? '.' : c;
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
inline Grouping grouping_of(std::string_view text, char decimal, bool spaces = false) {
  std::string plain;
  const Grouping grouping = respell(without_accounting_sign(text), decimal, spaces, plain);
  double value = 0;
  const bool number =
      grouping != Grouping::invalid && parse_plain(plain, value) != Parsed::not_a_number;
  return number ? grouping : Grouping::invalid;
}

/// Whether a cell is a number with either decimal mark.
inline bool is_number(std::string_view text, bool spaces = false) {
  double value = 0;
  return parse_plain(text, value) != Parsed::not_a_number ||
         grouping_of(text, '.', spaces) != Grouping::invalid ||
         grouping_of(text, ',', spaces) != Grouping::invalid;
}

/// Whether a cell begins as a number would, as do 12kg, 2024-05-01, $3 and <0.1.
constexpr bool starts_like_number(std::string_view text) {
  // The last two are the euro and the pound.
  while (!take_prefix(text, {"+", "-", "(", "<", ">", "~", "$", " ", typographic_minus,
                             "\xE2\x82\xAC", "\xC2\xA3"})
              .empty()) {
  }
  take_prefix(text, {".", ","});
  const std::string_view character = text.substr(0, 3);
  const bool full_width_digit = character >= "\xEF\xBC\x90" && character <= "\xEF\xBC\x99";
  return full_width_digit || !take_digits(text).empty();
}

/// Whether a cell is a spreadsheet's #N/A, #DIV/0! or the like, in English or translated.
inline bool is_spreadsheet_error(std::string_view text) {
  if (text.size() < 3 || text.front() != '#') return false;
  const bool capitals = std::none_of(text.begin(), text.end(),
                                     [](char c) { return (c >= 'a' && c <= 'z') || c == ' '; });
  const bool short_form = text == "#NV" || (text.size() == 4 && text[2] == '/');
  return capitals && (short_form || text.back() == '!' || text.back() == '?');
}

/// Whether a cell is one of the usual ways to say that there is no value.
inline bool is_missing(std::string_view text) {
  constexpr auto words = std::to_array<std::string_view>(
      {"", "-", "?", "na", "n/a", "<na>", "nan", "-nan", "+nan", "null", "none"});
  return is_spreadsheet_error(text) ||
         std::find(words.begin(), words.end(), ascii_lowercase(text)) != words.end();
}

/// Whether a spreadsheet, or the reader, could take this column name for anything but text. Such a
/// name is written after an apostrophe, which the reader removes.
inline bool needs_text_guard(std::string_view name) {
  name.remove_prefix(std::min(name.find_first_not_of('\''), name.size()));
  const std::string lower = ascii_lowercase(name);
  // Dates such as Mar-1 have a month's name and then a number.
  constexpr std::string_view months = "jan feb mar apr may jun jul aug sep oct nov dec ";
  const bool date = name.size() > 3 && is_digit(name.back()) &&
                    months.find(lower.substr(0, 3) + ' ') != std::string_view::npos;
  return name.find_first_of("=+-@#$( \t\r\n") == 0 || starts_like_number(name) || is_number(name) ||
         is_missing(name) || date || lower == "true" || lower == "false";
}

}  // namespace pleach::detail
