// CSV text as rows of cells: RFC 4180, with any line end, comments, and padding around cells.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/io/csv_cell.hpp>
#include <pleach/io/read_options.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace pleach::detail {

/// A view of a cell's text, without padding or enclosing quotes.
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
  std::vector<CsvCell> cells;
  bool comment = false;  ///< If so, the cells are those after the comment marker.

  /// The number of cells, less the empty ones at the end.
  [[nodiscard]] std::size_t extent() const {
    std::size_t count = cells.size();
    while (count > 0 && cells[count - 1].text.empty()) --count;
    return count;
  }

  /// A cell's text; past the end of the row it is empty.
  [[nodiscard]] std::string_view operator[](std::size_t j) const {
    return j < cells.size() ? cells[j].text : std::string_view{};
  }
};

/// The line ends in a text: \n, \r\n, or \r alone.
inline Index count_line_ends(std::string_view text) {
  Index count = 0;
  for (const char c : {'\n', '\r'}) {
    for (auto at = text.find(c); at != std::string_view::npos; at = text.find(c, at + 1)) {
      count += text.substr(at, 2) == "\r\n" ? 0 : 1;
    }
  }
  return count;
}

/// The bounds of blocks of whole rows, from `start` to the end, for threads to share. A line end
/// between two quotes may lie inside a cell, so no cut is made between the first and the last.
inline std::vector<CsvPlace> cut_between_rows(std::string_view text, CsvPlace start) {
  constexpr std::size_t block_bytes = 1U << 17U;
  const std::size_t first_quote = text.find('"', start.offset);
  std::vector<CsvPlace> cuts{start};
  for (auto [offset, line] = start; offset < text.size();) {
    std::size_t end = text.find('\n', offset + block_bytes);
    if (offset <= first_quote && first_quote < end) {
      end = text.find('\n', std::max(end, text.rfind('"')));
    }
    const std::string_view block = text.substr(offset, std::min(end, text.size() - 1) + 1 - offset);
    cuts.push_back({offset += block.size(), line += count_line_ends(block)});
  }
  return cuts;
}

/// Never fails: a quote that does not enclose a whole cell is an ordinary character. So a file can
/// be tried with each delimiter, and a broken cell is reported later, as a cell.
class CsvScanner {
 public:
  CsvScanner(std::string_view text, char delimiter, const ReadOptions& options, CsvPlace place = {})
      : text_(text),
        delimiter_(delimiter),
        marker_(options.comment.value_or("#")),
        skip_first_(options.skip_first),
        skip_lines_(options.skip_lines),
        at_(place.offset),
        line_(place.line) {
    std::sort(skip_lines_.begin(), skip_lines_.end());
    const char marker = marker_.empty() ? '\n' : marker_.front();
    for (const char c : {delimiter, delimiter == ' ' ? '\t' : '\n', '\n', '\r', marker}) {
      stops_.at(static_cast<unsigned char>(c)) = true;
    }
  }

  /// Reads the next row or comment that is not empty or to be skipped.
  bool next(CsvRow& row) {
    while (at_ < text_.size()) {
      row.start = {at_, line_};
      row.cells.clear();
      const bool wanted =
          line_ > skip_first_ && !std::binary_search(skip_lines_.begin(), skip_lines_.end(), line_);
      if (wanted) read_row(row);
      at_ = line_end();
      if (at_ < text_.size()) at_ += text_.substr(at_, 2) == "\r\n" ? 2U : 1U;
      row.end = {at_, ++line_};
      // A lone "" is how a table of one column spells a missing cell.
      if (row.extent() > 0 || (row.cells.size() == 1 && row.cells[0].quoted)) return true;
    }
    return false;
  }

 private:
  static constexpr bool is_newline(char c) { return c == '\n' || c == '\r'; }

  [[nodiscard]] std::size_t line_end() const {
    std::size_t end = at_;
    while (end < text_.size() && !is_newline(text_[end])) ++end;
    return end;
  }

  [[nodiscard]] bool is_padding(char c) const { return c == ' ' || (c == '\t' && delimiter_ != c); }

  [[nodiscard]] std::size_t past_padding(std::size_t at) const {
    while (at < text_.size() && is_padding(text_[at])) ++at;
    return at;
  }

