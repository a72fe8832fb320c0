// The exception that reports misuse.
#pragma once

#include <pleach/core/types.hpp>

#include <fmt/format.h>

#include <stdexcept>
#include <string_view>

namespace pleach {

/// Thrown on bad input, in every build mode. The message names the operation and the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

/// Throws an Error that reads "pleach: <message>". Messages begin with the operation's name.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> message, const Args&... args) {
  throw Error("pleach: " + fmt::format(message, args...));
}

/// Fails unless `condition` holds. The arguments are evaluated either way, so keep them cheap.
template <class... Args>
void require(bool condition, fmt::format_string<const Args&...> message, const Args&... args) {
  if (!condition) fail(message, args...);
}

/// Fails unless a matrix of this shape fits in `budget` bytes.
template <class S>
void require_fits(std::string_view operation, Index rows, Index cols, std::size_t budget) {
  require(bytes_of<S>(rows, cols) <= static_cast<double>(budget),
          "{}: a {} x {} matrix needs {:.0f} bytes, but memory_budget is {}", operation, rows, cols,
          bytes_of<S>(rows, cols), budget);
}

}  // namespace detail
}  // namespace pleach
