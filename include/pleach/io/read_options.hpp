// What to read from a table, and how to take a CSV file that could be read in two ways.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/io/limits.hpp>
#include <pleach/io/origin.hpp>
#include <pleach/io/text.hpp>

#include <concepts>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace pleach {

/// A column, by its name in the header or by its position. Positions count from 0, and negative
/// ones from the end. Names match exactly or, failing that, in any ASCII letter case.
class Column {
 public:
  /// By position.
  template <std::integral I>
  Column(I position) : position_(static_cast<Index>(position)) {}

  /// By name.
  template <class Text>
    requires std::is_convertible_v<const Text&, std::string_view>
  Column(const Text& name) : name_(std::string_view(name)) {}

  /// The name, if it was chosen by name.
  [[nodiscard]] const std::optional<std::string>& name() const { return name_; }

  /// The position, if it was not.
  [[nodiscard]] Index position() const { return position_; }

 private:
  std::optional<std::string> name_;
  Index position_ = 0;
};

/// Options of `read_matrix` and `read_csv`. What is left unset is found from the file. Only
/// `columns` and `limits` bear on binary files.
struct ReadOptions {
  /// The columns to read, in this order; by default all. The others may hold any text.
  std::vector<Column> columns{};
  /// What separates cells. A space stands for any run of spaces and tabs.
  std::optional<char> delimiter{};
  /// The decimal mark, '.' or ','. The other one, or a space, may then separate thousands.
  std::optional<char> decimal{};
  /// How many rows at the top are a header: 0, 1, or more if units follow the names.
  std::optional<Index> header_rows{};
  /// How many lines at the top to pass over, unread.
  Index skip_first = 0;
  /// Further lines to pass over, by the numbers that messages and editors give them, from 1.
  std::vector<Index> skip_lines{};
  /// What starts a comment; by default "#". With "" there are none.
  std::optional<std::string> comment{};
  /// The value of a cell that is empty or holds NA, NaN, #N/A or the like. Unset, it is an error.
  std::optional<double> missing{};
  /// Further spellings of a missing cell, such as "-999".
  std::vector<std::string> missing_words{};
  /// Whether to read a last row that is labelled Total or Sum. If not, such a row is an error.
  bool keep_total = false;
  /// Whether (1.5) and 1.5- are negative numbers, as in accounts. If not, they are errors.
  bool accounting = false;
  /// Bounds on the file's size.
  Limits limits{};
};

namespace detail {

/// The positions of the columns that bear this name.
inline std::vector<std::size_t> columns_named(const std::vector<std::string>& names,
                                              std::string_view name) {
  std::vector<std::size_t> exact;
  std::vector<std::size_t> loose;
  const std::string lower = ascii_lowercase(name);
  for (std::size_t j = 0; j < names.size(); ++j) {
    if (ascii_lowercase(names[j]) == lower) (names[j] == name ? exact : loose).push_back(j);
  }
  return exact.empty() ? loose : exact;
}

/// The position of a column in a table of this width, whose names may be unknown.
inline std::size_t find_column(const Origin& origin, const Column& column, Index width,
                               const std::vector<std::string>& names) {
  if (const auto& name = column.name()) {
    origin.require(!names.empty(), "it has no column names, so choose {} by position",
                   excerpt(*name));
    const std::vector<std::size_t> found = columns_named(names, *name);
    if (found.size() == 1) return found.front();
    origin.require(found.empty(), "{} columns are named {}; choose one by position", found.size(),
                   excerpt(*name));
    std::string known;
    std::size_t j = 0;
    for (; j < names.size() && known.size() < 400; ++j) {
      known += (j > 0 ? ", " : "") + excerpt(names[j]);
    }
    if (j < names.size()) known += fmt::format(" and {} more", names.size() - j);
    origin.fail("no column is named {}; it has {}", excerpt(*name), known);
  }
  const Index position = column.position();
  origin.require(position >= -width && position < width,
                 "there is no column at position {}: it has {} columns", position, width);
  return to_size(position < 0 ? position + width : position);
}

}  // namespace detail
}  // namespace pleach