  [[nodiscard]] bool ends_cell(std::size_t at) const {
    return at == text_.size() || text_[at] == delimiter_ || is_newline(text_[at]) ||
           (delimiter_ == ' ' && text_[at] == '\t');
  }

  [[nodiscard]] bool has_marker(std::size_t at) const {
    return !marker_.empty() && text_.substr(at).starts_with(marker_);
  }

  static constexpr std::string_view trim(std::string_view text) {
    const bool bare =
        text.empty() || (is_digit(text.back()) && text.front() > ' ' && is_ascii(text.front()));
    return bare ? text : without_padding(text);
  }

  static constexpr std::string_view without_padding(std::string_view text) {
    while (!take_prefix(text, {" ", "\t", no_break_space}).empty()) {
    }
    while (text.ends_with(' ') || text.ends_with('\t') || text.ends_with(no_break_space)) {
      text.remove_suffix(is_ascii(text.back()) ? 1 : no_break_space.size());
    }
    return text;
  }

  void read_row(CsvRow& row) {
    const std::size_t first = at_ = past_padding(at_);
    row.comment = has_marker(first) && !is_spreadsheet_error(unquoted_cell());
    const std::string_view whole = text_;
    at_ = first;
    if (row.comment) {
      text_ = text_.substr(0, line_end());  // No quote in a comment reaches the next line.
      at_ = std::min(at_ + marker_.size(), text_.size());
    }
    split(row.cells);
    text_ = whole;
  }

  void split(std::vector<CsvCell>& cells) {
    for (;; ++at_) {
      at_ = past_padding(at_);
      if (delimiter_ == ' ' && ends_cell(at_)) return;
      CsvCell cell;
      if (!quoted_cell(cell)) cell.text = unquoted_cell();
      cells.push_back(cell);
      if (at_ == text_.size() || is_newline(text_[at_]) || !ends_cell(at_)) return;
      if (delimiter_ == ' ' && has_marker(past_padding(at_)) &&
          is_remark(past_padding(at_), cell.text)) {
        return;
      }
    }
  }

  /// Whether the marker at `at` starts a remark at the end of a row, as in `1, 2  # checked`.
  [[nodiscard]] bool is_remark(std::size_t at, std::string_view before) const {
    const std::size_t after = at + marker_.size();
    return is_padding(text_[at - 1]) && (ends_cell(after) || is_padding(text_[after])) &&
           before.size() <= 64 && is_number(before);
  }

  std::string_view unquoted_cell() {
    const std::size_t first = at_;
    for (std::size_t at = first;; ++at) {
      while (at < text_.size() && !stops_[static_cast<unsigned char>(text_[at])]) ++at;
      const std::string_view text = text_.substr(first, at - first);
      if (ends_cell(at) || (at > first && has_marker(at) && is_remark(at, trim(text)))) {
        at_ = at;
        return trim(text);
      }
    }
  }

  bool quoted_cell(CsvCell& cell) {
    if (at_ == text_.size() || text_[at_] != '"') return false;
    std::size_t close = text_.find('"', at_ + 1);
    while (close != std::string_view::npos && text_.substr(close, 2) == "\"\"") {
      close = text_.find('"', close + 2);
    }
    if (close == std::string_view::npos) return false;
    const std::size_t end = delimiter_ == ' ' ? close + 1 : past_padding(close + 1);
    if (!ends_cell(end)) return false;
    line_ += count_line_ends(text_.substr(at_, close - at_));
    cell = {trim(text_.substr(at_ + 1, close - at_ - 1)), true};
    at_ = end;
    return true;
  }

  std::string_view text_;
  char delimiter_;
  std::string marker_;
  Index skip_first_;
  std::vector<Index> skip_lines_;
  std::array<bool, 256> stops_{};  // The characters at which an unquoted cell may end.
  std::size_t at_;
  Index line_;
};

/// The names in a header row, with doubled quotes and the apostrophe that guards text undone.
inline std::vector<std::string> names_in(const CsvRow& row) {
  std::vector<std::string> names;
  for (const auto& [text, quoted] : row.cells) {
    std::string& name = names.emplace_back();
    for (std::size_t i = 0; i < text.size(); i += quoted && text[i] == '"' ? 2U : 1U)
      name += text[i];
    if (name.starts_with('\'') && needs_text_guard(name)) name.erase(0, 1);
  }
  return names;
}

}  // namespace pleach::detail
