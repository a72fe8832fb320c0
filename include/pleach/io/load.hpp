// Loading a tree from safetensors, by matching leaf paths to tensor names.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/io/array.hpp>
#include <pleach/io/element.hpp>
#include <pleach/io/input.hpp>
#include <pleach/io/limits.hpp>
#include <pleach/io/origin.hpp>
#include <pleach/io/save.hpp>
#include <pleach/io/tensor_index.hpp>
#include <pleach/tree/leaf.hpp>
#include <pleach/tree/path.hpp>
#include <pleach/tree/traverse.hpp>

#include <fmt/format.h>

#include <any>
#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace pleach {

/// Options of `load`. Each but the last turns one kind of error into a choice.
struct LoadOptions {
  /// Pass over tensors for which the tree has no leaf.
  bool ignore_extra = false;
  /// Keep the value of a leaf for which the file has no tensor.
  bool ignore_missing = false;
  /// Take any shape that a leaf's type can hold, as an empty leaf always does.
  bool resize = false;
  /// Round floats to a narrower type, and convert between floats and integers.
  bool convert = false;
  /// Bounds on the file's size.
  Limits limits{};
};

namespace detail {

/// What matching needs to know of a leaf, with its type erased.
struct LeafRequest {
  Element element;
  bool complex = false;
  Shape shape;
  Extents extents;  ///< The shape that `save` would give it.
  bool (*admits)(Shape) = nullptr;
  std::any (*read)(Input&, const ArrayHeader&, const Origin&) = nullptr;
};

template <class S>
std::any read_tensor(Input& input, const ArrayHeader& header, const Origin& origin) {
  Matrix<S> values(header.rows(), header.cols());
  read_rows(input, header, values, origin);
  return values;
}

/// Whether every value arrives unchanged. Integers are checked one by one as they are read.
constexpr bool converts_exactly(const Element& from, const Element& to) {
  const auto integer = [](const Element& e) { return e.kind == 'i' || e.kind == 'u'; };
  const bool floating = from.kind == 'f' || from.kind == 'B';
  return from == to || (integer(from) && integer(to)) ||
         (floating && to.kind == 'f' && from.size < to.size);
}

/// Matches leaves to tensors, reports every fault at once, and then reads in the file's order.
class TensorLoader {
 public:
  TensorLoader(Input& input, const LoadOptions& options)
      : input_(&input), options_(&options), index_(read_tensor_index(input)) {
    const auto version = index_.metadata.find(format_key);
    if (version != index_.metadata.end() && version->second != format_version) {
      input.origin().fail("it has format {}, and this release reads format {}: upgrade pleach",
                          excerpt(version->second), format_version);
    }
  }

  template <class L>
  void request(std::string name, const L& leaf) {
    ArrayHeader header = tensor_header(leaf);
    LeafRequest wanted{header.element,          is_complex_leaf<L>, shape_of(leaf),
                       std::move(header.shape), &admits<L>,         &read_tensor<StoredScalar<L>>};
    const auto [where, is_new] = requests_.emplace(std::move(name), std::move(wanted));
    if (!is_new) input_->origin().fail("two leaves have the path {}", excerpt(where->first, 200));
  }

  void read() {
    match();
    for (const StoredTensor& tensor : index_.tensors) {
      const auto request = requests_.find(tensor.name);
      if (request == requests_.end()) {
        input_->skip(tensor.end - tensor.begin);
      } else {
        const Origin origin = input_->origin().within("tensor " + excerpt(tensor.name, 200));
        values_[tensor.name] = request->second.read(*input_, tensor.array, origin);
      }
    }
    input_->finish();
  }

  /// The leaf that was read for this path, or else `like`.
  template <class L>
  L take(const std::string& name, const L& like) {
    const auto node = values_.extract(name);
    if (node.empty()) return like;
    auto& values = std::any_cast<Matrix<StoredScalar<L>>&>(node.mapped());
    if constexpr (is_complex_leaf<L>) {
      const Index rows = values.rows();
      return generate_leaf<L>({rows, values.cols() / 2}, [&](Index k) {
        return ScalarOf<L>(values(k % rows, 2 * (k / rows)),
                           values(k % rows, (2 * (k / rows)) + 1));
      });
    } else if constexpr (std::is_same_v<Storage<L>, Matrix<ScalarOf<L>>>) {
      return leaf_from<L>(std::move(values));
    } else {
      return generate_leaf<L>(shape_of(values), [&](Index k) { return values.data()[k]; });
    }
  }

