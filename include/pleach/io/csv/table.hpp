// A table with named columns, and the options that say what to read into it.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/io/bytes/text.hpp>

#include <concepts>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <utility>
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
/// `columns`, `exclude` and `limits` bear on binary files.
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
  /// What starts a comment; with "" there are none. By default "#" does, unless the line fits the
  /// table as a row.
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
  /// Columns to leave out, such as one of labels.
  std::vector<Column> exclude{};
  /// The encoding of a file with no byte-order mark, as iconv names it: "windows-1252", "UTF-16LE".
  /// With none, the bytes are taken as they are.
  std::string encoding{};
};

namespace detail {

/// Finds columns in a table of this width, whose names may be unknown, each in constant time.
class ColumnIndex {
 public:
  ColumnIndex() = default;

  ColumnIndex(std::size_t width, std::vector<std::string> names)
      : width_(static_cast<Index>(width)), names_(std::move(names)) {
    for (std::size_t j = 0; j < names_.size(); ++j) positions_[key(names_[j])].push_back(j);
  }

  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }

  /// What a name is compared by if none matches exactly.
  static std::string key(std::string_view name) {
    name = without_leading(name, " ");
    return ascii_lowercase(name.substr(0, name.find_last_not_of(' ') + 1));
  }

  [[nodiscard]] std::size_t find(const Column& column, const Origin& origin) const {
    if (column.name()) return find_name(*column.name(), origin);
    const Index position = column.position();
    origin.require(position >= -width_ && position < width_,
                   "there is no column at position {}: it has {} columns", position, width_);
    return to_size(position < 0 ? position + width_ : position);
  }

  /// The positions of `options.columns`, or else all from `first` on, less `options.exclude`.
  [[nodiscard]] std::vector<std::size_t> choose(const ReadOptions& options, std::size_t first,
                                                const Origin& origin) const {
    std::vector<std::size_t> chosen;
    for (const Column& column : options.columns) chosen.push_back(find(column, origin));
    for (auto j = first; options.columns.empty() && j < to_size(width_); ++j) chosen.push_back(j);
    if (options.exclude.empty()) return chosen;
    std::vector<bool> excluded(to_size(width_));
    for (const Column& column : options.exclude) excluded[find(column, origin)] = true;
    std::erase_if(chosen, [&](std::size_t j) { return excluded[j]; });
    origin.require(!chosen.empty(), ".exclude leaves no column to read");
    return chosen;
  }

 private:
  [[nodiscard]] std::size_t find_name(const std::string& name, const Origin& origin) const {
    origin.require(!names_.empty(), "it has no column names, so choose {} by position",
                   excerpt(name));
    if (const auto alike = positions_.find(key(name)); alike != positions_.end()) {
      std::vector<std::size_t> found = alike->second;
      if (found.size() > 1) std::erase_if(found, [&](std::size_t j) { return names_[j] != name; });
      origin.require(found.size() == 1, "{} columns are named {}; choose one by position",
                     found.empty() ? alike->second.size() : found.size(), excerpt(name));
      return found.front();
    }
    origin.fail("no column is named {}{}; it has {}", excerpt(name),
                all_ascii(name) ? "" : " (set .encoding if the file is not UTF-8)",
                excerpt_list(names_));
  }

  Index width_ = 0;
  std::vector<std::string> names_;
  std::unordered_map<std::string, std::vector<std::size_t>> positions_;  // By key.
};

}  // namespace detail

/// The numbers of a CSV file, and the names of their columns.
template <class S = double>
class Table {
 public:
  /// No rows and no columns.
  Table() = default;

  /// There is a name for each column, or none at all.
  Table(Matrix<S> values, std::vector<std::string> names)
      : values_(std::move(values)), index_(detail::to_size(values_.cols()), std::move(names)) {
    detail::require(index_.names().empty() || std::ssize(index_.names()) == values_.cols(),
                    "Table: {} names for {} columns", index_.names().size(), values_.cols());
  }

  /// A row for each row of data.
  [[nodiscard]] const Matrix<S>& values() const& { return values_; }
  [[nodiscard]] Matrix<S> values() && { return std::move(values_); }

  /// The names, or none if the file has no header that fits its rows.
  [[nodiscard]] const std::vector<std::string>& names() const& { return index_.names(); }
  [[nodiscard]] std::vector<std::string> names() && { return index_.names(); }

  /// A copy of one column, by name or by position in this table.
  [[nodiscard]] Vector<S> column(const Column& which) const {
    const detail::Origin origin("Table", "column");
    return values_.col(static_cast<Index>(index_.find(which, origin)));
  }

 private:
  Matrix<S> values_;
  detail::ColumnIndex index_;
};

}  // namespace pleach
