// The bytes of a file, inflated if it is gzipped, and held to the limits.
#pragma once

#include <pleach/io/bytes/gzip.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <istream>
#include <memory>
#include <optional>
#include <span>
#include <sstream>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace pleach::detail {

/// The unsigned integer that up to eight bytes spell, the least significant first.
constexpr std::uint64_t little_endian(std::string_view bytes) {
  std::uint64_t value = 0;
  for (std::size_t i = bytes.size(); i-- > 0;) {
    value = (value << 8U) | static_cast<unsigned char>(bytes[i]);
  }
  return value;
}

/// A file that is read once, from front to back. Call `expect` before allocating what a header asks
/// for: it checks that the file really holds that much.
class Input {
 public:
  Input(std::string_view operation, const std::filesystem::path& path, const Limits& limits)
      : Input({operation, path}, open({operation, path}, path, limits), limits) {}

  /// Reads a stream that can seek.
  Input(Origin origin, std::unique_ptr<std::istream> file, const Limits& limits)
      : origin_(std::move(origin)), limits_(limits), file_(std::move(file)) {
    const std::streamoff end = file_->seekg(0, std::ios::end).tellg();
    origin_.require(end >= 0, "cannot tell its size");
    file_size_ = static_cast<std::uint64_t>(end);
    origin_.require(file_size_ <= limits.max_file_bytes,
                    "it holds {} bytes, but limits.max_file_bytes is {}", file_size_,
                    limits.max_file_bytes);
    if (end >= 4 && raw(0, 3) == gzip_magic) {
      trailer_ = little_endian(raw(end - 4, 4));
      inflater_ = std::make_unique<Inflater>(*file_, origin_);
    } else {
      size_ = file_size_;
    }
    file_->seekg(0);
    head_.resize(fetch(head_));
  }

  /// Reads a stream that need not seek, and that itself fails unless it holds `size` bytes.
  Input(Origin origin, std::unique_ptr<std::istream> stream, std::uint64_t size,
        const Limits& limits)
      : origin_(std::move(origin)),
        limits_(limits),
        file_(std::move(stream)),
        file_size_(size),
        size_(size) {
    head_.resize(fetch(head_));
  }

  /// Whether storing `inflated` bytes is a modest cost for `compressed` bytes of input.
  static constexpr bool in_proportion(std::uint64_t inflated, std::uint64_t compressed) {
    return inflated <= (16 * compressed) + (4 * chunk_bytes);
  }

  [[nodiscard]] std::uint64_t file_size() const { return file_size_; }
  [[nodiscard]] bool gzipped() const { return inflater_ != nullptr; }
  [[nodiscard]] const Origin& origin() const { return origin_; }
  [[nodiscard]] const Limits& limits() const { return limits_; }

  /// The first few hundred bytes, from which `sniff` tells the format.
  [[nodiscard]] std::string_view head() const { return head_; }

  /// Fills `out`. If the file ends first, the message names `what` was being read.
  void read(std::span<char> out, std::string_view what) {
    origin_.require(read_some(out) == out.size(), "it is cut short inside its {}", what);
  }

  /// The next `count` bytes of a header, read in chunks so that a false count allocates little.
  std::string header(std::uint64_t count) {
    origin_.require(count <= limits_.max_header_bytes,
                    "its header claims {} bytes, but limits.max_header_bytes is {}", count,
                    limits_.max_header_bytes);
    std::string bytes;
    while (bytes.size() < count) {
      const std::size_t before = bytes.size();
      bytes.resize(std::min<std::size_t>(count, before + chunk_bytes));
      read(std::span(bytes).subspan(before), "header");
    }
    return bytes;
  }

  /// Fails unless exactly `count` bytes remain. The length in a gzip trailer is believed if it
  /// agrees and is in proportion to the file; any other stream is first inflated without storing.
  void expect(std::uint64_t count) {
    const std::uint64_t total = position_ + count;
    if (!size_) {
      require_stream_fits(total);
      if (total == trailer_ && in_proportion(total, file_size_)) return;
      measure();
    }
    const std::uint64_t left = size_.value_or(0) - position_;
    origin_.require(count == left, "its header promises {} bytes of data, but it holds {}", count,
                    left);
  }

