// Fetching MNIST's files from mirrors. Opt-in: needs libcurl (target pleach::download).
#pragma once

#include <pleach/core/progress.hpp>
#include <pleach/io/mnist/files.hpp>

#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace pleach {

/// Options of `download_mnist`.
struct DownloadOptions {
  /// A transfer is given up when it has not brought a further kilobyte for this long.
  std::chrono::milliseconds timeout{30'000};
  /// Tries at each mirror, for each file. An answer that will not change, such as 404, gets one.
  int attempts = 3;
  /// The wait before the second try. It doubles each time, and a server may ask for more.
  std::chrono::milliseconds retry_delay{1'000};
  /// A proxy's URL, or "" for none. Unset, it is taken from the environment as curl takes it.
  std::optional<std::string> proxy{};
  /// Told the bytes of the current file so far.
  ProgressCallback progress{};
  /// `max_stream_bytes` bounds both what a server sends and what that inflates to.
  Limits limits{};
  /// Whether a mirror or a redirect may use plain HTTP, which anyone on the way can alter.
  bool allow_http = false;
  /// The longest Retry-After to wait out. A mirror that asks for more is not asked again.
  std::chrono::seconds max_retry_after{60};
};

/// The public mirrors of a data set. EMNIST has none: it is published as one zip archive.
[[nodiscard]] inline std::vector<std::string> mnist_mirrors(MnistKind kind = MnistKind::mnist) {
  switch (kind) {
    case MnistKind::mnist:
      return {"https://ossci-datasets.s3.amazonaws.com/mnist/",
              "https://storage.googleapis.com/cvdf-datasets/mnist/"};
    case MnistKind::fashion_mnist:
      return {
          "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
          "https://storage.googleapis.com/tensorflow/tf-keras-datasets/"};
    case MnistKind::kmnist:
      return {"https://codh.rois.ac.jp/kmnist/dataset/kmnist/"};
    default:
      return {};
  }
}

/// Makes sure that `folder` holds the four files of a data set, each of which decodes whole. One
/// that is missing or damaged is fetched from the first of `mirrors` that serves it; with no
/// mirrors, this only verifies. Returns the files that it fetched.
inline std::vector<std::filesystem::path> download_mnist(const std::filesystem::path& folder,
                                                         MnistKind kind,
                                                         const std::vector<std::string>& mirrors,
                                                         const DownloadOptions& options = {});

/// The same, from `mnist_mirrors(kind)`.
inline std::vector<std::filesystem::path> download_mnist(const std::filesystem::path& folder,
                                                         MnistKind kind = MnistKind::mnist) {
  return download_mnist(folder, kind, mnist_mirrors(kind));
}

namespace detail {

struct TransferFault {
  std::string reason;
  bool lasting = false;                ///< Whether asking again would get the same.
  std::chrono::seconds retry_after{};  ///< How long the server asked to be left alone.
};

/// One request. A fault of the server or the network is returned. A local one, such as a full disk
/// or a cancellation, is thrown, since trying another mirror would not help.
class Transfer {
 public:
  Transfer(AtomicFile& file, const DownloadOptions& options) : file_(&file), options_(&options) {
    static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
    if (started == CURLE_OK) handle_.reset(curl_easy_init());
    file.origin().require(handle_ != nullptr, "libcurl could not start");
  }

  std::optional<TransferFault> run(const std::string& url) {
    std::array<char, CURL_ERROR_SIZE> message{};
    set(CURLOPT_URL, url.c_str());
    // The allowed protocols also apply to redirects.
#if LIBCURL_VERSION_NUM >= 0x075500
    set(CURLOPT_PROTOCOLS_STR, options_->allow_http ? "http,https" : "https");
#else
    set(CURLOPT_PROTOCOLS, long{CURLPROTO_HTTPS | (options_->allow_http ? CURLPROTO_HTTP : 0)});
#endif
    if (options_->proxy) set(CURLOPT_PROXY, options_->proxy->c_str());
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, 10L);
    set(CURLOPT_FAILONERROR, 1L);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_USERAGENT, "pleach");
    set(CURLOPT_CONNECTTIMEOUT_MS, static_cast<long>(options_->timeout.count()));
    set(CURLOPT_ERRORBUFFER, message.data());
    set(CURLOPT_WRITEFUNCTION, &on_data);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_XFERINFOFUNCTION, &on_progress);
    set(CURLOPT_XFERINFODATA, this);
    set(CURLOPT_NOPROGRESS, 0L);

    const CURLcode code = curl_easy_perform(handle_.get());
    set(CURLOPT_ERRORBUFFER, static_cast<char*>(nullptr));
    if (thrown_) std::rethrow_exception(thrown_);
    if (fault_ || code == CURLE_OK) return fault_;
    return diagnose(code, message[0] != 0 ? message.data() : curl_easy_strerror(code));
  }

