// Where a CSV file's titles and header end and its data begins.
//
// A row that could be data is never passed over on a guess: it is read, or the reader asks.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/io/csv_cell.hpp>
#include <pleach/io/csv_sample.hpp>
#include <pleach/io/csv_scanner.hpp>
#include <pleach/io/origin.hpp>
#include <pleach/io/read_options.hpp>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pleach::detail {

/// A sample, cut in two.
struct CsvTop {
  const CsvRow* header = nullptr;
  std::size_t first_data = 0;
};

class HeaderFinder {
 public:
  HeaderFinder(std::string_view text, const CsvSample& sample, const ReadOptions& options,
               const Origin& origin)
      : text_(text),
        sample_(&sample),
        rows_(sample.rows),
        typical_(typical_row(sample)),
        options_(&options),
        origin_(&origin) {}

  [[nodiscard]] CsvTop find() const {
    origin_->require(!rows_.empty(), "it holds only empty, skipped or comment lines");
    CsvTop top;
    if (options_->header_rows) {
      top = as_told(to_size(*options_->header_rows));
    } else {
      top = by_names().value_or(CsvTop{});
      if (top.header == nullptr) top = by_content();
    }
    origin_->require(top.first_data < rows_.size(), "it has a header but no rows of data");
    if (top.header == nullptr) top.header = commented_header(rows_[top.first_data]);
    return top;
  }

 private:
  [[nodiscard]] bool has_wanted_names(const CsvRow& row) const {
    const std::vector<std::string> names = names_in(row);
    bool any = false;
    for (const Column& column : options_->columns) {
      if (column.name() && columns_named(names, *column.name()).empty()) return false;
      any = any || column.name();
    }
    return any;
  }

  [[nodiscard]] CsvTop as_told(std::size_t count) const {
    const auto header = rows_.first(std::min(count, rows_.size()));
    for (const SampledRow& row : header) {
      if (has_wanted_names(row)) return {&row, count};
    }
    return {count > 0 ? header.data() : nullptr, count};
  }

