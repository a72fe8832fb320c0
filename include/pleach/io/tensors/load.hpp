// Loading a tree from safetensors, by matching leaf paths to tensor names.
#pragma once

#include <pleach/batch/stacked.hpp>
#include <pleach/io/tensors/safetensors.hpp>

#include <fmt/format.h>

#include <algorithm>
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

/// What a safetensors file says of one tensor.
struct TensorInfo {
  std::string name;          ///< The path of its leaf.
  std::string dtype;         ///< As safetensors spells it: "F32", "BF16", "I64", "BOOL", ...
  std::vector<Index> shape;  ///< Outermost axis first. A number has none.

  friend bool operator==(const TensorInfo&, const TensorInfo&) = default;
};

namespace detail {
template <class T>
T load_tree(Input& input, const T& like, const LoadOptions& options);
}  // namespace detail

/// A copy of `like` whose leaves, enums, strings and static data come from a safetensors file,
/// matched by path and not by order. An empty leaf takes the file's shape, and an empty vector, map
/// or optional its children. Throws an Error that names each missing, extra or mismatched tensor.
template <class T>
[[nodiscard]] T load(const std::filesystem::path& path, const T& like,
                     const LoadOptions& options = {}) {
  detail::Input input("load", path, options.limits);
  return detail::load_tree(input, like, options);
}

/// The name, type and shape of each tensor in a safetensors file, by name. No data is read.
[[nodiscard]] inline std::vector<TensorInfo> list_tensors(const std::filesystem::path& path,
                                                          const Limits& limits = {}) {
  detail::Input input("list_tensors", path, limits);
  std::vector<TensorInfo> tensors;
  for (detail::StoredTensor& tensor : detail::read_tensor_index(input).tensors) {
    if (tensor.dtype_name == "C64") tensor.array.shape.pop_back();  // parse_tensor added that axis.
    tensors.push_back(
        {std::move(tensor.name), std::move(tensor.dtype_name), std::move(tensor.array.shape)});
  }
  std::sort(tensors.begin(), tensors.end(),
            [](const auto& a, const auto& b) { return a.name < b.name; });
  return tensors;
}

/// The text that a safetensors file carries beside its tensors, none of which is read.
[[nodiscard]] inline Metadata read_metadata(const std::filesystem::path& path,
                                            const Limits& limits = {}) {
  detail::Input input("read_metadata", path, limits);
  Metadata metadata = detail::read_tensor_index(input).metadata;
  metadata.erase(detail::outline_key);
  return metadata;
}

namespace detail {

/// What matching needs to know of a leaf, with its type erased.
struct LeafRequest {
  ArrayHeader saved;  ///< What `save` would write for it.
  bool complex = false;
  Shape shape;
  bool (*admits)(Shape) = nullptr;
  std::any (*read)(Input&, const ArrayHeader&, const Origin&) = nullptr;
  bool required = true;  ///< Only format 2 is sure to hold static values.
};

template <class S>
std::any read_tensor(Input& input, const ArrayHeader& header, const Origin& origin) {
  Matrix<S> values(header.rows(), header.cols());
  read_rows(input, header, values, origin);
  return values;
}

/// Whether every value arrives unchanged. Integers are checked one by one as they are read.
constexpr bool converts_exactly(const Dtype& from, const Dtype& to) {
  const auto integer = [](const Dtype& type) { return type.kind == 'i' || type.kind == 'u'; };
  const bool floating = from.kind == 'f' || from.kind == 'B';
  return from == to || (integer(from) && integer(to)) ||
         (floating && to.kind == 'f' && from.size < to.size);
}

/// Removes and returns the first entry with this key, which `extract(key)` may not choose.
template <class Multimap>
typename Multimap::node_type extract_first(Multimap& entries, const std::string& key) {
  const auto [first, last] = entries.equal_range(key);
  return first == last ? typename Multimap::node_type{} : entries.extract(first);
}

/// Matches leaves to tensors, reports every fault at once, and then reads in the file's order.
class TensorLoader {
 public:
  TensorLoader(Input& input, const LoadOptions& options)
      : input_(&input), options_(&options), index_(read_tensor_index(input)) {
    const std::string& format =
        index_.metadata.try_emplace(format_key, format_of_leaves).first->second;
    has_statics_ = format == format_with_statics;
    input.origin().require(has_statics_ || format == format_of_leaves,
                           "it has format {}, and this release reads up to {}: upgrade pleach",
                           excerpt(format), format_with_statics);
    outline_ = parse_outline(index_.metadata[outline_key], input.origin());
    for (const StoredTensor& tensor : index_.tensors) names_.insert(tensor.name);
  }

  /// Asks for the tensor of a leaf.
  template <class L>
  void request(const Path& path, const L& leaf, Role role) {
    LeafRequest wanted{tensor_header(leaf),
                       is_complex_leaf<L>,
                       role == Role::text ? Shape{0, 1} : shape_of(leaf),
                       &admits<L>,
                       &read_tensor<StoredScalar<L>>,
                       has_statics_ || role == Role::leaf};
    const auto [where, is_new] = requests_.emplace(path.text(), std::move(wanted));
    if (!is_new) input_->origin().fail("two leaves have the path {}", excerpt(where->first, 200));
  }

