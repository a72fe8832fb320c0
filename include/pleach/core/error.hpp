// The exception that reports misuse.
#pragma once

#include <pleach/core/types.hpp>

#include <fmt/format.h>

#include <cstddef>
#include <stdexcept>
#include <string_view>
#include <type_traits>

namespace pleach {

/// Thrown on bad input, in every build mode. The message names the operation and the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

/// A format string for N arguments. Only its fields are counted at compile time: fmt's full check,
/// built anew for each list of types, would slow every file that includes the library.
template <std::size_t N>
struct Message {
  FMT_CONSTEVAL Message(const char* format) : text(format) {  // NOLINT(*-explicit-*)
    std::size_t fields = 0;
    for (const char* c = format; *c != '\0'; ++c) {
      if (*c != '{' || *++c == '{') continue;
      const bool numbered = *c >= '0' && *c <= '9';
      if ((numbered ? to_size(*c - '0') + 1 : ++fields) > N) {
        throw std::logic_error("a message has more fields than arguments");
      }
    }
  }

  const char* text;
};

// nvcc would try to deduce the arguments from a bare Message.
template <class... Args>
using MessageFor = std::type_identity_t<Message<sizeof...(Args)>>;

[[noreturn]] inline void throw_error(const char* message, fmt::format_args args) {
  throw Error("pleach: " + fmt::vformat(message, args));
}

/// Throws an Error that reads "pleach: <message>". Messages begin with the operation's name.
template <class... Args>
[[noreturn]] void fail(MessageFor<Args...> message, const Args&... args) {
  throw_error(message.text, fmt::make_format_args(args...));
}

/// Fails unless `condition` holds. The arguments are evaluated either way, so keep them cheap.
template <class... Args>
void require(bool condition, MessageFor<Args...> message, const Args&... args) {
  if (!condition) throw_error(message.text, fmt::make_format_args(args...));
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
