// CSV text as rows of cells (RFC 4180), and what the first rows show of the delimiter and header.
#pragma once

#include <pleach/io/csv/cell.hpp>
#include <pleach/io/csv/table.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace pleach::detail {

/// A view of a cell's text, without enclosing quotes.
struct CsvCell {
  std::string_view text;
  bool quoted = false;
};

/// Where a line starts.
struct CsvPlace {
  std::size_t offset = 0;
  Index line = 1;
};

struct CsvRow {
  CsvPlace start;
  CsvPlace end;
  std::string_view text;
  std::vector<CsvCell> cells;
  bool marked = false;  ///< Whether it starts with the comment marker.

  /// A cell's text without padding; past the end of the row it is empty.
  [[nodiscard]] std::string_view operator[](std::size_t j) const {
    const std::string_view cell = j < cells.size() ? cells[j].text : "";
    return cell.empty() || (is_digit(cell.back()) && cell[0] > ' ' && is_ascii(cell[0]))
               ? cell
               : trim(cell);
  }

  /// The number of cells, less the empty ones at the end.
  [[nodiscard]] std::size_t extent() const {
    std::size_t count = cells.size();
    while (count > 0 && (*this)[count - 1].empty()) --count;
    return count;
  }

  [[nodiscard]] bool all_quoted() const { return std::ranges::all_of(cells, &CsvCell::quoted); }
};

/// The length of the line end at the start of a text. Python on Windows often writes \r\r\n.
constexpr std::size_t line_end_size(std::string_view text) {
  return text.starts_with('\n') ? 1 : take_prefix(text, {"\r\n", "\r\r\n", "\r"}).size();
}

inline Index count_line_ends(std::string_view text) {
  Index count = 0;
  for (const char c : {'\n', '\r'}) {
    for (auto at = text.find(c); at != text.npos; at = text.find(c, at + 1)) {
      count += line_end_size(text.substr(at)) == 1 ? 1 : 0;
    }
  }
  return count;
}

/// Splits text into rows of cells. It never fails: a quote that does not enclose a whole cell is an
/// ordinary character. So a file can be tried with each delimiter, and a broken cell is reported
/// later, when it is read as a number.
class CsvScanner {
 public:
  /// A run of spaces is one delimiter, unless a row needs each space to reach `width` cells, or
  /// `width` is SIZE_MAX. `options.skip_lines` must be sorted.
  CsvScanner(std::string_view text, char delimiter, std::size_t width, const ReadOptions& options,
             CsvPlace place)
      : text_(text), spaces_(delimiter == ' '), width_(width), options_(&options), place_(place) {
    for (const char c : {delimiter, spaces_ ? '\t' : '\n', '\n', '\r'}) {
      stops_.at(static_cast<unsigned char>(c)) = true;
    }
  }

  /// Reads the next row, comment or empty line that the options do not skip.
  bool next(CsvRow& row) {
    for (auto& [at, line] = place_; at < text_.size();) {
      row.start = place_;
      const bool wanted =
          line > options_->skip_first && !std::ranges::binary_search(options_->skip_lines, line);
      if (wanted) read_row(row);
      while (at < text_.size() && text_[at] != '\n' && text_[at] != '\r') ++at;
      row.end = {at += line_end_size(text_.substr(at)), ++line};
      if (wanted) return true;
    }
    return false;
  }

 private:
  [[nodiscard]] bool is_stop(char c) const { return stops_[static_cast<unsigned char>(c)]; }

  void read_row(CsvRow& row) {
    std::string_view text = text_;
    split(row, text, spaces_);
    const std::size_t mark = marker_.empty() ? text.npos : row.text.find(marker_);
    const std::string_view before = mark == text.npos ? "" : trim(row.text.substr(0, mark));
    // pandas starts a header with an empty cell above the row names, so in a first line " #a b" the
    // # begins a name, not a comment.
    const bool name = spaces_ && row.start.offset == 0 && mark == 1 && row[0] != marker_;
    row.marked = mark != text.npos && before.empty() && (mark == 0 || !row[0].empty()) &&
                 (!name || options_->comment);
    if (row.marked) {  // No quote in a comment reaches the next line.
      split(row, text = text.substr(0, text.find_first_of("\r\n", row.start.offset)), spaces_);
    } else if (!before.empty() && is_remark(row.text.substr(0, mark), row.text.substr(mark))) {
      split(row, text = text.substr(0, row.start.offset + mark), spaces_);
    }
    if (spaces_ && row.cells.size() < width_ && !(row.marked && mark > 0)) {
      split(row, text, false);
      if (row.cells.size() != width_ && width_ != SIZE_MAX) split(row, text, true);
    }
  }

  /// Whether a marker follows a number and has space on both sides, as in `1, 2  # checked`.
  [[nodiscard]] bool is_remark(std::string_view before, std::string_view rest) const {
    const bool padded =
        before.ends_with(' ') || (before.ends_with('\t') && spaces_ == is_stop('\t'));
    before = trim(before);
    std::size_t cell = before.size();
    while (cell > 0 && !is_stop(before[cell - 1])) --cell;
    return padded && (rest == marker_ || rest[marker_.size()] == ' ') &&
           std::ranges::count(before, '"') % 2 == 0 && is_number(trim(before.substr(cell)));
  }