  /// Passes over `count` bytes of data.
  void skip(std::uint64_t count) {
    std::string buffer(std::min<std::size_t>(count, chunk_bytes), '\0');
    for (; count > 0; count -= buffer.size()) {
      buffer.resize(std::min<std::size_t>(count, chunk_bytes));
      read(buffer, "data");
    }
  }

  /// Reads to the end, which verifies a gzip stream's checksum.
  void finish() {
    char extra = 0;
    origin_.require(read_some({&extra, 1}) == 0, "it holds more data than its header promises");
  }

  /// All that is left.
  std::string rest() {
    std::string bytes;
    const std::uint64_t likely = in_proportion(trailer_, file_size_) ? trailer_ : 0;
    bytes.reserve(size_.value_or(std::min(likely, limits_.max_stream_bytes)));
    std::string buffer(chunk_bytes, '\0');
    while (const std::size_t count = read_some(buffer)) {
      bytes.append(buffer, 0, count);
      if (!size_ && !in_proportion(position_, inflater_->consumed())) {
        require_stream_fits(trailer_);
        bytes.reserve(measure());
      }
    }
    return bytes;
  }

 private:
  /// A pipe is copied to memory, since it can neither seek nor tell its size.
  static std::unique_ptr<std::istream> open(const Origin& origin, const std::filesystem::path& path,
                                            const Limits& limits) {
    std::error_code ignored;
    origin.require(!is_directory(path, ignored), "it is a folder, not a file");
    auto file = std::make_unique<std::ifstream>(path, std::ios::binary);
    if (!*file) origin.fail("cannot open it: {}", system_reason());
    if (is_regular_file(path, ignored)) return file;
    auto copy = std::make_unique<std::stringstream>();
    std::string buffer(chunk_bytes, '\0');
    for (std::uint64_t total = 0; *file;) {
      file->read(buffer.data(), static_cast<std::streamsize>(buffer.size()));
      total += static_cast<std::uint64_t>(file->gcount());
      origin.require(total <= limits.max_stream_bytes,
                     "the stream runs past limits.max_stream_bytes, which is {}",
                     limits.max_stream_bytes);
      copy->write(buffer.data(), file->gcount());
    }
    origin.require(!file->bad() && !copy->bad(), "cannot read it to the end");
    return copy;
  }

  void require_stream_fits(std::uint64_t total) const {
    origin_.require(total <= limits_.max_stream_bytes,
                    "it inflates to {} bytes or more, but limits.max_stream_bytes is {}", total,
                    limits_.max_stream_bytes);
  }

  /// Finds the length of a gzip stream in constant memory.
  std::uint64_t measure() {
    Inflater scout(*file_, origin_);
    std::string buffer(chunk_bytes, '\0');
    std::uint64_t total = 0;
    while (const std::size_t count = scout.read(buffer)) require_stream_fits(total += count);
    size_ = total;
    return total;
  }

  std::string raw(std::streamoff offset, std::streamsize count) {
    std::string bytes(static_cast<std::size_t>(count), '\0');
    file_->seekg(offset).read(bytes.data(), count);
    return bytes;
  }

  std::size_t fetch(std::span<char> out) {
    if (inflater_) return inflater_->read(out);
    file_->read(out.data(), static_cast<std::streamsize>(out.size()));
    if (file_->bad()) origin_.fail("cannot read it: {}", system_reason());
    return static_cast<std::size_t>(file_->gcount());
  }

  std::size_t read_some(std::span<char> out) {
    std::size_t count = 0;
    if (position_ < head_.size()) count = head_.copy(out.data(), out.size(), position_);
    count += fetch(out.subspan(count));
    position_ += count;
    if (inflater_) require_stream_fits(position_);
    return count;
  }

  Origin origin_;
  Limits limits_;
  std::unique_ptr<std::istream> file_;
  std::unique_ptr<Inflater> inflater_;
  std::string head_ = std::string(512, '\0');
  std::uint64_t file_size_ = 0;
  std::uint64_t trailer_ = 0;          // The last gzip member's length modulo 2^32, unverified.
  std::optional<std::uint64_t> size_;  // The length of the content, once it is certain.
  std::uint64_t position_ = 0;
};

}  // namespace pleach::detail