  /// The collection whose children are to be loaded: `like` or, if that is empty, one with the
  /// file's keys.
  template <class T>
  const T* collection(const Path& path, const T& like) {
    // A bound on the depth to which a file can grow a recursive type.
    constexpr std::size_t longest_path = 2048;
    const std::string name = path.text();
    const auto saved = extract_first(outline_, outline_name<T>(path));
    const T* node = &like;
    if (Collection<T>::children(like).size() == 0 && name.size() <= longest_path) {
      T grown = with_keys(like, saved ? saved.mapped() : keys_shown<T>(name, names_));
      node = std::any_cast<T>(&grown_.emplace(name, std::move(grown))->second);
    }
    if (saved && !keys_agree(saved.mapped(), keys_of(*node))) other_keys_.push_back(name);
    return node;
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

  /// `like` with all that was read.
  template <class T>
  T restore(const Path& path, const T& like) {
    if constexpr (kind_of<T> == Kind::leaf) {
      return take(path.text(), like);
    } else if constexpr (std::is_enum_v<T>) {
      return static_cast<T>(take(path.text(), as_leaf(like)));
    } else if constexpr (Text<T>) {
      return take_text(path, like);
    } else if constexpr (is_static_data<T>) {
      return T{restore(path, *like)};
    } else if constexpr (kind_of<T> == Kind::record || kind_of<T> == Kind::collection) {
      if constexpr (StoredCollection<T>) {
        if (Collection<T>::children(like).size() == 0) {
          const auto grown = extract_first(grown_, path.text());
          if (grown) return restore_children(path, std::any_cast<const T&>(grown.mapped()));
        }
      }
      return restore_children(path, like);
    } else {
      return like;
    }
  }

 private:
  template <class T>
  T restore_children(const Path& path, const T& like) {
    auto&& children = children_of(like);
    T node = assemble<T>(like, [&]<class At>(At at) {
      return restore<ChildAt<T, At>>(Path(path, step_to<T>(children, at)), child_at(children, at));
    });
    if constexpr (is_instance<T, Stacked>) {
      // A Stacked's size is not loaded, so an empty one would hide the rows read into its columns.
      if (like.empty()) Columns::require_size(path, node, 0);
    }
    return node;
  }

  template <class T>
  T take_text(const Path& path, const T& like) {
    const auto own = as_leaf(like);
    const auto units = take(path.text(), own);
    if constexpr (is_instance<T, std::basic_string>) {
      return T(units.data(), units.data() + units.size());
    } else {
      if (same_static(units, own)) return like;
      input_->origin().fail(
          "it holds other text for {}, which only refers to its own: make that a std::string",
          path.quoted());
    }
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

  [[nodiscard]] bool keys_agree(ChildKeys saved, ChildKeys own) const {
    std::sort(saved.begin(), saved.end());
    std::sort(own.begin(), own.end());
    return (options_->ignore_extra || std::ranges::includes(own, saved)) &&
           (options_->ignore_missing || std::ranges::includes(saved, own));
  }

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
    if (array.dtype.size == 0 || (tensor.dtype_name == "C64" && !leaf.complex)) {
      return fmt::format("has the dtype {}, which its leaf cannot take",
                         excerpt(tensor.dtype_name));
    }
    const std::optional<Shape> shape = fitting_shape(array, leaf);
    if (!shape) {
      return fmt::format("has the shape [{}] in the file and [{}] in the tree (see .resize)",
                         extents_text(array.shape), extents_text(leaf.saved.shape));
    }
    if (!options_->convert && !converts_exactly(array.dtype, leaf.saved.dtype)) {
      return fmt::format("is {} in the file and {} in the tree (see .convert)", tensor.dtype_name,
                         leaf.saved.dtype.name);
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
    const auto wanted = [&](std::string_view name) {
      return requests_.contains(std::string(name));
    };
    // With no tensor matched, ignoring the others would hand back `like` as if it had been loaded.
    const bool none = std::ranges::none_of(names_, wanted);
    for (StoredTensor& tensor : index_.tensors) {
      if (const auto request = requests_.find(tensor.name); request != requests_.end()) {
        if (const auto fault = adapt(tensor, request->second)) note(tensor.name, *fault);
      } else if (none || !options_->ignore_extra) {
        note(tensor.name,
             none ? "is extra" : "is extra: the tree has no such leaf (see .ignore_extra)");
      }
    }
    for (const auto& [name, request] : requests_) {
      if (!request.required || names_.contains(name) || (options_->ignore_missing && !none))
        continue;
      note(name,
           none ? "is missing from the file" : "is missing from the file (see .ignore_missing)");
    }
    if (count == 0) {
      for (const auto& name : other_keys_) note(name, "has other children in the file");
    }
    if (count > most_shown) faults += fmt::format("\n  and {} more", count - most_shown);
    if (count > 0 && (!std::ranges::all_of(names_, wanted) || !other_keys_.empty())) {
      faults +=
          "\nThe tree that is given sets each vector's length and each map's keys, unless they "
          "are empty and their children have a default constructor.";
    }
    input_->origin().require(count == 0, "{}:{}",
                             none ? "no tensor in the file matches a leaf of the tree"
                                  : "the file does not match the tree",
                             faults);
  }

  Input* input_;
  const LoadOptions* options_;
  TensorIndex index_;
  bool has_statics_ = false;
  Outline outline_;
  std::set<std::string_view> names_;
  std::map<std::string, LeafRequest> requests_;
  std::multimap<std::string, std::any> grown_;  // The collections that took the file's keys.
  std::vector<std::string> other_keys_;         // The collections that differ from the outline.
  std::map<std::string, std::any> values_;      // Each is a Matrix of its leaf's StoredScalar.
};

template <class T>
T load_tree(Input& input, const T& like, const LoadOptions& options) {
  const Path root("load");
  TensorLoader loader(input, options);
  visit_stored([&](const auto&... leaf) { loader.request(leaf...); },
               [&](const auto&... node) { return loader.collection(node...); }, root, like);
  loader.read();
  return loader.restore(root, like);
}

}  // namespace detail

}  // namespace pleach