  void split(CsvRow& row, std::string_view text, bool runs) {
    const auto ends_cell = [&](std::size_t at) { return at == text.size() || is_stop(text[at]); };
    const auto past_padding = [&](std::size_t at, bool runs_too) {
      const auto pads = [&](char c) {
        return (c == ' ' || c == '\t') && (runs_too || !is_stop(c));
      };
      while (at < text.size() && pads(text[at])) ++at;
      return at;
    };
    row.cells.clear();
    auto [at, line] = row.start;
    for (;; ++at) {
      const std::size_t first = at = past_padding(at, runs);
      if (runs && ends_cell(at)) break;
      std::size_t close = at < text.size() && text[at] == '"' ? text.find('"', at + 1) : text.npos;
      while (close != text.npos && text.substr(close, 2) == "\"\"")
        close = text.find('"', close + 2);
      if (close != text.npos && ends_cell(past_padding(close + 1, false))) {
        row.cells.push_back({text.substr(first + 1, close - first - 1), true});
        line += count_line_ends(row.cells.back().text);
        at = past_padding(close + 1, false);
      } else {
        while (!ends_cell(at)) ++at;
        row.cells.push_back({{text.data() + first, at - first}});
      }
      if (at == text.size() || text[at] == '\n' || text[at] == '\r') break;
    }
    row.text = text.substr(row.start.offset, at - row.start.offset);
    place_ = {at, line};
  }

  std::string_view text_;
  bool spaces_;
  std::size_t width_;
  const ReadOptions* options_;
  CsvPlace place_;
  std::string marker_ = options_->comment.value_or("#");
  std::array<bool, 256> stops_{};  // The characters that end an unquoted cell.
};

/// A row, and a count of what its cells hold.
struct SampledRow : CsvRow {
  std::size_t numbers = 0;
  std::size_t words = 0;   ///< Cells that are neither numbers nor missing.
  std::size_t commas = 0;  ///< Numbers with a comma, which may be what they are quoted for.
};

using CsvRows = std::span<const SampledRow>;

struct CsvSample {
  char delimiter = ',';
  CsvPlace start;
  std::vector<SampledRow> rows{};  ///< Without comments and empty rows.
  SampledRow comment{};            ///< The last one above the rows.

  /// How well the delimiter fits. A row of only numbers counts twice as much as one with words too.
  /// A row without the delimiter counts only if `lone`, that is, if this delimiter stands in for a
  /// file of one column. A header whose cells are all quoted outweighs the rest.
  [[nodiscard]] std::size_t score(bool lone) const {
    std::size_t sum = 0;
    for (const SampledRow& row : rows) {
      if (row.numbers > 0 && !row.marked && (lone || row.text.find(delimiter) != row.text.npos)) {
        sum += row.words == 0 ? 4 : 2;
      }
    }
    if (rows.empty() || rows[0].cells.size() == 1) return sum;
    return rows[0].all_quoted() ? sum + 1000 : std::max<std::size_t>(sum, 1);
  }
};

/// Whether the # that starts a row stands apart from what follows, as in `# note`.
inline bool has_loose_marker(const CsvRow& row) {
  return row[0] == "#" || row[0].starts_with("# ") || row[0].starts_with("## ");
}

inline constexpr std::size_t sampled_rows = 64;

