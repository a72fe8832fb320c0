// A .npz file as a zip archive, through libzip: reading its arrays, and writing a new one.
#pragma once

#include <pleach/io/bytes/format.hpp>
#include <pleach/io/bytes/input.hpp>
#include <pleach/io/bytes/output.hpp>
#include <pleach/io/tensors/array_formats.hpp>

#include <zip.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <istream>
#include <map>
#include <memory>
#include <streambuf>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

namespace pleach::detail {

inline constexpr std::string_view npy_suffix = ".npy";

/// Where messages about one array begin.
inline Origin array_origin(const Origin& file, std::string_view name) {
  return file.within("array " + excerpt(name));
}

struct ZipFree {
  void operator()(zip_t* archive) const { zip_discard(archive); }
  void operator()(zip_file_t* member) const { zip_fclose(member); }
  void operator()(zip_source_t* source) const { zip_source_free(source); }
  void operator()(zip_error_t* error) const { zip_error_fini(error); }
};

template <class T>
using ZipPointer = std::unique_ptr<T, ZipFree>;

/// Opens the archive in the source that `make(error)` gives.
template <class Make>
ZipPointer<zip_t> open_zip(const Origin& origin, int flags, const Make& make) {
  zip_error_t storage;
  zip_error_init(&storage);
  const ZipPointer<zip_error_t> error(&storage);
  zip_source_t* const source = make(error.get());
  ZipPointer<zip_t> archive(source ? zip_open_from_source(source, flags, error.get()) : nullptr);
  if (archive) return archive;
  zip_source_free(source);
  if (zip_error_code_zip(error.get()) == ZIP_ER_NOZIP) {
    origin.fail("it is cut short: the directory that ends a zip archive is missing");
  }
  origin.fail("cannot open it as a zip archive: {}", zip_error_strerror(error.get()));
}

/// A member's bytes, for `std::istream::read`. It fails unless there are as many as the directory
/// says, and libzip checks their CRC at the end.
class ZipMember : private std::streambuf, public std::istream {
 public:
  ZipMember(Origin origin, zip_t* archive, const zip_stat_t& entry)
      : std::istream(this),
        origin_(std::move(origin)),
        file_(zip_fopen_index(archive, entry.index, 0)),
        left_(entry.size) {
    if (!file_) origin_.fail("cannot open it: {}", zip_strerror(archive));
    exceptions(badbit);  // Lets an Error through.
  }

 private:
  std::streamsize xsgetn(char* out, std::streamsize count) override {
    std::streamsize done = 0;
    while (done < count) {
      const zip_int64_t got = zip_fread(file_.get(), out + done, to_size(count - done));
      if (got < 0) origin_.fail("it is damaged: {}", zip_file_strerror(file_.get()));
      origin_.require(got > 0 ? std::cmp_less_equal(got, left_) : left_ == 0,
                      "it is damaged: its length is not the one in the archive's directory");
      if (got == 0) break;
      left_ -= to_size(got);
      done += got;
    }
    return done;
  }

  Origin origin_;
  ZipPointer<zip_file_t> file_;
  std::uint64_t left_;
};

class NpzReader {
 public:
  NpzReader(std::string_view operation, const std::filesystem::path& path, const Limits& limits)
      : NpzReader(Input(operation, path, limits), path) {}

  /// `path` is where `input` was opened. A pipe or a gzip stream cannot seek, so it is kept whole.
  NpzReader(Input input, const std::filesystem::path& path)
      : origin_(input.origin()), limits_(input.limits()), size_(input.file_size()) {
    origin_.require(sniff(input.head()) == zip_format, "it is {}, not a .npz file",
                    sniff(input.head()));
    std::error_code ignored;
    const bool seeks = !input.gzipped() && is_regular_file(path, ignored);
    if (!seeks) size_ = (bytes_ = input.rest()).size();
    archive_ = open_zip(origin_, ZIP_RDONLY, [&](zip_error_t* error) {
      return seeks ? zip_source_file_create(path_text(path).c_str(), 0, 0, error)
                   : zip_source_buffer_create(bytes_.data(), bytes_.size(), 0, error);
    });
    read_directory();
  }
  NpzReader(const NpzReader&) = delete;
  NpzReader& operator=(const NpzReader&) = delete;
  ~NpzReader() = default;

  /// In the directory's order.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }

  [[nodiscard]] Extents shape(std::string_view name) const {
    Input input = open(find(name), array_origin(origin_, name));
    return read_npy_header(input).shape;
  }

  template <class S>
  [[nodiscard]] Matrix<S> read(std::string_view name) const {
    const zip_stat_t& entry = find(name);
    Input input = open(entry, array_origin(origin_, name));
    const ArrayHeader header = read_npy_header(input);
    input.expect(header.bytes());  // First, since the next check may inflate the whole member.
    if (entry.comp_method != ZIP_CM_STORE) require_inflatable(entry, input.origin());
    return read_array<S>(input, header);
  }

 private:
  void read_directory() {
    const std::size_t count = to_size(zip_get_num_entries(archive_.get(), 0));
    for (std::size_t index = 0; index < count; ++index) {
      zip_stat_t entry{};
      if (zip_stat_index(archive_.get(), index, 0, &entry) != 0) {
        origin_.fail("its directory is damaged: {}", zip_strerror(archive_.get()));
      }
      std::string_view name = entry.name;
      if (!name.ends_with(npy_suffix)) continue;
      name.remove_suffix(npy_suffix.size());
      if (!arrays_.emplace(name, entry).second) {
        origin_.fail("it has two arrays named {}", excerpt(name));
      }
      names_.emplace_back(name);
    }
    origin_.require(count == 0 || !names_.empty(),
                    "it is a zip archive with no .npy file in it, not a .npz file");
  }

