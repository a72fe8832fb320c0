// How long work reports on itself, and how it is cancelled.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/types.hpp>

#include <fmt/format.h>

#include <functional>
#include <optional>
#include <string_view>

namespace pleach {

/// A report from a long call.
struct Progress {
  std::string_view operation{};   ///< Who reports: "sinkhorn", "solve", ...
  Index done = 0;                 ///< Steps so far: iterations, rows or bytes.
  Index total = 0;                ///< The most steps there can be; 0 if that is unknown.
  std::optional<double> error{};  ///< The measure that an iteration is driving down.
};

/// Called between steps, on the caller's thread. Return true to go on, or false to cancel.
using ProgressCallback = std::function<bool(const Progress&)>;

/// Thrown by a call whose progress callback returned false.
class Cancelled : public Error {
 public:
  using Error::Error;
};

namespace detail {

/// Tells `callback`, if there is one, and throws Cancelled if it says to stop.
inline void report(const ProgressCallback& callback, const Progress& progress) {
  if (callback && !callback(progress)) {
    throw Cancelled(
        fmt::format("pleach: {}: cancelled at step {}", progress.operation, progress.done));
  }
}

}  // namespace detail
}  // namespace pleach
