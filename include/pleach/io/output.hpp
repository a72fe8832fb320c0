// Writing a file so that it is either whole or as it was.
#pragma once

#include <pleach/core/key.hpp>
#include <pleach/io/gzip.hpp>
#include <pleach/io/origin.hpp>

#include <fmt/format.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>

#if __has_include(<unistd.h>)
#include <unistd.h>
#endif

namespace pleach::detail {

/// The low `count` bytes of `value`, the least significant first.
inline std::string little_endian_bytes(std::uint64_t value, std::size_t count) {
  std::string bytes;
  for (; bytes.size() < count; value >>= 8U) bytes += static_cast<char>(value & 0xFFU);
  return bytes;
}

/// Writes beside the target under a temporary name, which `commit` renames and the destructor
/// otherwise removes. A device or a pipe cannot be replaced, so it is written directly.
class AtomicFile {
 public:
  AtomicFile(std::string_view operation, const std::filesystem::path& path)
      : origin_(operation, path) {
    std::error_code ignored;
    const auto before = status(path, ignored);
    if (exists(before) && !is_regular_file(before)) {
      open(path, "wb");
    } else {
      target_ = behind_links(path);
      do {
        temporary_ = target_.parent_path() / temporary_name();
      } while (!open(temporary_, "wbx") && errno == EEXIST);
    }
    if (!file_) origin_.fail("cannot create it: {}", system_reason());
    if (is_regular_file(before)) permissions(temporary_, before.permissions(), ignored);
  }
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile(AtomicFile&&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  AtomicFile& operator=(AtomicFile&&) = delete;
  ~AtomicFile() {
    file_.reset();
    std::error_code ignored;
    if (!temporary_.empty()) remove(temporary_, ignored);
  }

  [[nodiscard]] const Origin& origin() const { return origin_; }

  void write(std::string_view bytes) {
    if (!bytes.empty()) {
      check(std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
    }
  }

  /// Where the bytes written so far can be read back.
  const std::filesystem::path& draft() {
    check(std::fflush(file_.get()) == 0);
    return temporary_;
  }

  /// The data reaches the disk before the name does, so a power cut leaves one file or the other.
  void commit() {
    if (draft().empty()) return;
#if __has_include(<unistd.h>)
    check(::fsync(::fileno(file_.get())) == 0 || errno == EINVAL);
#endif
    check(std::fclose(file_.release()) == 0);
    std::error_code error;
    rename(temporary_, target_, error);
    if (error) origin_.fail("cannot replace it: {}", error.message());
    temporary_.clear();
  }

 private:
  struct Close {
    void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
  };

  /// Saving through a symbolic link replaces the file, and leaves the link.
  static std::filesystem::path behind_links(std::filesystem::path path) {
    std::error_code ignored;
    for (int hops = 0; hops < 40 && is_symlink(path, ignored); ++hops) {
      path = path.parent_path() / read_symlink(path, ignored);
    }
    return path;
  }

  static std::string temporary_name() {
    static std::atomic<std::uint64_t> count = 0;
    const Key now{std::chrono::system_clock::now().time_since_epoch().count()};
    return fmt::format(".pleach-{:016x}.tmp", now.fold_in(count++).seed());
  }

  bool open(const std::filesystem::path& path, const char* mode) {
    file_.reset(std::fopen(path.string().c_str(), mode));
    return file_ != nullptr;
  }

  void check(bool succeeded) const {
    if (!succeeded) origin_.fail("cannot write it: {}", system_reason());
  }

  Origin origin_;
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  std::unique_ptr<std::FILE, Close> file_;
};

/// An AtomicFile that is gzipped if its name ends in .gz.
class Output {
 public:
  Output(std::string_view operation, const std::filesystem::path& path) : file_(operation, path) {
    if (path.extension() == ".gz") deflater_ = std::make_unique<Deflater>();
  }

  [[nodiscard]] const Origin& origin() const { return file_.origin(); }

  void write(std::string_view bytes) { put(bytes, false); }

  void commit() {
    put({}, true);
    file_.commit();
  }

 private:
  void put(std::string_view bytes, bool last) {
    if (deflater_) {
      deflater_->write(bytes, last, [this](std::string_view piece) { file_.write(piece); });
    } else {
      file_.write(bytes);
    }
  }

  AtomicFile file_;
  std::unique_ptr<Deflater> deflater_;
};

}  // namespace pleach::detail