/// The rows from `start` on, until `sampled_rows` of them have numbers, or fewer if they are long.
inline CsvSample sample_rows(std::string_view text, char delimiter, std::size_t width,
                             const ReadOptions& options, CsvPlace start) {
  CsvSample sample{delimiter, start};
  CsvScanner scanner(text, delimiter, width, options, start);
  std::size_t numeric = 0;
  for (SampledRow row; numeric < sampled_rows && sample.rows.size() < 1024 && scanner.next(row);
       row = {}) {
    // 1 234 counts as one number only where the space is unlikely to be the delimiter.
    const bool spaces = options.delimiter || (row.cells.size() > 1 && delimiter != ',');
    for (std::size_t j = 0; j < row.cells.size(); ++j) {
      const bool number = is_number(row[j]) && (spaces || row[j].find(' ') == text.npos);
      row.numbers += number ? 1U : 0U;
      row.commas += number && row[j].find(',') != text.npos ? 1U : 0U;
      row.words += number || is_missing(row[j]) ? 0U : 1U;
    }
    if (row.marked && (options.comment || row.numbers == 0 || has_loose_marker(row))) {
      if (sample.rows.empty()) sample.comment = row;
    } else if (row.extent() > 0) {
      sample.rows.push_back(row);
      numeric += row.numbers > 0 && !row.marked ? 1 : 0;
    }
    if (numeric >= 4 && row.end.offset > sample.rows[0].start.offset + 100'000) break;
  }
  // A row that starts with # may be a comment, so it is evidence only where there is no other.
  if (numeric > 0) std::erase_if(sample.rows, [](const CsvRow& row) { return row.marked; });
  return sample;
}

/// The sample under the delimiter with the best score. Ties go to the delimiter that is least
/// likely to be part of a cell.
inline CsvSample best_sample(std::string_view text, const ReadOptions& options) {
  // Excel's way to name the delimiter is a first line such as sep=;
  const bool declared = text.starts_with("sep=") && text.find_first_of("\r\n") == 5;
  const CsvPlace start{declared ? 5 + line_end_size(text.substr(5)) : 0U, declared ? 2 : 1};
  const auto with = [&](char delimiter, std::size_t width = 0) {
    return sample_rows(text, delimiter, width, options, start);
  };
  // A file of one column has no delimiter, so this one stands in.
  const char lone = options.decimal == ',' ? ';' : ',';
  CsvSample best = with(options.delimiter.value_or(declared ? text[4] : lone));
  const auto seen = best.rows.empty() ? text : text.substr(0, best.rows.back().end.offset);
  std::size_t best_score = 0;
  for (const char delimiter : std::string_view(options.delimiter || declared ? "" : "\t;,| ")) {
    if (delimiter != lone && seen.find(delimiter) == seen.npos) continue;
    CsvSample sample = with(delimiter);
    const std::size_t score = sample.score(delimiter == lone);
    if (score > best_score) best = sample;
    best_score = std::max(best_score, score);
  }
  if (best.delimiter != ' ') return best;
  // pandas writes one space between cells, so two spaces enclose an empty cell. That reading is
  // chosen if it gives all rows one width, and either runs of spaces do not, or only the header
  // starts with a space, above the row names.
  CsvSample single = with(' ', SIZE_MAX);
  const auto& rows = single.rows;
  const bool indexed = rows.size() > 1 && rows[0][0].empty() && !rows[1][0].empty() &&
                       rows[0].words + 1 == rows[0].cells.size();
  const auto is_even = [](CsvRows all) {
    return std::ranges::all_of(all, [&](auto& r) { return r.cells.size() == all[0].cells.size(); });
  };
  return is_even(rows) && (indexed || !is_even(best.rows)) ? single : best;
}

/// The number with which a cell starts, or 0. A decimal comma ends it.
inline double rough_value(std::string_view cell) {
  double value = 0;
  read_number(cell, value);
  return value;
}

/// Whether a cell of column j, below the first row, is of this kind.
inline bool any_below(CsvRows rows, std::size_t j, bool (*kind)(std::string_view)) {
  return std::ranges::any_of(rows.subspan(1), [&](const CsvRow& row) { return kind(row[j]); });
}

/// Whether a row has numbers, and they go 0, 1, 2, ... or are years in order.
inline bool is_numbering(const CsvRow& row) {
  double last = -1;
  for (std::size_t j = 0; j < row.cells.size(); ++j) {
    if (!is_number(row[j])) continue;
    const double value = rough_value(row[j]);
    const bool next = last < 0 ? value == 0 || (value >= 1800 && value <= 2200) : value == last + 1;
    if (!next || !is_integer(row[j])) return false;
    last = value;
  }
  return last >= 0;
}

/// Whether the first row's numbers are rising integers from 100 up, such as wavelengths, and each
/// lies further from the cells below it than ten times their range.
inline bool stands_apart(CsvRows rows) {
  double last = 99;
  for (std::size_t j = 0; j < rows[0].cells.size(); ++j) {
    if (!is_number(rows[0][j])) continue;
    const auto value = [&](const CsvRow& row) { return rough_value(row[j]); };
    if (!is_integer(rows[0][j]) || std::exchange(last, value(rows[0])) >= value(rows[0]))
      return false;
    const auto [low, high] = std::ranges::minmax_element(rows.subspan(1), {}, value);
    const double distance = std::max(value(*low) - last, last - value(*high));
    if (distance <= 10 * (value(*high) - value(*low))) return false;
  }
  return rows[0].numbers > 1;
}

/// Whether a first row of integers may name the columns: it stands apart, or is a numbering such as
/// 0,1,2 that the next row does not continue. But data often starts with 0 or 0,1. So those count
/// as data if a column below mixes integers and fractions, which pandas never writes, or if all
/// cells are integers and a later row starts with 0, 1 or 2.
inline bool may_name_columns(CsvRows rows) {
  if (rows.size() > 2 && stands_apart(rows)) return true;
  const SampledRow& first = rows[0];
  if (rows.size() < 2 || !is_numbering(first)) return false;
  if (first.numbers > 2) return rows[1][0] != std::to_string(first.numbers);
  const auto is_small = [](std::string_view cell) { return is_one_of(cell, {"0", "1", "2"}); };
  const auto is_real = [](std::string_view cell) { return !is_integer(cell) && !is_missing(cell); };
  bool unlike = first[0] == "0" && !any_below(rows, 0, is_small);
  for (std::size_t j = 0; j < first.cells.size(); ++j) {
    if (!is_integer(first[j]) || !any_below(rows, j, is_real)) continue;
    if (any_below(rows, j, is_integer)) return false;
    unlike = true;
  }
  return unlike;
}

}  // namespace pleach::detail