 private:
  using Clock = std::chrono::steady_clock;

  template <class Value>
  void set(CURLoption option, Value value) {
    const CURLcode code = curl_easy_setopt(handle_.get(), option, value);
    file_->origin().require(code == CURLE_OK, "libcurl refused an option: {}",
                            curl_easy_strerror(code));
  }

  [[nodiscard]] TransferFault diagnose(CURLcode code, const std::string& reason) const {
    if (code == CURLE_UNSUPPORTED_PROTOCOL && !options_->allow_http) {
      return {reason + ". Only HTTPS is used, unless .allow_http is set", true};
    }
    // libcurl reads both forms of Retry-After: seconds, and a date.
    curl_off_t seconds = 0;
    curl_easy_getinfo(handle_.get(), CURLINFO_RETRY_AFTER, &seconds);
    if (seconds > options_->max_retry_after.count()) {
      return {fmt::format("{}. The server asks for a wait of {} s, but max_retry_after is {} s",
                          reason, seconds, options_->max_retry_after.count()),
              true};
    }
    if (seconds > 0) return {reason, false, std::chrono::seconds(seconds)};
    long status = 0;
    curl_easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &status);
    const bool refused = status >= 400 && status < 500 && status != 408 && status != 429;
    return {reason, refused || code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_URL_MALFORMAT ||
                        code == CURLE_TOO_MANY_REDIRECTS};
  }

  /// Runs `step`, and says whether to go on. No exception may pass through libcurl's frames.
  template <class Step>
  static bool guarded(void* self, Step step) noexcept {
    Transfer& transfer = *static_cast<Transfer*>(self);
    try {
      if (!transfer.thrown_) step(transfer);
    } catch (...) {
      transfer.thrown_ = std::current_exception();
    }
    return !transfer.thrown_ && !transfer.fault_;
  }

  static std::size_t on_data(char* bytes, std::size_t /*one*/, std::size_t count, void* self) {
    return guarded(self, [&](Transfer& transfer) { transfer.store({bytes, count}); }) ? count : 0;
  }

  static int on_progress(void* self, curl_off_t total, curl_off_t /*done*/, curl_off_t /*to_send*/,
                         curl_off_t /*sent*/) {
    return guarded(self, [&](Transfer& transfer) { transfer.watch(total); }) ? 0 : 1;
  }

  void store(std::string_view bytes) {
    if (fits(received_ += bytes.size())) file_->write(bytes);
  }

  void watch(curl_off_t total) {
    fits(static_cast<std::uint64_t>(total));
    if (received_ >= milestone_ + 1024) {
      milestone_ = received_;
      milestone_time_ = Clock::now();
    } else if (std::chrono::duration<double>(Clock::now() - milestone_time_) > options_->timeout) {
      fault_ = {fmt::format("timed out after {} ms without progress", options_->timeout.count())};
    }
    report(options_->progress, {.operation = "download_mnist",
                                .done = static_cast<Index>(received_),
                                .total = static_cast<Index>(total)});
  }

  bool fits(std::uint64_t bytes) {
    const std::uint64_t limit = options_->limits.max_stream_bytes;
    if (bytes > limit) {
      fault_ = {fmt::format("it runs past limits.max_stream_bytes, which is {}", limit), true};
    }
    return bytes <= limit;
  }

  AtomicFile* file_;
  const DownloadOptions* options_;
  std::unique_ptr<CURL, void (*)(CURL*)> handle_{nullptr, curl_easy_cleanup};
  std::uint64_t received_ = 0;
  std::uint64_t milestone_ = 0;  // What had been received when progress was last seen.
  Clock::time_point milestone_time_ = Clock::now();
  std::optional<TransferFault> fault_;
  std::exception_ptr thrown_;
};

