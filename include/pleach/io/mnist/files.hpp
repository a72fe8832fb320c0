// The members of the MNIST family, and where their files lie in a folder.
#pragma once

#include <pleach/io/tensors/array_formats.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

namespace pleach {

/// A data set in MNIST's format.
enum class MnistKind : std::uint8_t {
  mnist,            ///< Digits.
  fashion_mnist,    ///< Ten kinds of clothing.
  kmnist,           ///< Ten cursive Japanese characters.
  emnist_balanced,  ///< Digits and letters, in 47 classes of one size.
  emnist_byclass,   ///< Digits and letters of both cases, in 62 classes.
  emnist_bymerge,   ///< The same in 47, with cases that look alike merged.
  emnist_digits,    ///< Digits.
  emnist_letters,   ///< 26 letters, with their cases merged.
  emnist_mnist,     ///< Digits, as many as MNIST has.
};

namespace detail {

struct MnistTraits {
  std::string_view folder;  ///< The one that torchvision makes.
  std::string_view prefix;  ///< Of the file names. Only EMNIST has one.
  int classes = 10;
  int first_label = 0;

  [[nodiscard]] constexpr bool is_emnist() const { return !prefix.empty(); }
};

/// In the order of MnistKind.
inline constexpr auto mnist_family = std::to_array<MnistTraits>({
    {"MNIST", ""},
    {"FashionMNIST", ""},
    {"KMNIST", ""},
    {"EMNIST", "emnist-balanced-", 47},
    {"EMNIST", "emnist-byclass-", 62},
    {"EMNIST", "emnist-bymerge-", 47},
    {"EMNIST", "emnist-digits-"},
    {"EMNIST", "emnist-letters-", 26, 1},
    {"EMNIST", "emnist-mnist-"},
});

inline const MnistTraits& traits_of(MnistKind kind) {
  return mnist_family.at(static_cast<std::size_t>(kind));
}

/// One of a set's four files.
struct MnistPart {
  bool test = false;
  bool labels = false;

  /// The name as published, without its .gz. Some unpackers turn the last dash but one into a dot.
  [[nodiscard]] std::string name(const MnistTraits& set, char joint = '-') const {
    const std::string_view test_name = set.is_emnist() ? "test" : "t10k";
    return fmt::format("{}{}-{}{}idx{}-ubyte", set.prefix, test ? test_name : "train",
                       labels ? "labels" : "images", joint, labels ? 1 : 3);
  }
};

inline constexpr std::array<MnistPart, 4> mnist_parts{
    {{false, false}, {false, true}, {true, false}, {true, true}}};

/// The files of one set that lie together in a folder. One that is not there has an empty path.
struct MnistFiles {
  const MnistTraits* set = nullptr;
  std::filesystem::path folder;
  std::array<std::filesystem::path, mnist_parts.size()> paths;

  [[nodiscard]] std::ptrdiff_t count() const {
    return std::count_if(paths.begin(), paths.end(), [](const auto& p) { return !p.empty(); });
  }
};

/// A file that is already inflated is preferred, being quicker to read.
inline MnistFiles mnist_files_in(const std::filesystem::path& folder, const MnistTraits& set) {
  MnistFiles files{&set, folder, {}};
  std::error_code ignored;
  for (std::size_t k = 0; k < mnist_parts.size(); ++k) {
    for (const char* suffix : {".gz", ""}) {
      for (const char joint : {'.', '-'}) {
        const std::filesystem::path path = folder / (mnist_parts.at(k).name(set, joint) + suffix);
        if (is_regular_file(path, ignored)) files.paths.at(k) = path;
      }
    }
  }
  return files;
}

/// The fullest set of files under `root`: in torchvision's folders, in the one that EMNIST's
/// archive unpacks to, or in `root` itself. A folder that bears the set's name wins a tie.
inline MnistFiles find_mnist_files(const std::filesystem::path& root, const MnistTraits& set) {
  MnistFiles best{&set, root, {}};
  for (const std::filesystem::path& base : {root / set.folder, root}) {
    for (const std::filesystem::path& folder : {base, base / "raw", base / "gzip"}) {
      const MnistFiles files = mnist_files_in(folder, set);
      if (files.count() > best.count()) best = files;
    }
  }
  return best;
}

/// The files of the set of this kind, or of the only set there is. Fails unless all four are there.
inline MnistFiles require_mnist_files(const std::filesystem::path& root,
                                      std::optional<MnistKind> kind) {
  const Origin origin("read_mnist", root);
  std::error_code ignored;
  origin.require(is_directory(root, ignored), "there is no such folder");
  MnistFiles best = find_mnist_files(root, traits_of(kind.value_or(MnistKind::mnist)));
  for (std::size_t k = 1; !kind && k < mnist_family.size(); ++k) {
    const MnistFiles other = find_mnist_files(root, mnist_family.at(k));
    if (other.count() == std::ssize(mnist_parts) && other.count() == best.count() &&
        other.paths != best.paths) {
      origin.fail("it holds more than one data set, with {} and {}; set .kind",
                  path_text(best.paths[0]), path_text(other.paths[0]));
    }
    if (other.count() > best.count()) best = other;
  }
  std::string absent;
  for (std::size_t k = 0; k < mnist_parts.size(); ++k) {
    if (best.paths.at(k).empty())
      absent += (absent.empty() ? "" : ", ") + mnist_parts.at(k).name(*best.set);
  }
  origin.require(absent.empty(), "it lacks {}, gzipped or not. download_mnist can fetch MNIST",
                 absent);
  return best;
}

/// Reads the header of a file of images or labels, and checks it against the file's length.
inline ArrayHeader read_mnist_header(Input& input, MnistPart part) {
  const ArrayHeader header = read_idx_header(input);
  input.origin().require(
      header.dtype == dtype_of<std::uint8_t>() && header.shape.size() == (part.labels ? 1 : 3),
      "it holds {} of shape [{}], not the bytes of {}", header.dtype.name,
      extents_text(header.shape), part.labels ? "n labels" : "n images");
  input.expect(header.bytes());
  return header;
}

}  // namespace detail
}  // namespace pleach
