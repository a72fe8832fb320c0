// The plan for reading a CSV file: its columns, their names, and its decimal mark.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/io/csv_cell.hpp>
#include <pleach/io/csv_header.hpp>
#include <pleach/io/csv_sample.hpp>
#include <pleach/io/csv_scanner.hpp>
#include <pleach/io/origin.hpp>
#include <pleach/io/read_options.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pleach::detail {

struct CsvLayout {
  char delimiter = ',';
  CsvPlace body;                     ///< Just after the titles and the header.
  Index first_line = 0;              ///< The line of the first row of data.
  std::size_t width = 0;             ///< Every row has this many cells, at least.
  std::size_t margin = 0;            ///< The cells before this one are empty,
  std::size_t extent = 0;            ///< and so are those from this one on.
  std::vector<std::string> names;    ///< One for each of `width` columns, or none.
  std::vector<std::size_t> columns;  ///< Those to read.
  char decimal = '.';
  bool grouped = false;  ///< Whether the other mark is known to separate thousands.

  /// `line 3, column 2 ("mass")`. Both count from 1, as in an editor.
  [[nodiscard]] std::string where(Index line, std::size_t column) const {
    const bool named = column < names.size() && !names[column].empty();
    return fmt::format("line {}, column {}{}", line, column + 1,
                       named ? fmt::format(" ({})", excerpt(names[column])) : "");
  }
};

/// Empty columns with no name at either edge are no part of the table: spreadsheets leave them.
inline void find_edges(CsvLayout& layout, std::span<const SampledRow> data, const CsvRow* header) {
  const std::size_t cells = data.front().cells.size();
  layout.margin = cells;
  const auto include = [&](const CsvRow& row) {
    for (std::size_t j = 0; j < cells; ++j) {
      if (row[j].empty()) continue;
      layout.margin = std::min(layout.margin, j);
      layout.width = std::max(layout.width, j + 1);
    }
  };
  std::for_each(data.begin(), data.end(), include);
  if (header != nullptr) include(*header);
  if (layout.width == 0) {
    layout.margin = 0;
    layout.width = cells;
  }
  layout.extent = layout.width;
}

/// A header of another width cannot name the columns, and may be the sign of a misread file.
inline void take_names(CsvLayout& layout, const CsvRow& header, const ReadOptions& options,
                       const Origin& origin) {
  if (header.extent() <= layout.width && header.cells.size() >= layout.width) {
    layout.names = names_in(header);
    layout.names.resize(layout.width);
    return;
  }
  const bool by_name = std::any_of(options.columns.begin(), options.columns.end(),
                                   [](const Column& column) { return column.name().has_value(); });
  const bool settled = !options.columns.empty() || options.header_rows || layout.delimiter == ' ';
  origin.require(
      settled && !by_name,
      "the header on line {0} has {1} names, but line {2} has {3} cells. Choose .columns "
      "by position, or set .skip_lines = {{{0}}} to read all without names",
      header.start.line, header.extent(), layout.first_line, layout.width);
}

/// Rows such as 3,14 or 1 234.5 are two cells, unless each could be one number and something hints
/// at one column: a single name above them, a row of one cell, or a spelling such as -0,5 or 1,05.
inline void require_two_columns(std::span<const SampledRow> data, char delimiter, bool one_name,
                                const ReadOptions& options, const Origin& origin) {
  const auto whole = [](const CsvRow& row) {
    const std::string_view last = row.cells.back().text;
    return std::string_view(row[0].data(), last.data() + last.size());
  };
  const auto is_cut = [](const CsvRow& row) { return row.cells.size() > 1; };
  const auto hints = [&](const CsvRow& row) {
    return !is_cut(row) || row[0] == "-0" || (row[1].size() > 1 && row[1].front() == '0');
  };
  const auto cut = std::find_if(data.begin(), data.end(), is_cut);
  if (cut == data.end() || (!one_name && std::none_of(data.begin(), data.end(), hints))) return;
  for (const char decimal : {',', '.'}) {
    const auto is_one_number = [&](const CsvRow& row) {
      return grouping_of(whole(row), decimal, true) != Grouping::invalid;
    };
    origin.require(options.decimal.value_or(decimal) != decimal ||
                       !std::all_of(data.begin(), data.end(), is_one_number),
                   "line {}, column 1: {} could be one number or two, in a file with no other sign "
                   "of two columns. Set .delimiter = ';' and .decimal = '{}' for one column, or "
                   ".delimiter = '{}' for two",
                   cut->start.line, excerpt(whole(*cut)), decimal, delimiter);
  }
}

