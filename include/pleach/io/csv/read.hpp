// Reading numeric CSV as people save it.
#pragma once

#include <pleach/core/parallel.hpp>
#include <pleach/io/bytes/format.hpp>
#include <pleach/io/csv/layout.hpp>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace pleach {

/// Reads a table of numbers with its column names, gzipped or not. The delimiter, decimal mark and
/// header are found from the file. Where that leaves a doubt, or a cell is missing or not a number,
/// it throws an Error that gives the line, the column and the option that settles it.
template <class S = double>
[[nodiscard]] Table<S> read_csv(const std::filesystem::path& path, const ReadOptions& options = {});

namespace detail {

/// Turns the rows of a file into numbers by its layout, or says where and why it cannot. Each
/// message suggests the remedy for the likeliest cause first.
class CsvReader : CsvLayout {
 public:
  using CsvLayout::CsvLayout;

  template <class S>
  [[nodiscard]] Table<S> read() const {
    const std::vector<CsvPlace> cuts = cut_between_rows();
    std::vector<Block<S>> blocks(cuts.size() - 1);
    parallel_for(std::ssize(blocks), true, [&](Index k) {
      blocks[to_size(k)] = read_block<S>(cuts[to_size(k)], cuts[to_size(k + 1)]);
    });

    const Index cols = std::ssize(columns);
    std::vector<Index> starts{0};
    CsvRow last;
    for (const Block<S>& block : blocks) {
      starts.push_back(starts.back() + (std::ssize(block.values) / cols));
      if (!block.values.empty()) last.start = block.last;
    }
    // A spreadsheet's closing sums would pass for data if their label is in a column not read.
    if (starts.back() > 1 && scan(last.start, cuts.back()).next(last) && is_total(last) &&
        !options.keep_total) {
      refuse(last, 0, "marks the last row as a sum", ".keep_total = true");
    }

    Matrix<S> result(starts.back(), cols);
    parallel_for(std::ssize(blocks), true, [&](Index k) {
      const S* values = blocks[to_size(k)].values.data();
      for (Index i = starts[to_size(k)]; i < starts[to_size(k + 1)]; ++i) {
        for (Index j = 0; j < cols; ++j) result(i, j) = *values++;
      }
    });
    std::vector<std::string> chosen(names.empty() ? 0 : columns.size());
    for (std::size_t k = 0; k < chosen.size(); ++k) chosen[k] = names[columns[k]];
    return {std::move(result), std::move(chosen)};
  }

 private:
  template <class S>
  struct Block {
    std::vector<S> values;  ///< Row by row.
    CsvPlace last;          ///< Of the last row.
  };

  [[nodiscard]] CsvScanner scan(CsvPlace from, CsvPlace to) const {
    return {text.substr(0, to.offset), delimiter, cells, options, from};
  }

  /// The bounds of blocks of whole rows, for threads to share. A line end between two quotes may
  /// lie inside a cell, so no cut is made between the first and the last.
  [[nodiscard]] std::vector<CsvPlace> cut_between_rows() const {
    const std::size_t quote = text.find('"', body.offset);
    std::vector<CsvPlace> cuts{body};
    for (auto [offset, line] = body; offset < text.size();) {
      std::size_t end = text.find('\n', offset + (1U << 17U));
      if (offset <= quote && quote < end) end = text.find('\n', std::max(end, text.rfind('"')));
      const auto block = text.substr(offset, std::min(end, text.size()) + 1 - offset);
      cuts.push_back({offset += block.size(), line += count_line_ends(block)});
    }
    return cuts;
  }

  template <class S>
  [[nodiscard]] Block<S> read_block(CsvPlace from, CsvPlace to) const {
    Block<S> block;
    // A cell and its delimiter take two bytes, so a file of empty lines reserves little.
    block.values.reserve(std::min(columns.size() * to_size(to.line - from.line + 1),
                                  ((to.offset - from.offset) / 2) + 1));
    CsvScanner scanner = scan(from, to);
    const bool plain = options.missing_words.empty();
    std::string scratch;
    for (CsvRow row; scanner.next(row);) {
      if (!is_data(row)) continue;
      for (const std::size_t j : columns) {
        S value{};
        std::string_view cell = row.cells[j].text;
        if (decimal == ',') {  // Swapping the two marks gives C's spelling.
          for (char& c : scratch.assign(cell)) c = c == ',' ? '.' : c == '.' ? ',' : c;
          cell = scratch;
        }
        const bool ok = plain && parse_plain(cell, value) == Parsed::number && cell != written_nan;
        block.values.push_back(ok ? value : respelled<S>(row, j, scratch));
      }
      block.last = row.start;
    }
    return block;
  }

  /// Whether a line is a row of the table. One that is neither that, a comment nor empty fails.
  bool is_data(CsvRow& row) const {
    if (row.cells.size() <= 1 && row[0].empty() && trim(row.text).empty()) {
      row.cells.resize(1);  // In a file of one column, an empty line is a missing cell.
      return cells == 1 && delimiter != ' ' && row.start.line >= gaps_from;
    }
    if (row.marked && is_comment(row)) return false;
    origin.require(!row.marked || !(has_loose_marker(row) || marks_number(row)),
                   "line {}, column 1: the row starts with # and could be data. Set .comment = "
                   "\"#\" to pass over such rows, or .comment = \"\" to read them",
                   row.start.line);
    if (!fits(row)) {
      const bool too_few = row.cells.size() < width;
      const bool one_number = cells == 1 && grouping_of(row.text, ',') != Grouping::invalid;
      origin.fail(
          "{}: the row {} has {} cells, but the table has {} on line {}. Set {}.skip_lines = "
          "{{{}}} to leave it out, or .delimiter if that is wrong",
          where(row.start.line, too_few ? row.cells.size() : cells), excerpt(row.text),
          too_few ? row.cells.size() : row.extent(), width, first_line,
          one_number ? ".decimal = ',' if it is one number, or " : "", row.start.line);
    }
    for (const std::size_t j : spare) {
      if (row[j].empty()) continue;
      refuse(row, j, "is in a column that began empty",
             names.empty() ? ".missing to read that column" : ".columns");
    }
    return true;
  }