 private:
  /// The shape that a leaf would take from a tensor: later axes are flattened, and a tensor of one
  /// axis may be a column or a row.
  [[nodiscard]] std::optional<Shape> fitting_shape(ArrayHeader array,
                                                   const LeafRequest& leaf) const {
    if (leaf.complex) {
      if (array.shape.empty() || array.shape.back() != 2) return std::nullopt;
      array.shape.pop_back();
    }
    const bool any = options_->resize || leaf.shape.size() == 0;
    const Shape upright{array.rows(), array.cols()};
    for (const Shape shape :
         {upright, array.shape.size() == 1 ? Shape{1, array.rows()} : upright}) {
      if (any ? leaf.admits(shape) : shape == leaf.shape) return shape;
    }
    return std::nullopt;
  }

  /// Why a tensor cannot go into its leaf. If it can, it is given the leaf's rows and columns.
  std::optional<std::string> adapt(StoredTensor& tensor, const LeafRequest& leaf) const {
    ArrayHeader& array = tensor.array;
    if (array.element.size == 0 || (tensor.dtype == "C64" && !leaf.complex)) {
      return fmt::format("has the dtype {}, which its leaf cannot take", excerpt(tensor.dtype));
    }
    const std::optional<Shape> shape = fitting_shape(array, leaf);
    if (!shape) {
      return fmt::format("has the shape [{}] in the file and [{}] in the tree (see .resize)",
                         extents_text(array.shape), extents_text(leaf.extents));
    }
    if (!options_->convert && !converts_exactly(array.element, leaf.element)) {
      return fmt::format("is {} in the file and {} in the tree (see .convert)", tensor.dtype,
                         leaf.element.name);
    }
    array.shape = {shape->rows, shape->cols * (leaf.complex ? 2 : 1)};
    return std::nullopt;
  }

  void match() {
    constexpr std::size_t most_shown = 50;
    std::string faults;
    std::size_t count = 0;
    const auto note = [&](std::string_view name, std::string_view fault) {
      if (++count > most_shown) return;
      faults += fmt::format("\n  {} {}", name.empty() ? "the root" : excerpt(name, 200), fault);
    };
    std::set<std::string_view> stored;
    bool extra = false;
    for (StoredTensor& tensor : index_.tensors) {
      stored.insert(tensor.name);
      if (const auto request = requests_.find(tensor.name); request != requests_.end()) {
        if (const auto fault = adapt(tensor, request->second)) note(tensor.name, *fault);
      } else if (!options_->ignore_extra) {
        note(tensor.name, "is extra: the tree has no such leaf (see .ignore_extra)");
        extra = true;
      }
    }
    for (const auto& [name, request] : requests_) {
      if (!options_->ignore_missing && !stored.contains(name)) {
        note(name, "is missing from the file (see .ignore_missing)");
      }
    }
    if (count > most_shown) faults += fmt::format("\n  and {} more", count - most_shown);
    if (extra) faults += "\nThe tree that is given sets each vector's length and each map's keys.";
    input_->origin().require(count == 0, "the file does not match the tree:{}", faults);
  }

  Input* input_;
  const LoadOptions* options_;
  TensorIndex index_;
  std::map<std::string, LeafRequest> requests_;
  std::map<std::string, std::any> values_;  // Each is a Matrix of its leaf's StoredScalar.
};

template <class T>
T load_tree(Input& input, const T& like, const LoadOptions& options) {
  TensorLoader loader(input, options);
  walk(
      Path("load"), [&](const Path& at, const auto& leaf) { loader.request(at.text(), leaf); },
      like);
  loader.read();
  const auto take = [&](auto /*type*/, const Path& at, const auto& leaf) {
    return loader.take(at.text(), leaf);
  };
  return build<T>(Path("load"), take, like);
}

}  // namespace detail

/// A copy of `like` whose leaves come from a safetensors file, matched by path and not by order.
/// `like` gives what the file does not hold: strings and other static members, the keys of maps and
/// the lengths of vectors. Throws an Error that names each missing, extra or mismatched tensor.
template <class T>
[[nodiscard]] T load(const std::filesystem::path& path, const T& like,
                     const LoadOptions& options = {}) {
  detail::Input input("load", path, options.limits);
  return detail::load_tree(input, like, options);
}

/// The text that a safetensors file carries beside its tensors, none of which is read.
[[nodiscard]] inline Metadata read_metadata(const std::filesystem::path& path,
                                            const Limits& limits = {}) {
  detail::Input input("read_metadata", path, limits);
  return detail::read_tensor_index(input).metadata;
}

}  // namespace pleach
