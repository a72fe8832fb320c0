// Reading numeric CSV as people save it.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/types.hpp>
#include <pleach/io/csv_cell.hpp>
#include <pleach/io/csv_layout.hpp>
#include <pleach/io/csv_scanner.hpp>
#include <pleach/io/element.hpp>
#include <pleach/io/input.hpp>
#include <pleach/io/origin.hpp>
#include <pleach/io/read_options.hpp>
#include <pleach/io/sniff.hpp>
#include <pleach/io/text.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace pleach {

/// The numbers of a CSV file, and the names of their columns.
template <class S = double>
class Table {
 public:
  Table() = default;

  /// There is a name for each column, or none at all.
  Table(Matrix<S> values, std::vector<std::string> names)
      : values_(std::move(values)), names_(std::move(names)) {
    detail::require(names_.empty() || std::ssize(names_) == values_.cols(),
                    "Table: {} names for {} columns", names_.size(), values_.cols());
  }

  /// A row for each row of data.
  [[nodiscard]] const Matrix<S>& values() const& { return values_; }
  [[nodiscard]] Matrix<S> values() && { return std::move(values_); }

  /// The names in UTF-8, or none if the file has no header that fits its rows.
  [[nodiscard]] const std::vector<std::string>& names() const& { return names_; }
  [[nodiscard]] std::vector<std::string> names() && { return std::move(names_); }

  /// A copy of one column, by name or by position in this table.
  [[nodiscard]] Vector<S> column(const Column& which) const {
    const detail::Origin origin("Table", "column");
    return values_.col(static_cast<Index>(find_column(origin, which, values_.cols(), names_)));
  }

 private:
  Matrix<S> values_;
  std::vector<std::string> names_;
};

namespace detail {

/// Turns the rows of a file into numbers by its layout, or says where and why it cannot.
class CsvReader {
 public:
  CsvReader(Input& input, const ReadOptions& options)
      : origin_(&input.origin()),
        options_(&options),
        text_(to_utf8(input.rest())),
        layout_(find_layout(text_, options, *origin_)),
        plain_(layout_.decimal == '.' && options.missing_words.empty()) {}

  template <class S>
  Table<S> read() {
    // Each cell takes a character, so a file of empty lines cannot ask for much.
    const std::size_t width = layout_.columns.size();
    std::vector<S> values;
    values.reserve(std::min(width * to_size(std::count(text_.begin(), text_.end(), '\n') + 1),
                            text_.size() / 2));
    CsvScanner scanner(text_, layout_.delimiter, *options_, layout_.body);
    CsvRow last;
    for (CsvRow row; scanner.next(row);) {
      if (row.comment) {
        require_comment(row);
        continue;
      }
      require_shape(row);
      for (const std::size_t j : layout_.columns) values.push_back(number<S>(row, j));
      std::swap(row, last);
    }
    if (!options_->keep_total && values.size() > width) require_no_total(last);
    using RowMajor = Eigen::Matrix<S, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
    const Eigen::Map<const RowMajor> rows(values.data(), static_cast<Index>(values.size() / width),
                                          static_cast<Index>(width));
    Matrix<S> result(rows.rows(), rows.cols());
    for (Index first = 0; first < rows.rows(); first += 64) {
      const Index count = std::min<Index>(64, rows.rows() - first);
      result.middleRows(first, count) = rows.middleRows(first, count);
    }
    return {std::move(result), names()};
  }

 private:
  [[nodiscard]] std::vector<std::string> names() const {
    std::vector<std::string> chosen;
    if (layout_.names.empty()) return chosen;
    for (const std::size_t j : layout_.columns) chosen.push_back(layout_.names[j]);
    return chosen;
  }

  template <class S>
  S number(const CsvRow& row, std::size_t j) {
    const std::string_view text = row.cells[j].text;
    S value{};
    if (plain_ && parse_plain(text, value) == Parsed::number) return value;
    if (!is_declared_missing(text)) {
      const Grouping grouping =
          respell(text, layout_.decimal, options_->decimal.has_value(), spelling_);
      const bool clear =
          grouping == Grouping::doubtful ? layout_.grouped : grouping != Grouping::invalid;
      const Parsed parsed = clear ? parse_plain(spelling_, value) : Parsed::not_a_number;
      if (parsed == Parsed::number) return value;
      if (parsed == Parsed::out_of_range) {
        refuse(row, j, fmt::format("does not fit the type asked for, {}", element_of<S>().name),
               "Read it as a wider type");
      }
      if (!is_missing(text)) refuse_word(row, j, grouping);
    }
    if (!options_->missing) {
      refuse(row, j, "is a missing cell", "Set .missing to a value that stands in for it");
    }
    origin_->require(represents<S>(*options_->missing), "missing is {}, which does not fit {}",
                     *options_->missing, element_of<S>().name);
    return static_cast<S>(*options_->missing);
  }

