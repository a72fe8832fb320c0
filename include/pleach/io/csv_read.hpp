// Reading numeric CSV as people save it.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/parallel.hpp>
#include <pleach/core/types.hpp>
#include <pleach/io/csv_cell.hpp>
#include <pleach/io/csv_layout.hpp>
#include <pleach/io/csv_scanner.hpp>
#include <pleach/io/element.hpp>
#include <pleach/io/input.hpp>
#include <pleach/io/origin.hpp>
#include <pleach/io/read_options.hpp>
#include <pleach/io/sniff.hpp>
#include <pleach/io/table.hpp>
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
    const std::vector<CsvPlace> cuts = cut_between_rows(text_, layout_.body);
    std::vector<Block<S>> blocks(cuts.size() - 1);
    parallel_for(std::ssize(blocks), true, [&](Index k) {
      blocks[to_size(k)] = read_block<S>(cuts[to_size(k)], cuts[to_size(k + 1)]);
    });

    const Index width = std::ssize(layout_.columns);
    std::vector<Index> starts{0};
    const CsvRow* last = nullptr;
    for (const Block<S>& block : blocks) {
      starts.push_back(starts.back() + (std::ssize(block.values) / width));
      if (!block.values.empty()) last = &block.last;
    }
    if (!options_->keep_total && starts.back() > 1) require_no_total(*last);

    Matrix<S> result(starts.back(), width);
    parallel_for(std::ssize(blocks), true, [&](Index k) {
      const S* values = blocks[to_size(k)].values.data();
      for (Index i = starts[to_size(k)]; i < starts[to_size(k + 1)]; ++i) {
        for (Index j = 0; j < width; ++j) result(i, j) = *values++;
      }
    });
    return {std::move(result), names()};
  }

 private:
  template <class S>
  struct Block {
    std::vector<S> values;  ///< Row by row.
    CsvRow last;
  };

  template <class S>
  [[nodiscard]] Block<S> read_block(CsvPlace from, CsvPlace to) const {
    Block<S> block;
    // Each cell takes a character, so a file of empty lines cannot ask for much.
    block.values.reserve(std::min(layout_.columns.size() * to_size(to.line - from.line + 1),
                                  ((to.offset - from.offset) / 2) + 1));
    CsvScanner scanner({text_.data(), to.offset}, layout_.delimiter, *options_, from);
    std::string scratch;
    for (CsvRow row; scanner.next(row);) {
      if (row.comment) {
        require_comment(row);
        continue;
      }
      require_shape(row);
      for (const std::size_t j : layout_.columns) {
        S value{};
        const bool done = plain_ && parse_plain(row.cells[j].text, value) == Parsed::number;
        block.values.push_back(done ? value : respelled<S>(row, j, scratch));
      }
      std::swap(row, block.last);
    }
    return block;
  }

  [[nodiscard]] std::vector<std::string> names() const {
    std::vector<std::string> chosen;
    if (layout_.names.empty()) return chosen;
    for (const std::size_t j : layout_.columns) chosen.push_back(layout_.names[j]);
    return chosen;
  }

  /// The value of a cell that may not be spelled as in C.
  template <class S>
  S respelled(const CsvRow& row, std::size_t j, std::string& spelling) const {
    const std::string_view text = row.cells[j].text;
    S value{};
    if (!is_declared_missing(text)) {
      const std::string_view digits = without_accounting_sign(text);
      const Grouping grouping =
          respell(digits, layout_.decimal, options_->decimal.has_value(), spelling);
      const bool in_accounts = digits.size() < text.size();
      if (in_accounts) spelling.insert(0, 1, '-');
      const bool clear =
          grouping == Grouping::doubtful ? layout_.grouped : grouping != Grouping::invalid;
      const Parsed parsed = clear ? parse_plain(spelling, value) : Parsed::not_a_number;
      if (parsed != Parsed::not_a_number && in_accounts && !options_->accounting) {
        refuse(row, j, "may be a negative number", "Set .accounting = true to read it so");
      }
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
    const bool by_spaces = grouping_of(row[j], layout_.decimal, true) != Grouping::invalid;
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
  bool plain_;  // Whether a cell spelled as in C can be taken as it stands.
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
[[nodiscard]] Table<S> read_csv(const std::filesystem::path& path,
                                const ReadOptions& options = {}) {
  detail::Input input("read_csv", path, options.limits);
  return detail::read_table<S>(input, options);
}

}  // namespace pleach
