// What every reader and writer is given: limits on size, and the names that its errors begin with.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/types.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace pleach {

/// Bounds on untrusted input. A file that passes one is refused before its contents are stored.
struct Limits {
  /// The size of a file on disk.
  std::uint64_t max_file_bytes = std::uint64_t{16} << 30U;
  /// What a gzip stream or a .npz array may inflate to, or a pipe or a server deliver.
  std::uint64_t max_stream_bytes = default_memory_budget;
  /// The header of a .npy or safetensors file. The default is that of Python's safetensors.
  std::uint64_t max_header_bytes = 100'000'000;
  /// The nesting of JSON. A safetensors header needs 3.
  int max_depth = 16;
};

namespace detail {

/// A path as UTF-8, for messages.
inline std::string path_text(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

/// Text from a file, made fit for a message: in quotes, short, and without control characters.
inline std::string excerpt(std::string_view text, std::size_t longest = 40) {
  std::size_t size = std::min(text.size(), longest);
  const auto inside_character = [&] {
    return (static_cast<unsigned char>(text[size]) & 0xC0U) == 0x80U;
  };
  while (size > 0 && size < text.size() && inside_character()) --size;
  std::string shown(text.substr(0, size));
  std::replace_if(shown.begin(), shown.end(), [](unsigned char c) { return c < ' '; }, '?');
  return fmt::format("\"{}{}\"", shown, size < text.size() ? "..." : "");
}

/// As many names as suit a message: `"x", "y" and 3 more`, or `none`.
inline std::string excerpt_list(const std::vector<std::string>& names) {
  std::string list;
  for (std::size_t k = 0; k < names.size(); ++k) {
    if (list.size() >= 400) return fmt::format("{} and {} more", list, names.size() - k);
    list += (k > 0 ? ", " : "") + excerpt(names[k]);
  }
  return names.empty() ? "none" : list;
}

/// What the last failed system call reported.
inline std::string system_reason() { return std::generic_category().message(errno); }

/// The start of every message about one file: "read_matrix: points.csv".
class Origin {
 public:
  Origin(std::string_view operation, const std::filesystem::path& path)
      : prefix_(fmt::format("{}: {}", operation, path_text(path))) {}

  /// What a message from here says after the operation and the file.
  [[nodiscard]] std::string reason(const Error& error) const {
    const std::string_view message = error.what();
    return std::string(message.substr(message.find(prefix_) + prefix_.size() + 2));
  }

  /// The origin of messages about one part of the file.
  [[nodiscard]] Origin within(std::string_view part) const {
    Origin inner = *this;
    inner.prefix_.append(": ").append(part);
    return inner;
  }

  template <class... Args>
  [[noreturn]] void fail(MessageFor<Args...> message, const Args&... args) const {
    detail::fail("{}: {}", prefix_, fmt::vformat(message.text, fmt::make_format_args(args...)));
  }

  template <class... Args>
  void require(bool condition, MessageFor<Args...> message, const Args&... args) const {
    if (!condition) fail(message, args...);
  }

 private:
  std::string prefix_;
};

}  // namespace detail
}  // namespace pleach