  [[nodiscard]] bool is_declared_missing(std::string_view text) const {
    const std::vector<std::string>& words = options_->missing_words;
    return std::find(words.begin(), words.end(), text) != words.end();
  }

  [[noreturn]] void refuse_word(const CsvRow& row, std::size_t j, Grouping grouping) const {
    std::string spaced;
    const bool by_spaces =
        respell(row[j], layout_.decimal, true, spaced) != Grouping::invalid && is_number(spaced);
    if (grouping == Grouping::doubtful || (by_spaces && !is_number(row[j]))) {
      refuse(row, j, "may have a thousands separator",
             fmt::format("Set .decimal = '{}' to read it so", layout_.decimal));
    }
    if (is_number(row[j])) {
      refuse(row, j, fmt::format("does not have this file's decimal mark, '{}'", layout_.decimal),
             "Mend the file, set .decimal");
    }
    refuse(row, j, "is not a number",
           "Choose .columns without it, list it in .missing_words and set .missing");
  }

  [[noreturn]] void refuse(const CsvRow& row, std::size_t j, std::string_view fault,
                           std::string_view remedy) const {
    const bool may_be_header = row.start.line == layout_.first_line && layout_.names.empty();
    origin_->fail("{}: {} {}. {}, or set .skip_lines = {{{}}}{}", layout_.where(row.start.line, j),
                  excerpt(row[j]), fault, remedy, row.start.line,
                  may_be_header ? " (or .header_rows = 1 if this row is the header)" : "");
  }

  void require_shape(const CsvRow& row) const {
    if (row.cells.size() < layout_.width || row.extent() > layout_.extent) {
      const bool too_few = row.cells.size() < layout_.width;
      origin_->fail(
          "{}: the row that starts with {} has {} cells, but the table has {} on line {}. Set "
          ".skip_lines = {{{}}} to leave it out, or .delimiter if that is not {}",
          layout_.where(row.start.line, too_few ? row.cells.size() : layout_.extent),
          excerpt(row[0]), too_few ? row.cells.size() : row.extent(), layout_.width,
          layout_.first_line, row.start.line,
          layout_.delimiter == '\t' ? "a tab" : excerpt({&layout_.delimiter, 1}));
    }
    for (std::size_t j = 0; j < layout_.margin; ++j) {
      if (!row[j].empty()) refuse(row, j, "is in a column that began empty", "Choose .columns");
    }
  }

  /// Where the first column is text that is not read, # may begin a label as well as a comment.
  void require_comment(const CsvRow& row) const {
    const auto& columns = layout_.columns;
    const bool could_be_data =
        !options_->comment && row.extent() >= layout_.width && row.extent() <= layout_.extent &&
        std::all_of(columns.begin(), columns.end(),
                    [&](std::size_t j) { return j > 0 && is_number(row[j]); });
    origin_->require(!could_be_data,
                     "line {}, column 1: the row starts with # and could be data. Set .comment = "
                     "\"#\" to pass over such rows, or .comment = \"\" to read them",
                     row.start.line);
  }

  /// A spreadsheet's closing sums would pass for data if their label is in a column not read.
  void require_no_total(const CsvRow& last) const {
    constexpr auto labels =
        std::to_array<std::string_view>({"total", "totals", "grand total", "sum"});
    std::string label = ascii_lowercase(last[0]);
    if (label.ends_with(':')) label.pop_back();
    origin_->require(
        std::find(labels.begin(), labels.end(), label) == labels.end(),
        "{}: {} marks the last row as a sum. Set .skip_lines = {{{}}} to leave it out, "
        "or .keep_total = true",
        layout_.where(last.start.line, 0), excerpt(last[0]), last.start.line);
  }

  const Origin* origin_;
  const ReadOptions* options_;
  std::string text_;
  CsvLayout layout_;
  bool plain_;            // Whether a cell spelled as in C can be taken as it stands.
  std::string spelling_;  // Scratch.
};

template <class S>
Table<S> read_table(Input& input, const ReadOptions& options) {
  static_assert(std::is_arithmetic_v<S> && !std::is_same_v<S, bool>,
                "pleach: text is read as float, double or an integer type; cast the result");
  require_format(input, text_format);
  return CsvReader(input, options).read<S>();
}

}  // namespace detail

/// Reads a table of numbers with its column names, gzipped or not. The encoding, delimiter, decimal
/// mark and header are found from the file. Where that leaves a doubt, or a cell is missing or not
/// a number, it throws an Error that gives the line, the column and the option that settles it.
template <class S = double>
Table<S> read_csv(const std::filesystem::path& path, const ReadOptions& options = {}) {
  detail::Input input("read_csv", path, options.limits);
  return detail::read_table<S>(input, options);
}

}  // namespace pleach
