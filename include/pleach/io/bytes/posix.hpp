// What writing a file needs of a POSIX system. windows.hpp has the same functions.
#pragma once

#ifndef _WIN32

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <system_error>

namespace pleach::detail::os {

inline std::filesystem::path folder_of(const std::filesystem::path& path) {
  std::error_code ignored;
  return canonical(absolute(path, ignored).parent_path(), ignored);
}

/// The N of /dev/fd/N, by any name of that folder.
inline std::optional<int> descriptor_named(const std::filesystem::path& path) {
  const std::filesystem::path folder = folder_of(path);
  std::error_code ignored;
  if (folder != "/dev/fd" && !equivalent(folder, "/proc/self/fd", ignored)) return std::nullopt;
  const std::string name = path.filename().string();
  int number = -1;
  std::from_chars(name.data(), name.data() + name.size(), number);
  return name == std::to_string(number) ? std::optional(number) : std::nullopt;
}

/// Some file systems cannot sync, and say so with EINVAL.
inline bool sync_descriptor(int descriptor) { return ::fsync(descriptor) == 0 || errno == EINVAL; }

inline int process_id() { return ::getpid(); }

/// Whether a path names an open descriptor, as /dev/fd/1 does, even one of a regular file.
inline bool names_stream(const std::filesystem::path& path) {
  const std::filesystem::path folder = folder_of(path);
  return folder == "/dev/fd" ||
         (folder.filename() == "fd" && folder.string().starts_with("/proc/"));
}

inline bool may_write(const std::filesystem::path& path) {
  return ::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0;
}

/// Fails with EEXIST if the name is taken.
inline std::FILE* create_new(const std::filesystem::path& path) {
  return std::fopen(path.c_str(), "wbx");
}

/// A descriptor is duplicated, which shares its offset, so the bytes follow what has been printed.
inline std::FILE* open_in_place(const std::filesystem::path& path) {
  const std::optional<int> descriptor = descriptor_named(path);
  if (!descriptor) return std::fopen(path.c_str(), "ab");
  static_cast<void>(std::fflush(nullptr));
  const int duplicate = ::dup(*descriptor);
  if (duplicate < 0) return nullptr;
  std::FILE* const file = ::fdopen(duplicate, "wb");
  if (file == nullptr) ::close(duplicate);
  return file;
}

inline bool sync_file(std::FILE* file) { return sync_descriptor(::fileno(file)); }

/// Syncs the folder, which puts the file's name on the disk. An unreadable folder is skipped.
inline bool sync_name(const std::filesystem::path& path) {
  const auto close = [](DIR* folder) { ::closedir(folder); };
  const std::unique_ptr<DIR, decltype(close)> folder(::opendir(folder_of(path).c_str()), close);
  return !folder || sync_descriptor(::dirfd(folder.get()));
}

}  // namespace pleach::detail::os

#endif
