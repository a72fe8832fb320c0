// How patiently, and through what, files are fetched.
#pragma once

#include <pleach/core/progress.hpp>
#include <pleach/io/limits.hpp>

#include <chrono>
#include <optional>
#include <string>

namespace pleach {

/// Options of `download_mnist`.
struct DownloadOptions {
  /// A transfer is given up when it has not brought a further kilobyte for this long.
  std::chrono::milliseconds timeout{30'000};
  /// Tries at each mirror, for each file. An answer that will not change, such as 404, gets one.
  int attempts = 3;
  /// The wait before the second try. It doubles each time.
  std::chrono::milliseconds retry_delay{1'000};
  /// A proxy's URL, or "" for none. Unset, it is taken from the environment as curl takes it.
  std::optional<std::string> proxy{};
  /// Told the bytes of the current file so far.
  ProgressCallback progress{};
  /// `max_stream_bytes` bounds both what a server sends and what that inflates to.
  Limits limits{};
};

}  // namespace pleach
