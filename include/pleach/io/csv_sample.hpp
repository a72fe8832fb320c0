// The first rows of a CSV file, from which its delimiter and its header are judged.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/io/csv_cell.hpp>
#include <pleach/io/csv_scanner.hpp>
#include <pleach/io/read_options.hpp>

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace pleach::detail {

/// A row, and a count of what its cells hold.
struct SampledRow : CsvRow {
  std::size_t numbers = 0;
  std::size_t words = 0;  ///< Cells that are neither numbers nor missing.
};

struct CsvSample {
  char delimiter = ',';
  CsvPlace start;
  std::vector<SampledRow> rows;
  std::vector<CsvRow> comments;  ///< The last one before each row.
};

/// Reads until it has seen 64 rows with numbers, or fewer if they are long.
inline CsvSample sample_rows(std::string_view text, char delimiter, const ReadOptions& options,
                             CsvPlace start) {
  CsvSample sample{.delimiter = delimiter, .start = start, .rows = {}, .comments = {}};
  CsvScanner scanner(text, delimiter, options, start);
  std::optional<CsvRow> comment;
  std::size_t with_numbers = 0;
  std::size_t bytes = 0;
  for (CsvRow row; with_numbers < 64 && sample.rows.size() < 1024 && scanner.next(row);) {
    if (row.comment) {
      comment = row;
      continue;
    }
    if (comment) sample.comments.push_back(*std::exchange(comment, std::nullopt));
    SampledRow& sampled = sample.rows.emplace_back(SampledRow{row});
    // 1 234 counts as one number only where the space is unlikely to be the delimiter.
    const bool spaces = options.delimiter || (row.cells.size() > 1 && delimiter != ',');
    for (const CsvCell& cell : row.cells) {
      if (is_number(cell.text, spaces)) {
        ++sampled.numbers;
      } else if (!is_missing(cell.text)) {
        ++sampled.words;
      }
    }
    with_numbers += sampled.numbers > 0 ? 1 : 0;
    bytes += row.end.offset - row.start.offset;
    if (bytes > 100'000 && with_numbers >= 4) break;
  }
  return sample;
}

/// The sample under the delimiter that makes the most rows numeric, a row of numbers alone counting
/// double. Ties go to the delimiter that is least likely to be part of a cell.
inline CsvSample best_sample(std::string_view text, const ReadOptions& options) {
  // Excel's way to name the delimiter is a first line such as sep=;
  const bool declared = text.starts_with("sep=") && text.find_first_of("\r\n") == 5;
  const CsvPlace start{declared ? 5U : 0U};
  if (options.delimiter) return sample_rows(text, *options.delimiter, options, start);
  if (declared) return sample_rows(text, text[4], options, start);

  // A file of one column has no delimiter, so this one stands in.
  const char lone = options.decimal == ',' ? ';' : ',';
  CsvSample best = sample_rows(text, lone, options, start);
  if (best.rows.empty()) return best;
  const std::string_view seen = text.substr(0, best.rows.back().end.offset);
  std::size_t best_score = 0;
  for (const char delimiter : {'\t', ';', ',', '|', ' '}) {
    if (delimiter != lone && seen.find(delimiter) == std::string_view::npos) continue;
    CsvSample sample = sample_rows(text, delimiter, options, start);
    std::size_t score = 0;
    for (const SampledRow& row : sample.rows) {
      if (row.numbers > 0 && (row.cells.size() > 1 || delimiter == lone)) {
        score += row.words == 0 ? 2 : 1;
      }
    }
    if (score > best_score) {
      best_score = score;
      best = std::move(sample);
    }
  }
  return best;
}

/// The last row of the commonest width among those with numbers, if there is one.
inline const SampledRow* typical_row(const CsvSample& sample) {
  std::map<std::size_t, std::size_t> counts;
  const SampledRow* typical = nullptr;
  for (const SampledRow& row : sample.rows) {
    if (row.numbers == 0) continue;
    const std::size_t count = ++counts[row.extent()];
    if (typical == nullptr || count >= counts[typical->extent()]) typical = &row;
  }
  return typical;
}

}  // namespace pleach::detail