/// Why a file does not decode, from its first byte to its last, as this part; nothing if it does.
inline std::optional<std::string> mnist_fault(const std::filesystem::path& path, MnistPart part,
                                              const Limits& limits) {
  try {
    Input input("download_mnist", path, limits);
    input.skip(read_mnist_header(input, part).bytes());
    input.finish();
    return std::nullopt;
  } catch (const Error& error) {
    return Origin("download_mnist", path).reason(error);
  }
}

/// Sleeps in short steps, so that the progress callback can cancel a long wait.
inline void wait_to_retry(std::chrono::milliseconds left, const DownloadOptions& options) {
  for (constexpr std::chrono::milliseconds step{250}; left.count() > 0; left -= step) {
    report(options.progress, {.operation = "download_mnist"});
    std::this_thread::sleep_for((std::min)(left, step));
  }
}

/// Tries each mirror in turn until `path` is whole, and returns what went wrong if none serves it.
inline std::optional<std::string> fetch_mnist_part(const std::filesystem::path& path,
                                                   MnistPart part,
                                                   const std::vector<std::string>& mirrors,
                                                   const DownloadOptions& options) {
  std::string faults;
  for (const std::string& mirror : mirrors) {
    const std::string url =
        mirror + (mirror.ends_with('/') ? "" : "/") + path_text(path.filename());
    std::optional<std::string> fault;
    auto delay = options.retry_delay;
    std::chrono::milliseconds asked{};
    for (int attempt = 0; attempt < options.attempts; ++attempt) {
      if (attempt > 0) wait_to_retry((std::max)(std::exchange(delay, 2 * delay), asked), options);
      AtomicFile file("download_mnist", path);
      const std::optional<TransferFault> broken = Transfer(file, options).run(url);
      fault = broken ? broken->reason : mnist_fault(file.draft(), part, options.limits);
      if (!fault) {
        file.commit();
        return std::nullopt;
      }
      if (broken && broken->lasting) break;
      asked = broken ? broken->retry_after : std::chrono::seconds{};
    }
    faults += fmt::format("\n  {}: {}", url, fault.value_or(""));
  }
  return mirrors.empty() ? "\n  there is no mirror to try" : faults;
}

}  // namespace detail

inline std::vector<std::filesystem::path> download_mnist(const std::filesystem::path& folder,
                                                         MnistKind kind,
                                                         const std::vector<std::string>& mirrors,
                                                         const DownloadOptions& options) {
  const detail::Origin origin("download_mnist", folder);
  origin.require(options.attempts > 0 && options.timeout.count() > 0,
                 "attempts and timeout must be positive, not {} and {} ms", options.attempts,
                 options.timeout.count());
  const detail::MnistTraits& set = detail::traits_of(kind);
  const std::filesystem::path home = detail::find_mnist_files(folder, set).folder;
  std::vector<std::filesystem::path> fetched;
  for (std::size_t k = 0; k < detail::mnist_parts.size(); ++k) {
    const detail::MnistPart part = detail::mnist_parts.at(k);
    const std::filesystem::path old = detail::mnist_files_in(home, set).paths.at(k);
    const std::filesystem::path path = home / (part.name(set) + ".gz");
    const auto fault =
        old.empty() ? "it is missing" : detail::mnist_fault(old, part, options.limits);
    if (!fault) continue;
    const detail::Origin file("download_mnist", old.empty() ? path : old);

    std::error_code error;
    if (!mirrors.empty() && !home.empty()) create_directories(home, error);
    origin.require(!error, "cannot create it: {}", error.message());
    // An unpacking that was cut short leaves a damaged file beside a whole one.
    if (mirrors.empty() || old == path || detail::mnist_fault(path, part, options.limits)) {
      if (const auto faults = detail::fetch_mnist_part(path, part, mirrors, options)) {
        file.fail("{}, and it could not be fetched:{}", *fault, *faults);
      }
      fetched.push_back(path);
    }
    // The damaged file would hide the whole one, so it is removed now that the latter exists.
    if (!old.empty() && old != path) remove(old, error);
    file.require(!error, "{}, and it cannot be removed: {}", *fault, error.message());
  }
  return fetched;
}

}  // namespace pleach