/// The first cell that is a number with only one of the two marks decides for the whole file.
/// Without one, 1.234 has a decimal point, as does 1,234 a decimal comma between semicolons.
inline void find_decimal(CsvLayout& layout, std::string_view text, const ReadOptions& options,
                         const Origin& origin) {
  const std::string_view body = text.substr(layout.body.offset);
  const auto has = [&](char c) { return body.find(c) != std::string_view::npos; };
  if (layout.delimiter == ',' ? !has('"') : !has(',') && (layout.delimiter != ';' || !has('.'))) {
    return;
  }
  struct Doubt {
    Index line;
    std::size_t column;
    std::string_view text;
  };
  std::optional<char> decided;
  std::optional<Doubt> point;                 // The first cell like 1.234,
  std::optional<Doubt> comma;                 // and like 1,234.
  std::vector<unsigned> kinds(layout.width);  // Bit 0: it has a cell like 1.234. Bit 1: like 234.
  CsvScanner scanner(text, layout.delimiter, options, layout.body);
  CsvRow row;
  for (std::size_t cells = 0; (!decided || cells < 4096) && scanner.next(row);) {
    if (row.comment) continue;
    for (const std::size_t j : layout.columns) {
      ++cells;
      if (row[j].find_first_of(".,") == std::string_view::npos) {
        kinds[j] |= starts_like_number(row[j]) ? 2U : 0U;
        continue;
      }
      const Grouping with_point = grouping_of(row[j], '.', true);
      const Grouping with_comma = grouping_of(row[j], ',', true);
      if (with_point == Grouping::doubtful) {
        if (!comma) comma = {row.start.line, j, row[j]};
      } else if (with_comma == Grouping::doubtful) {
        if (!point) point = {row.start.line, j, row[j]};
        kinds[j] |= 1U;
      } else if (with_point != with_comma) {
        if (!decided) decided = with_point != Grouping::invalid ? '.' : ',';
        layout.grouped |= (decided == '.' ? with_point : with_comma) == Grouping::certain;
      }
    }
  }
  // Where semicolons separate, a column of 1.250 and 980 may well be in thousands.
  const bool semicolons = layout.delimiter == ';';
  const bool mixed = semicolons && std::count(kinds.begin(), kinds.end(), 3U) > 0;
  const std::optional<Doubt> doubt = comma && (point || !semicolons) ? comma
                                     : mixed                         ? point
                                                                     : std::nullopt;
  if (!decided && doubt) {
    origin.fail(
        "{}: {} could have a decimal mark or a thousands separator. Set .decimal to '.' or ','",
        layout.where(doubt->line, doubt->column), excerpt(doubt->text));
  }
  layout.decimal = decided.value_or(comma ? ',' : '.');
}

inline void validate(const ReadOptions& options, const Origin& origin) {
  const char delimiter = options.delimiter.value_or(',');
  origin.require(delimiter != '"' && delimiter != '\n' && delimiter != '\r' &&
                     is_ascii(delimiter) && !is_digit(delimiter),
                 "{} cannot be the delimiter", excerpt({&delimiter, 1}));
  const char decimal = options.decimal.value_or('.');
  origin.require(decimal == '.' || decimal == ',', "decimal must be '.' or ',', not {}",
                 excerpt({&decimal, 1}));
  origin.require(options.header_rows.value_or(0) >= 0 && options.skip_first >= 0,
                 "header_rows and skip_first cannot be negative");
}

inline CsvLayout find_layout(std::string_view text, const ReadOptions& options,
                             const Origin& origin) {
  validate(options, origin);
  const CsvSample sample = best_sample(text, options);
  const auto [header, first_data] = HeaderFinder(text, sample, options, origin).find();
  const std::span data = std::span(sample.rows).subspan(first_data);

  CsvLayout layout;
  layout.delimiter = sample.delimiter;
  layout.body = first_data > 0 ? sample.rows[first_data - 1].end : sample.start;
  layout.first_line = data.front().start.line;
  find_edges(layout, data, header);
  const bool two_names = header != nullptr && header->cells.size() > 1;
  if (!options.delimiter && !two_names) {
    const bool one_name = first_data > 0 && sample.rows[first_data - 1].cells.size() == 1 &&
                          layout.body.line == layout.first_line;
    require_two_columns(data, layout.delimiter, one_name, options, origin);
  }
  if (header != nullptr) take_names(layout, *header, options, origin);

  for (const Column& column : options.columns) {
    layout.columns.push_back(
        find_column(origin, column, static_cast<Index>(layout.width), layout.names));
  }
  if (options.columns.empty()) {
    for (std::size_t j = layout.margin; j < layout.width; ++j) layout.columns.push_back(j);
  } else {
    layout.margin = 0;
    layout.extent = data.front().cells.size();
  }
  layout.decimal = options.decimal.value_or('.');
  layout.grouped = options.decimal.has_value();
  if (!options.decimal) find_decimal(layout, text, options, origin);
  return layout;
}

}  // namespace pleach::detail