  /// The row that has every name asked for, if no row of plain numbers comes before it.
  [[nodiscard]] std::optional<CsvTop> by_names() const {
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      const bool as_wide = typical_ == nullptr || rows_[i].extent() >= typical_->extent();
      if (as_wide && has_wanted_names(rows_[i])) return CsvTop{&rows_[i], i + 1};
      if (rows_[i].numbers > 0 && !could_be_title(rows_[i])) break;
    }
    return std::nullopt;
  }

  /// Whether a row has a number, or else no plain word where the table has numbers.
  [[nodiscard]] bool could_be_data(const SampledRow& row) const {
    if (row.numbers > 0) return true;
    for (std::size_t j = 0; j < typical_->extent(); ++j) {
      if (j == row.cells.size()) return false;
      const bool word =
          !is_missing(row[j]) && !starts_like_number(row[j]) &&
          std::count(options_->missing_words.begin(), options_->missing_words.end(), row[j]) == 0;
      if (word && is_number((*typical_)[j], true)) return false;
    }
    return true;
  }

  /// Whether a row is like "Samples,100": it starts with a word, and is not shaped as the table.
  [[nodiscard]] bool could_be_title(const SampledRow& row) const {
    if (row.extent() == 0) return true;
    return !is_number(row[0]) && !is_missing(row[0]) &&
           (row.extent() != typical_->extent() || row.words > typical_->words);
  }

  [[nodiscard]] CsvTop by_content() const {
    if (typical_ == nullptr) {
      origin_->require(rows_.size() > 1 || starts_like_number(rows_[0][0]),
                       "it has a header or a title on line {}, but no rows of data",
                       rows_[0].start.line);
      origin_->fail(
          "it has no row of numbers; line {} starts with {}. If it is a table, set .delimiter, "
          ".decimal or .skip_first",
          rows_.back().start.line, excerpt(rows_.back()[0]));
    }
    // The header is the last row of words that is as wide as the table. Titles above it may hold
    // numbers; every row below it is data.
    CsvTop top;
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      if (!could_be_data(rows_[i])) {
        if (rows_[i].extent() == typical_->extent()) top = {&rows_[i], i + 1};
      } else if (!could_be_title(rows_[i])) {
        break;
      }
    }
    if (top.header != nullptr && top.first_data < rows_.size()) {
      if (top.first_data > 1) require_title(rows_[top.first_data - 2], rows_[top.first_data - 1]);
      return top;
    }
    // Otherwise the last row of several words is a header that does not fit; others are titles.
    for (top = {}; !could_be_data(rows_[top.first_data]); ++top.first_data) {
      if (rows_[top.first_data].extent() > 1) top.header = &rows_[top.first_data];
    }
    if (top.header == nullptr) require_data(rows_.subspan(top.first_data));
    return top;
  }

  /// Two like rows of words may be a title and a header, a header and units, or a header and a row
  /// of data gone wrong.
  void require_title(const SampledRow& upper, const SampledRow& lower) const {
    const auto prose = [&](const CsvRow& row) {
      const std::string_view line =
          text_.substr(row.start.offset, row.end.offset - row.start.offset);
      return line.find(", ") != std::string_view::npos;
    };
    const bool alike = upper.end.line == lower.start.line && upper.words == lower.extent() &&
                       upper.extent() == lower.extent() && (prose(lower) || !prose(upper));
    origin_->require(!alike || sample_->delimiter == ' ',
                     "lines {0} and {1} could each be the header. Set .skip_lines = {{{0}}} if the "
                     "first is a title, or .skip_lines = {{{1}}} if the second is units or stray",
                     upper.start.line, lower.start.line);
  }

  /// Fails if the first row of a table with no header may be one after all.
  void require_data(std::span<const SampledRow> rows) const {
    if (rows.size() < 2) return;
    const SampledRow& first = rows.front();
    for (std::size_t j = 0; j < first.cells.size(); ++j) {
      const bool stray = !is_number(first[j]) && !is_missing(first[j]) && is_number(rows[1][j]) &&
                         is_number(rows.back()[j]) && options_->missing_words.empty();
      origin_->require(!stray,
                       "line {0}, column {1}: {2} is not a number, but its row is not a header of "
                       "words alone. Set .header_rows to 1 or 0, or .skip_lines = {{{0}}}",
                       first.start.line, j + 1, excerpt(first[j]));
    }
    origin_->require(!numbered_header(rows),
                     "line {}: 0, 1, ... above rows of fractions could be the column numbers that "
                     "pandas writes. Set .header_rows to 1 if so, and to 0 if not",
                     first.start.line);
  }

  /// Whether the first row counts from 0, no other cell is whole, and it does not start a series.
  static bool numbered_header(std::span<const SampledRow> rows) {
    const SampledRow& first = rows.front();
    bool rising = true;
    double before = 0;
    for (const SampledRow& row : rows.subspan(1)) {
      for (std::size_t j = 0; j < first.cells.size(); ++j) {
        if (first[j] != std::to_string(j)) return false;
        if (row[j].find_first_of(".e") == std::string_view::npos) return false;
      }
      double value = 0;
      rising = rising && parse_plain(row[0], value) == Parsed::number && value > before;
      before = value;
    }
    return first.cells.size() > 1 && !rising;
  }

  /// numpy.savetxt writes its header as the last comment before the data.
  [[nodiscard]] const CsvRow* commented_header(const CsvRow& first) const {
    const CsvRow* last = nullptr;
    for (const CsvRow& comment : sample_->comments) {
      if (comment.start.line < first.start.line) last = &comment;
    }
    const auto numeric = [](const CsvCell& cell) { return is_number(cell.text); };
    const bool fits = last != nullptr && last->extent() == first.extent() &&
                      std::none_of(last->cells.begin(), last->cells.end(), numeric);
    return fits ? last : nullptr;
  }

  std::string_view text_;
  const CsvSample* sample_;
  std::span<const SampledRow> rows_;
  const SampledRow* typical_;
  const ReadOptions* options_;
  const Origin* origin_;
};

}  // namespace pleach::detail
