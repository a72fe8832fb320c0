// Writing CSV that reads back to the same bits.
#pragma once

#include <pleach/io/bytes/output.hpp>
#include <pleach/io/csv/rows.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace pleach {

/// Options of `write_csv`.
struct WriteCsvOptions {
  /// A name for each column, in UTF-8; with none there is no header.
  std::vector<std::string> names{};
  /// One of , ; | a tab or a space.
  char delimiter = ',';
  /// '.' or ','.
  char decimal = '.';
  /// A file that a reader would refuse under these limits is not written.
  Limits limits{};
};

/// Writes a matrix as CSV, atomically, so that `read_csv` with no options gives the same values and
/// names. A path ending in .gz is gzipped. A column name that a spreadsheet would run as a formula
/// or turn into a number is written after an apostrophe.
template <Dense M>
void write_csv(const std::filesystem::path& path, const M& matrix,
               const WriteCsvOptions& options = {});

namespace detail {

/// Whether a spreadsheet could take this column name for a formula, a number, a date or no value.
/// Such a name is written after an apostrophe, which the reader removes.
inline bool needs_text_guard(std::string_view name) {
  std::string letters = ascii_lowercase(name);
  std::erase_if(letters, [](char c) { return is_ascii(c) && (c < 'a' || c > 'z'); });
  // Beside digits, these letters or none make a date, a time or an amount: SEPT2, 3pm, 1-2, 5%.
  constexpr std::string_view dates =
      "  am pm jan january feb february mar march apr april may jun june jul july aug august sep "
      "sept september oct october nov november dec december ";
  const bool dated = dates.find(' ' + letters + ' ') != dates.npos;
  const std::string_view text = trim(name);
  return name.find_first_of("'\t\r\n") == 0 || text.find_first_of("=+-@") == 0 || is_number(text) ||
         (dated && std::ranges::any_of(name, is_digit)) ||
         (is_missing(text) && std::ranges::none_of(text, [](char c) { return c >= 'a'; }));
}

/// Every name is quoted. Excel takes a file for UTF-8 only if it has a byte-order mark.
inline std::string csv_header_line(const WriteCsvOptions& options) {
  // The reader takes no row of missing cells for a header, so such names are all marked as text.
  const bool blank =
      std::ranges::all_of(options.names, [](auto& n) { return is_missing(trim(n)); });
  std::string line;
  for (const std::string& name : options.names) {
    line += blank || needs_text_guard(name) ? "\"'" : "\"";
    for (const char c : name) line.append(c == '"' ? 2 : 1, c);
    line += {'"', &name == &options.names.back() ? '\n' : options.delimiter};
  }
  if (!all_ascii(line)) line.insert(0, utf8_bom);
  return line;
}

/// Appends the shortest spelling that reads back as `value`. A whole float gets .0 to show that it
/// is a float. 1,234 becomes 1,2340, so that its comma cannot be taken for a thousands separator.
template <class T>
void append_number(std::string& text, const T& value, char decimal) {
  std::array<char, 64> buffer{};
  char* const last = std::to_chars(buffer.data(), buffer.data() + buffer.size(), value).ptr;
  const std::string_view digits(buffer.data(), last);
  const bool bare = std::is_floating_point_v<T> && digits.find_first_of(".en") == digits.npos;
  std::replace(buffer.data(), last, '.', decimal);
  text += digits.ends_with("nan") ? written_nan : digits;
  if (bare) text += {decimal, '0'};
  if (decimal == ',' && digits.size() < 9 && grouping_of(digits, '.') == Grouping::doubtful) {
    text += '0';
  }
}

inline void validate(const WriteCsvOptions& options, Index rows, Index cols, const Origin& origin) {
  origin.require(cols > 0 && (rows > 0 || !options.names.empty()),
                 "an empty file cannot show a shape of {} x {}; give names, or use write_npy", rows,
                 cols);
  origin.require(options.names.empty() || std::ssize(options.names) == cols,
                 "{} names for {} columns", options.names.size(), cols);
  for (const std::string& name : options.names) {
    origin.require(std::ranges::all_of(name, [](unsigned char c) { return c >= '\t'; }),
                   "the name {} has a control character, which text cannot hold", excerpt(name));
  }
  origin.require(std::string_view(",;|\t ").find(options.delimiter) != std::string_view::npos,
                 "the delimiter must be one of , ; | a tab or a space, not {}",
                 excerpt({&options.delimiter, 1}));
  origin.require(options.decimal == '.' || (options.decimal == ',' && options.delimiter != ','),
                 "decimal must be '.', or ',' with another delimiter, not {}",
                 excerpt({&options.decimal, 1}));
}

}  // namespace detail

template <Dense M>
void write_csv(const std::filesystem::path& path, const M& matrix, const WriteCsvOptions& options) {
  detail::Output output("write_csv", path, options.limits);
  const auto& values = matrix.eval();
  detail::validate(options, values.rows(), values.cols(), output.origin());
  std::string text = detail::csv_header_line(options);
  constexpr bool integers = std::is_integral_v<typename M::Scalar>;
  const Index sampled = std::min<Index>(values.rows(), detail::sampled_rows);
  // With no delimiter in the file, only quotes show that 1,5 is one cell.
  const bool quoted = !integers && values.cols() == 1 && options.decimal == ',';
  for (Index i = 0; i < values.rows(); ++i) {
    if (quoted) text += '"';
    for (Index j = 0; j < values.cols(); ++j) {
      detail::append_number(text, detail::widen(values(i, j)), options.decimal);
      if (quoted) text += '"';
      text += j + 1 < values.cols() ? options.delimiter : '\n';
    }
    // A plus sign shows that a first row such as 0,1,2 is data.
    if (integers && options.names.empty() && i + 1 == sampled &&
        detail::may_name_columns(detail::sample_rows(text, options.delimiter, 0, {}, {}).rows)) {
      text.insert(0, 1, '+');
    }
    if (i >= sampled && text.size() >= detail::chunk_bytes) {
      output.write(text);
      text.clear();
    }
  }
  output.write(text);
  output.commit();
}

}  // namespace pleach