  /// The value of a cell that may not be spelled as in C.
  template <class S>
  S respelled(const CsvRow& row, std::size_t j, std::string& spelling) const {
    const std::string_view cell = row[j];
    const bool stands_in = options.missing && cell == written_nan;
    if (!stands_in && std::ranges::count(options.missing_words, cell) == 0) {
      const std::string_view digits = without_accounting_sign(cell);
      const Grouping grouping = respell(digits, decimal, options.decimal.has_value(), spelling);
      const bool in_accounts = digits.size() < cell.size();
      if (in_accounts) spelling.insert(0, 1, '-');
      const bool clear = grouping == Grouping::doubtful ? grouped : grouping != Grouping::invalid;
      S value{};
      const Parsed parsed = clear ? parse_plain(spelling, value) : Parsed::not_a_number;
      if (parsed != Parsed::not_a_number && in_accounts && !options.accounting) {
        refuse(row, j, "may be a negative number", ".accounting = true to read it so");
      }
      if (parsed == Parsed::number) return value;
      if (parsed == Parsed::unfit) {
        origin.fail("{}: {} does not fit the type asked for, {}. Read it as a type that holds it",
                    where(row.start.line, j), excerpt(cell), dtype_of<S>().name);
      }
      if (grouping_of(cell, decimal) != Grouping::invalid) {
        refuse(row, j, "may have a thousands separator", fmt::format(".decimal = '{}'", decimal));
      }
      if (is_number(cell)) refuse(row, j, "has another decimal mark than the file", ".decimal");
      if (!is_missing(cell)) {
        refuse(row, j, all_ascii(cell) ? "is not a number" : "is not a number (or needs .encoding)",
               fmt::format(".missing_words = {{{}}} and .missing", excerpt(cell)));
      }
    }
    if (!options.missing) refuse(row, j, "is a missing cell", ".missing to a value for it");
    origin.require(represents<S>(*options.missing), "missing is {}, which does not fit {}",
                   *options.missing, dtype_of<S>().name);
    return static_cast<S>(*options.missing);
  }

  static bool is_total(const CsvRow& row) {
    return is_one_of(row[0].substr(0, row[0].find(':')), {"total", "totals", "grand total", "sum"});
  }

  /// Fails at a cell, and suggests both `remedy` and skipping the row. For a column of text, the
  /// remedy is to exclude it. For a row of words or sums, skipping is suggested first.
  [[noreturn]] void refuse(const CsvRow& row, std::size_t j, std::string_view fault,
                           std::string remedy) const {
    std::string list;
    std::size_t words = 0;
    for (const std::size_t k : columns) {
      words += is_word(row[k]) ? 1U : 0U;
      if (!textual[k]) continue;
      const bool named = !names.empty() && !names[k].empty();
      list += ", " + (named ? excerpt(names[k], 200) : std::to_string(k));
    }
    if (textual[j] && columns.size() > 1 && !list.empty() && !is_total(row)) {
      remedy = fmt::format(".exclude = {{{}}} to leave out the text", list.substr(2));
    }
    std::string skip = fmt::format(".skip_lines = {{{}}} to leave out the row", row.start.line);
    if (is_total(row) || (words > 1 && words == columns.size())) std::swap(remedy, skip);
    const bool may_be_header = row.start.line == first_line && names.empty();
    origin.fail("{}: {} {}. Set {}, or {}{}", where(row.start.line, j), excerpt(row[j]), fault,
                remedy, skip, may_be_header ? ", or .header_rows = 1" : "");
  }
};

template <class S>
Table<S> read_table(Input& input, ReadOptions options) {
  static_assert(std::is_arithmetic_v<S> && !std::is_same_v<S, bool>,
                "pleach: text is read as float, double or an integer type; cast the result");
  const Origin& origin = input.origin();
  const char delimiter = options.delimiter.value_or(',');
  const char decimal = options.decimal.value_or('.');
  origin.require(delimiter != '"' && delimiter != '\n' && delimiter != '\r' &&
                     is_ascii(delimiter) && !is_digit(delimiter),
                 "{} cannot be the delimiter", excerpt({&delimiter, 1}));
  origin.require(decimal == '.' || decimal == ',', "decimal must be '.' or ',', not {}",
                 excerpt({&decimal, 1}));
  origin.require(options.header_rows.value_or(0) >= 0 && options.skip_first >= 0,
                 "header_rows and skip_first cannot be negative");
  if (!is_text(input, options.encoding)) require_format(input, text_format);
  std::ranges::sort(options.skip_lines);
  std::string text = to_utf8(input.rest(), options.encoding, origin);
  if (text.ends_with('\x1A')) text.pop_back();  // DOS's mark for the end of a file.
  return CsvReader(text, options, origin).read<S>();
}

}  // namespace detail

template <class S>
Table<S> read_csv(const std::filesystem::path& path, const ReadOptions& options) {
  detail::Input input("read_csv", path, options.limits);
  return detail::read_table<S>(input, options);
}

}  // namespace pleach
