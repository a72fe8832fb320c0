// Writing a file so that it is either whole or as it was.
#pragma once

#include <pleach/io/bytes/gzip.hpp>
#ifdef _WIN32
#include <pleach/io/bytes/windows.hpp>
#else
#include <pleach/io/bytes/posix.hpp>
#endif

#include <fmt/format.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>

namespace pleach::detail {

/// The low `count` bytes of `value`, the least significant first.
inline std::string little_endian_bytes(std::uint64_t value, std::size_t count) {
  std::string bytes;
  for (; bytes.size() < count; value >>= 8U) bytes += static_cast<char>(value & 0xFFU);
  return bytes;
}

/// Writes beside the target under a temporary name, which `commit` renames and the destructor
/// otherwise removes. A device, a pipe or an open descriptor cannot be replaced, so it is written
/// in place.
class AtomicFile {
 public:
  AtomicFile(std::string_view operation, const std::filesystem::path& path)
      : origin_(operation, path), target_(behind_links(path)) {
    std::error_code ignored;
    const auto before = status(target_, ignored);
    if (os::names_stream(target_) || (exists(before) && !is_regular_file(before))) {
      file_.reset(os::open_in_place(target_));
    } else {
      origin_.require(!exists(before) || is_writable(before), "it is read-only");
      static std::atomic<std::uint64_t> count = 0;
      do {
        const std::string name = fmt::format(".pleach-{}-{}.tmp", os::process_id(), count++);
        temporary_ = target_.parent_path() / name;
        file_.reset(os::create_new(temporary_));
      } while (!file_ && errno == EEXIST);
      if (file_ && exists(before)) permissions(temporary_, before.permissions(), ignored);
    }
    if (!file_) origin_.fail("cannot create it: {}", system_reason());
  }
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile() {
    file_.reset();
    std::error_code ignored;
    if (!temporary_.empty()) remove(temporary_, ignored);
  }

  [[nodiscard]] const Origin& origin() const { return origin_; }

  /// Whether the bytes go straight to a device, a pipe or a descriptor.
  [[nodiscard]] bool in_place() const { return temporary_.empty(); }

  void write(std::string_view bytes) {
    if (!bytes.empty()) {
      check(std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
    }
  }

  /// Flushes, and returns the temporary path, from which the bytes so far can be read back.
  const std::filesystem::path& draft() {
    check(std::fflush(file_.get()) == 0);
    return temporary_;
  }

  /// The data reaches the disk before the name does, so a power cut leaves one file or the other.
  void commit() {
    if (draft().empty()) return;
    check(os::sync_file(file_.get()));
    check(std::fclose(file_.release()) == 0);
    std::error_code error;
    rename(temporary_, target_, error);
    if (error) origin_.fail("cannot replace it: {}", error.message());
    temporary_.clear();
    check(os::sync_name(target_));
  }

 private:
  struct Close {
    void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
  };

  /// Saving through a symbolic link replaces the file, and leaves the link.
  [[nodiscard]] std::filesystem::path behind_links(std::filesystem::path path) const {
    std::error_code ignored;
    for (int hops = 0; is_symlink(path, ignored) && !os::names_stream(path); ++hops) {
      origin_.require(hops < 40, "its symbolic links form a loop");
      path = path.parent_path() / read_symlink(path, ignored);
    }
    return path;
  }

  /// The mode is checked too, since renaming ignores it and `access` lets root write anything.
  [[nodiscard]] bool is_writable(std::filesystem::file_status status) const {
    using std::filesystem::perms;
    const perms writers = perms::owner_write | perms::group_write | perms::others_write;
    return (status.permissions() & writers) != perms::none && os::may_write(target_);
  }

  void check(bool succeeded) const {
    if (!succeeded) origin_.fail("cannot write it: {}", system_reason());
  }

  Origin origin_;
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  std::unique_ptr<std::FILE, Close> file_;
};

/// An AtomicFile that is gzipped if its name ends in .gz. It refuses to make a file that a reader
/// under the same limits would refuse.
class Output {
 public:
  Output(std::string_view operation, const std::filesystem::path& path, const Limits& limits = {})
      : file_(operation, path), limits_(limits) {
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
    if (!deflater_) return store(bytes);
    inflated_ += bytes.size();
    origin().require(
        file_.in_place() || inflated_ <= limits_.max_stream_bytes,
        "it could not be read back, for it inflates past limits.max_stream_bytes, "
        "which is {}. Leave .gz off its name, or raise that limit to write and to read",
        limits_.max_stream_bytes);
    deflater_->write(bytes, last, [this](std::string_view piece) { store(piece); });
  }

  void store(std::string_view bytes) {
    stored_ += bytes.size();
    origin().require(file_.in_place() || stored_ <= limits_.max_file_bytes,
                     "it could not be read back, for it runs past limits.max_file_bytes, which is "
                     "{}. Raise that limit to write and to read",
                     limits_.max_file_bytes);
    file_.write(bytes);
  }

  AtomicFile file_;
  Limits limits_;
  std::unique_ptr<Deflater> deflater_;
  std::uint64_t inflated_ = 0;
  std::uint64_t stored_ = 0;
};

}  // namespace pleach::detail