  [[nodiscard]] const zip_stat_t& find(std::string_view name) const {
    if (const auto found = arrays_.find(name); found != arrays_.end()) return found->second;
    origin_.fail("it has no array {}; it has {}", excerpt(name), excerpt_list(names_));
  }

  /// A member, whose messages begin with `origin`. It must not outlive the reader.
  [[nodiscard]] Input open(const zip_stat_t& entry, const Origin& origin) const {
    const bool stored = entry.comp_method == ZIP_CM_STORE;
    origin.require(entry.encryption_method == ZIP_EM_NONE, "it is encrypted");
    origin.require(stored || entry.comp_method == ZIP_CM_DEFLATE,
                   "it is compressed by method {}, and not stored or deflated", entry.comp_method);
    const std::uint64_t claim = std::max(entry.comp_size, stored ? entry.size : 0);
    origin.require(claim <= size_, "it claims {} bytes, but the archive holds {}", claim, size_);
    return {origin, std::make_unique<ZipMember>(origin, archive_.get(), entry), entry.size,
            limits_};
  }

  /// Fails unless a deflated member is within the limits. The directory may lie about its length,
  /// so a member that claims to inflate out of proportion is first inflated without being stored.
  void require_inflatable(const zip_stat_t& entry, const Origin& origin) const {
    origin.require(entry.size <= limits_.max_stream_bytes,
                   "it inflates to {} bytes, but limits.max_stream_bytes is {}", entry.size,
                   limits_.max_stream_bytes);
    if (Input::in_proportion(entry.size, entry.comp_size)) return;
    Input scout = open(entry, origin);
    scout.skip(entry.size);
    scout.finish();
  }

  Origin origin_;
  Limits limits_;
  std::uint64_t size_;
  std::string bytes_;
  ZipPointer<zip_t> archive_;
  std::map<std::string_view, zip_stat_t> arrays_;  // The keys live as long as the archive.
  std::vector<std::string> names_;
};

/// Builds an archive in memory, since libzip seeks back to each header and an Output may be a pipe.
class ZipWriter {
 public:
  ZipWriter(Output& output, bool deflate) : output_(&output), deflate_(deflate) {
    archive_ = open_zip(output.origin(), ZIP_TRUNCATE, [&](zip_error_t* error) {
      buffer_.reset(zip_source_buffer_create(nullptr, 0, 0, error));
      if (buffer_) zip_source_keep(buffer_.get());
      return buffer_.get();
    });
  }

  /// Adds a member that is `head` and then `body`, which must both last until `finish`.
  void add(const std::string& name, std::string_view head, std::string_view body,
           const Origin& origin) {
    origin.require(name.size() <= 0xFFFF && name.find('\0') == std::string::npos,
                   "its name is too long for a zip archive, or holds a zero byte");
    const auto check = [&](bool succeeded) {
      if (!succeeded) origin.fail("cannot add it: {}", zip_strerror(archive_.get()));
    };
    const std::vector<zip_buffer_fragment_t> parts{{zlib_bytes(head.data()), head.size()},
                                                   {zlib_bytes(body.data()), body.size()}};
    zip_source_t* const source =
        zip_source_buffer_fragment(archive_.get(), parts.data(), body.empty() ? 1 : 2, 0);
    check(source != nullptr);
    const zip_int64_t index = zip_file_add(archive_.get(), name.c_str(), source, ZIP_FL_ENC_UTF_8);
    if (index < 0) zip_source_free(source);
    check(index >= 0);
    // zlib's default level is faster than libzip's. A fixed date makes the bytes repeatable.
    constexpr zip_uint32_t level = 6;
    constexpr zip_uint16_t new_year_1980 = 0x21;
    check(zip_set_file_compression(archive_.get(), to_size(index),
                                   deflate_ ? ZIP_CM_DEFLATE : ZIP_CM_STORE,
                                   deflate_ ? level : 0) == 0);
    check(zip_file_set_dostime(archive_.get(), to_size(index), 0, new_year_1980, 0) == 0);
  }

  void finish() {
    const Origin& origin = output_->origin();
    // libzip writes nothing for no members. Such an archive is its last record alone.
    if (zip_get_num_entries(archive_.get(), 0) == 0) {
      return output_->write("PK\5\6" + std::string(18, '\0'));
    }
    if (zip_close(archive_.get()) != 0) {
      origin.fail("cannot write it: {}", zip_strerror(archive_.get()));
    }
    [[maybe_unused]] const zip_t* const freed = archive_.release();
    std::string chunk(chunk_bytes, '\0');
    zip_int64_t count = zip_source_open(buffer_.get());
    while (count >= 0 && (count = zip_source_read(buffer_.get(), chunk.data(), chunk.size())) > 0) {
      output_->write({chunk.data(), to_size(count)});
    }
    if (count < 0) {
      origin.fail("cannot write it: {}", zip_error_strerror(zip_source_error(buffer_.get())));
    }
  }

 private:
  Output* output_;
  bool deflate_;
  ZipPointer<zip_source_t> buffer_;
  ZipPointer<zip_t> archive_;
};

}  // namespace pleach::detail
