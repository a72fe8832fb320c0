// The layout of a CSV file: its header, its columns and its decimal mark. A row that could be data
// is never skipped on a guess: it is read, or an error names the option that settles it.
#pragma once

#include <pleach/io/csv/rows.hpp>

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace pleach::detail {

class CsvLayout {
 public:
  std::string_view text;  ///< Up to the end of the last row.
  const ReadOptions& options;
  const Origin& origin;
  char delimiter = ',';
  CsvPlace body;                     ///< Just after the titles and the header.
  Index first_line = 0;              ///< The line of the first row of data.
  std::size_t cells = 0;             ///< No row may have a value past this many cells.
  std::size_t width = 0;             ///< Every row must have at least this many cells.
  std::vector<std::size_t> spare;    ///< The empty, unnamed columns at either edge.
  std::vector<std::string> names;    ///< One for each of `width` columns, or none.
  std::vector<std::size_t> columns;  ///< Those to read.
  std::vector<bool> textual;         ///< Whether each column holds more words than numbers.
  Index gaps_from = 0;  ///< In a file of one column, an empty line from here on is a missing cell.
  char decimal = options.decimal.value_or('.');
  bool grouped = options.decimal.has_value();  ///< Whether the other mark separates thousands.

  CsvLayout(std::string_view file, const ReadOptions& wanted, const Origin& source)
      : text(file), options(wanted), origin(source) {
    const CsvSample sample = best_sample(text, options);
    const auto [top, first_data] = find_top(sample);
    const CsvRows data = CsvRows(sample.rows).subspan(first_data);
    const SampledRow& first = data.empty() ? *top : data.front();
    delimiter = sample.delimiter;
    body = top != nullptr ? sample.rows[first_data - 1].end : sample.start;
    first_line = first.start.line;
    cells = first.cells.size();
    if (!options.delimiter) require_two_columns(top, data);

    std::size_t margin = cells;
    for (std::size_t j = 0; j < cells; ++j) {
      const auto count = [&](auto kind) {
        return std::ranges::count_if(data, [&](const CsvRow& row) { return kind(row[j]); });
      };
      textual.push_back(count(is_word) > count(is_number));
      if (count([](auto cell) { return !cell.empty(); }) == 0) continue;
      margin = std::min(margin, j);
      width = j + 1;
    }
    SampledRow header = top ? *top : commented_header(sample.comment, first);
    if (!header.cells.empty()) take_names(header, data);
    if (header.marked && !names.empty()) body = header.end;
    if (top != nullptr && names.empty() && !options.header_rows) body = first.start;
    if (width == 0 || (top == nullptr && names.empty() && options.missing)) {
      margin = 0;
      width = cells;
    }

    // The columns before the first name are empty, or hold the rows' names.
    std::size_t named = 0;
    while (!names.empty() && header[named].empty()) ++named;
    if (!names.empty()) margin = std::min(margin, named);
    columns = ColumnIndex(width, names).choose(options, margin, origin);
    if (options.columns.empty()) {
      std::erase_if(columns, [&](std::size_t j) {
        if (j >= named) return false;
        origin.require(textual[j] || counts_rows(data, j) || header.cells[j].quoted,
                       "{}: the column has no name, and may number the rows. Set .exclude = {{{}}} "
                       "to leave it out, or choose .columns",
                       where(first_line, j), j);
        return true;
      });
      for (std::size_t j = 0; j < cells; ++j) {
        if (j < margin || j >= width) spare.push_back(j);
      }
    }
    gaps_from = top != nullptr || options.missing ? body.line : first_line;
    drop_padding();
    if (!options.decimal) find_decimal();
  }

  /// `line 3, column 2 ("mass")`. Both count from 1, as in an editor.
  [[nodiscard]] std::string where(Index line, std::size_t j) const {
    const bool named = j < names.size() && !names[j].empty();
    return fmt::format("line {}, column {}{}", line, j + 1,
                       named ? fmt::format(" ({})", excerpt(names[j])) : "");
  }

  [[nodiscard]] bool fits(const CsvRow& row) const {
    return row.cells.size() >= width && (row.cells.size() <= cells || row.extent() <= cells);
  }

  /// Whether a # stands before a number in a column of numbers: a row taken out, or an id like #7.
  [[nodiscard]] bool marks_number(const CsvRow& row) const {
    return !textual[0] && is_number(row[0].substr(1));
  }

  /// Whether a row is a comment. Labels and a spreadsheet's errors also start with #, so a row that
  /// fits the table is a comment only if its other cells are words, or if it is in a column of
  /// numbers and the # comes before a space or a number. For a number, the column must be one that
  /// is read, since any other may hold ids such as #7.
  [[nodiscard]] bool is_comment(const CsvRow& row) const {
    if (!row.marked || options.comment || !fits(row)) return row.marked;
    if (is_spreadsheet_error(row[0])) return false;
    std::size_t j = 1;
    while (j < width && is_word(row[j])) ++j;
    return j == width || (!textual[0] && has_loose_marker(row)) ||
           (marks_number(row) && std::ranges::count(columns, 0U) > 0);
  }

 private:
  /// The header, if any, and the index of the first row of data. The header is the last row of
  /// words above the data, preferring rows as wide as the table. Titles may hold numbers.
  [[nodiscard]] std::pair<const SampledRow*, std::size_t> find_top(const CsvSample& sample) const {
    const CsvRows rows = sample.rows;
    origin.require(!rows.empty(), "it holds only empty, skipped or comment lines");
    if (options.header_rows) {
      const CsvRows told = rows.first(std::min(to_size(*options.header_rows), rows.size()));
      auto named = std::ranges::find_if(told, [&](auto& r) { return has_wanted_name(r); });
      return {told.empty() ? nullptr : named == told.end() ? told.data() : &*named, told.size()};
    }
    // The typical row of data is the last of those with the most numbers. The first row ranks low,
    // since it may be a header of numbers.
    const auto rank = [&](auto& r) { return &r == rows.data() && r.numbers > 0 ? 1 : r.numbers; };
    const SampledRow& typical = *std::ranges::max_element(rows.rbegin(), rows.rend(), {}, rank);
    if (typical.numbers == 0) {
      const bool named = typical.all_quoted() && typical.words > 0;
      origin.require(
          rows.size() > 1 || named || starts_like_number(typical[0]),
          "it has a header on line {}, but no rows of data. Set .header_rows = 1 to read it so",
          typical.start.line);
      origin.require(
          rows.size() == 1 ? named : rows[0].words > 0 && typical.words == 0,
          "it has no row of numbers; line {} is {}. Set .delimiter, .skip_first or .encoding",
          typical.start.line, excerpt(typical.text));
      return {rows.data(), 1};
    }
    const SampledRow* header = nullptr;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const SampledRow& row = rows[i];
      const bool wide = row.extent() >= typical.extent();
      const bool misfit = misfits(row, typical);
      // R quotes every name, and no number. pandas may write an empty cell and then 0, 1, 2, ...
      const bool quoted =
          row.all_quoted() && row.extent() == row.cells.size() &&
          (row.numbers == 0 ? row.words > 0 : !typical.all_quoted() && row.commas == 0);
      const bool cornered = row[0].empty() && i + 1 < rows.size() && !rows[i + 1][0].empty() &&
                            row.words == 0 && is_numbering(row);
      const bool shown = header == nullptr && (quoted || cornered);
      if (wide && (has_wanted_name(row) || (shown && row.numbers > 0))) return {&row, i + 1};
      if ((row.numbers == 0 && misfit) || shown) {
        if (!header || wide || row.extent() >= header->extent()) header = &row;
      } else if (!is_word(row[0]) || (row.extent() == typical.extent() && !misfit)) {
        break;
      }
    }
    const std::size_t first_data = header == nullptr ? 0 : to_size(header - rows.data()) + 1;
    if (header == nullptr || (header->extent() == 1 && typical.extent() > 1)) {
      require_data(rows.subspan(first_data));
    } else if (first_data > 1 && sample.delimiter != ' ') {
      // Two like rows of words may be a title and a header, or a header and units or a bad row.
      const SampledRow& upper = header[-1];
      const SampledRow& lower = *header;
      const auto prose = [](const CsvRow& row) { return row.text.find(", ") != row.text.npos; };
      origin.require(upper.end.line < lower.start.line || upper.words != lower.extent() ||
                         upper.extent() != lower.extent() || (prose(upper) && !prose(lower)),
                     "lines {0} and {1} could each be the header. Set .skip_lines = {{{1}}} if the "
                     "second is units or stray, or .skip_lines = {{{0}}} if the first is a title",
                     upper.start.line, lower.start.line);
    }
    return {header, first_data};
  }

  /// Fails if the first row of a table with no header may be one after all.
  void require_data(CsvRows rows) const {
    const SampledRow& first = rows.front();
    if (rows.size() == 1 || first.marked) return;
    const auto ask_if = [&](bool doubtful, std::size_t j, std::string_view doubt) {
      origin.require(
          !doubtful,
          "line {0}, column {1}: {2} {3}. Set .header_rows = 1 if this row is the header, "
          ".header_rows = 0 if it is data, or .skip_lines = {{{0}}}",
          first.start.line, j + 1, excerpt(first[j]), doubt);
    };
    const bool row_names =
        !any_below(rows, 0, is_missing) && (rows[1][0] == "0" || is_word(rows[1][0]));
    ask_if(first[0].empty() && row_names, 0, "may stand above the rows' names");
    for (std::size_t j = 0; j < first.cells.size(); ++j) {
      const auto alone = [&](auto kind) { return kind(first[j]) && !any_below(rows, j, kind); };
      const bool odd = (alone(is_word) && options.missing_words.empty()) || alone(is_boolean);
      ask_if(odd && any_below(rows, j, is_number), j, "stands above numbers");
    }
    ask_if(may_name_columns(rows), 0, "starts a row of integers that may name the columns");
  }

  /// Whether a row has the first name that the options ask for.
  [[nodiscard]] bool has_wanted_name(const CsvRow& row) const {
    for (const Column& column : options.columns.empty() ? options.exclude : options.columns) {
      if (!column.name()) continue;
      const auto key = [](const CsvCell& cell) { return ColumnIndex::key(trim(cell.text)); };
      return std::ranges::count(row.cells, key({*column.name()}), key) > 0;
    }
    return false;
  }

  /// Whether a row stops short of a number of the `typical` row, or has a plain word in its place.
  [[nodiscard]] bool misfits(const CsvRow& row, const CsvRow& typical) const {
    for (std::size_t j = 0; j < typical.cells.size(); ++j) {
      const bool word = is_word(row[j]) && !starts_like_number(row[j]) &&
                        std::ranges::count(options.missing_words, row[j]) == 0;
      if ((word || j >= row.cells.size()) && is_number(typical[j])) return true;
    }
    return false;
  }

  /// Drops empty lines and rows of bare delimiters at the end that a spreadsheet left. It takes
  /// them for such if the table is one column or has empty columns at its edge; or, unless
  /// `missing` is set, if there are more than ten rows of delimiters, or several that end in CR.
  void drop_padding() {
    const std::size_t last = text.find_last_not_of(std::string("\r\n \t") + delimiter);
    const std::string_view tail =
        text.substr(std::min(text.find_first_of("\r\n", last), text.size()));
    const std::size_t most = (tail.starts_with('\r') ? 1 : 10) * (cells - 1);
    const bool many = to_size(std::ranges::count(tail, delimiter)) > most && !options.missing;
    if (many || width < cells || !spare.empty() || cells == 1) text.remove_suffix(tail.size());
  }

  /// Whether a column goes 0, 1, 2, ... or 1, 2, 3, ...
  static bool counts_rows(CsvRows data, std::size_t j) {
    std::size_t next = !data.empty() && data[0][j] == "1" ? 1 : 0;
    return std::ranges::all_of(data, [&](auto& row) { return row[j] == std::to_string(next++); });
  }

  /// numpy.savetxt writes its header as the last comment before the data.
  [[nodiscard]] SampledRow commented_header(SampledRow row, const CsvRow& first) const {
    if (!row.marked || row.numbers > 0 || (row.words == 0 && !options.comment)) return {};
    std::string_view name = row[0];
    take_prefix(name, {options.comment.value_or("#")});
    if (!name.empty()) row.cells[0].text = name;
    if (name.empty() && delimiter == ' ') row.cells.erase(row.cells.begin());
    return row.extent() == first.extent() ? row : SampledRow();
  }

  /// Takes the names from the header. One of another width than the table gives none, and is an
  /// error unless it is a title or the options show that the caller expects it.
  void take_names(CsvRow& header, CsvRows data) {
    const bool chosen = !options.columns.empty() || !options.exclude.empty();
    // R's write.table leaves the name of the row names out. It quotes both, unless told not to.
    const bool one_short = header.cells.size() + 1 == width;
    const bool counted = one_short && counts_rows(data, 0);
    if ((counted && chosen) ||
        (one_short && header.all_quoted() && data[0].cells[0].quoted && !data[0].all_quoted())) {
      header.cells.insert(header.cells.begin(), {"", true});
    }
    const bool title = header.extent() == 1 && width > 1 && !options.header_rows;
    if (!title && header.extent() <= cells && header.cells.size() >= width) {
      width = std::max(width, header.extent());
      for (std::size_t j = 0; j < width; ++j) {
        const auto [cell, quoted] = header.cells[j];
        std::string& name = names.emplace_back(quoted ? "" : header[j]);
        // In quotes, a quote is doubled, and an apostrophe in front marks the name as text.
        for (std::size_t i = cell.starts_with('\'') ? 1 : 0; quoted && i < cell.size(); ++i) {
          name += cell[i += cell[i] == '"' ? 1U : 0U];
        }
      }
      return;
    }
    const bool by_name = std::ranges::any_of(options.columns, [](auto& c) { return !!c.name(); });
    const bool harmless = (title || delimiter == ' ') && (!counted || data.size() == 1);
    origin.require(!by_name && (harmless || chosen || options.header_rows),
                   "the header on line {0} has {1} names, but line {2} has {3} cells. {4} "
                   ".skip_lines = {{{0}}} to read all without names{5}",
                   header.start.line, header.extent(), first_line, width,
                   by_name ? "Choose .columns by position, or set"
                   : counted || (one_short && textual[0])
                       ? "Set .exclude = {0} if the rows have names, or"
                       : "Set",
                   by_name ? "" : ", or choose .columns by position");
  }

  /// Fails if rows such as 3,14 or 1 234.5 may be one column: each reads as one number, and there
  /// is a single name (x, or Weight, kg), a row of one cell, or a spelling like 1,05.
  void require_two_columns(const CsvRow* top, CsvRows data) const {
    const bool phrase =
        top != nullptr && (*top)[0].size() > 2 && top->text.find(", ") == (*top)[0].size();
    if (top != nullptr && top->cells.size() > (phrase ? 2 : 1)) return;
    const bool one_name = top != nullptr && body.line == first_line;
    const auto is_cut = [](const CsvRow& row) { return row.cells.size() > 1; };
    const auto hints = [&](const CsvRow& row) {
      return !is_cut(row) || row[0] == "-0" || (row[1].size() > 1 && row[1].front() == '0');
    };
    const auto cut = std::ranges::find_if(data, is_cut);
    if (cut == data.end() || (!one_name && std::ranges::none_of(data, hints))) return;
    for (const char mark : {',', '.'}) {
      const auto is_one_cell = [&](const CsvRow& row) {
        return grouping_of(trim(row.text), mark) != Grouping::invalid || is_missing(row.text);
      };
      origin.require(
          options.decimal.value_or(mark) != mark || !std::ranges::all_of(data, is_one_cell),
          "line {}, column 1: {} could be one number or two. Set .delimiter = ';' and "
          ".decimal = '{}' for one column, or .delimiter = '{}' for two",
          cut->start.line, excerpt(cut->text), mark, delimiter);
    }
  }

  /// Finds the decimal mark. The first cell that is a number with only one of the two marks decides
  /// for the whole file. If there is no such cell, 1,234 is an error, and so is 1.234 in a column
  /// that also has integers, in a file delimited by semicolons.
  void find_decimal() {
    const auto has = [&](char c) { return text.find(c, body.offset) != text.npos; };
    if (delimiter == ',' ? !has('"') : !has(',') && (delimiter != ';' || !has('.'))) return;
    std::vector<std::pair<Index, std::string_view>> doubts(width);  // A line and a cell.
    std::vector<bool> integers(width);
    bool decided = false;
    CsvScanner scanner(text, delimiter, cells, options, body);
    CsvRow row;
    for (std::size_t seen = 0; (!decided || seen < 4096) && scanner.next(row);) {
      if (!fits(row) || is_comment(row)) continue;
      seen += columns.size();
      for (const std::size_t j : columns) {
        if (is_integer(row[j])) integers[j] = true;
        if (row[j].find_first_of(".,") == text.npos) continue;
        const Grouping point = grouping_of(row[j], '.');
        const Grouping comma = grouping_of(row[j], ',');
        if (point == Grouping::doubtful || comma == Grouping::doubtful) {
          if (doubts[j].second.find(',') == text.npos) doubts[j] = {row.start.line, row[j]};
        } else if (point != comma) {
          if (!std::exchange(decided, true) && point == Grouping::invalid) decimal = ',';
          grouped |= (decimal == '.' ? point : comma) == Grouping::certain;
        }
      }
    }
    for (std::size_t j = 0; j < width && !decided; ++j) {
      const auto [line, cell] = doubts[j];
      if (line == 0 || (cell.find(',') == cell.npos && !(integers[j] && delimiter == ';')))
        continue;
      const bool point_first = delimiter == ',' || (integers[j] && delimiter != ';');
      origin.fail("{}: {} could have a decimal mark or a thousands separator. Set .decimal = {}",
                  where(line, j), excerpt(cell), point_first ? "'.' or ','" : "',' or '.'");
    }
  }
};

}  // namespace pleach::detail
