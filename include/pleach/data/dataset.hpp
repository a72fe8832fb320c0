// Inputs and outputs whose rows belong together.
#pragma once

#include <pleach/batch/batch.hpp>
#include <pleach/batch/stacked.hpp>
#include <pleach/core/error.hpp>
#include <pleach/core/index_list.hpp>
#include <pleach/core/types.hpp>
#include <pleach/tree/print.hpp>
#include <pleach/tree/traits.hpp>

#include <fmt/format.h>

#include <cstddef>
#include <iosfwd>
#include <span>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace pleach {
namespace detail {

template <class B>
inline constexpr bool is_present = !std::is_same_v<B, None>;

template <class B>
struct HalfTraits;
template <class B>
Index row_width(const B& batch);
template <class B>
Shape batch_shape(const B& batch);

}  // namespace detail

/// One row of a Dataset, as `vmap` passes it to a function that takes a single argument.
template <class Input, class Output>
struct Example {
  Input x;   ///< A row of X, or `none`.
  Output y;  ///< A row of y, or `none`.
};

/// Inputs X and outputs y with the same number of rows. Each is a matrix, a vector, a `Stacked`, a
/// std::vector, or absent: `Dataset{X, y}`, `Dataset{X}`, `Dataset{none, y}`. It owns its data, and
/// is a batch and a tree.
template <class Inputs = Matrix<double>, class Outputs = None>
class Dataset {
  static_assert(
      (Batch<Inputs> || !detail::is_present<Inputs>) &&
          (Batch<Outputs> || !detail::is_present<Outputs>),
      "pleach: each half of a Dataset must be a matrix, a Stacked, a std::vector or none");

 public:
  /// No rows. It joins with a dataset of any width.
  Dataset() = default;

  /// Throws if the numbers of rows differ.
  Dataset(Inputs X, Outputs y) : X_(std::move(X)), y_(std::move(y)) { require_rows(); }

  /// Inputs alone.
  explicit Dataset(Inputs X)
    requires(!detail::is_present<Outputs>)
      : X_(std::move(X)) {}

  /// The same data in other storage, such as the other order.
  template <class OtherInputs, class OtherOutputs>
  explicit Dataset(const Dataset<OtherInputs, OtherOutputs>& other)
      : X_(detail::as_owned<Inputs>(other.X())), y_(detail::as_owned<Outputs>(other.y())) {}

  /// The inputs, a row for each example. A temporary gives a value.
  [[nodiscard]] const Inputs& X() const& { return X_; }
  [[nodiscard]] Inputs X() && { return std::move(X_); }
  [[nodiscard]] Inputs X() const&& { return X_; }

  /// The outputs, a row for each example. A temporary gives a value.
  [[nodiscard]] const Outputs& y() const& { return y_; }
  [[nodiscard]] Outputs y() && { return std::move(y_); }
  [[nodiscard]] Outputs y() const&& { return y_; }

  /// X (0) or y (1), for structured bindings: `for (const auto& [X, y] : loader)`.
  template <std::size_t I>
  [[nodiscard]] const auto& get() const {
    return std::get<I>(std::tie(X_, y_));
  }

  /// The number of rows.
  [[nodiscard]] Index n() const {
    return detail::is_present<Inputs> ? XTraits::size(X_) : YTraits::size(y_);
  }

  /// How many numbers a row of X holds; 0 if X is absent.
  [[nodiscard]] Index in_dim() const { return detail::row_width(X_); }

  /// How many numbers a row of y holds; 0 if y is absent.
  [[nodiscard]] Index out_dim() const { return detail::row_width(y_); }

  /// Whether both X and y are present.
  [[nodiscard]] static constexpr bool is_supervised() {
    return detail::is_present<Inputs> && detail::is_present<Outputs>;
  }

  /// Whether exactly one of X and y is absent.
  [[nodiscard]] static constexpr bool is_unsupervised() {
    return detail::is_present<Inputs> != detail::is_present<Outputs>;
  }

  /// A copy of the given rows.
  [[nodiscard]] auto take(const IndexList& rows) const { return pleach::take(*this, rows); }

  /// A copy of `count` rows, starting at `first`.
  [[nodiscard]] auto slice(Index first, Index count) const {
    return pleach::slice(*this, first, count);
  }

  /// These rows, then the other's. Throws if the widths differ.
  template <class OtherInputs, class OtherOutputs>
  [[nodiscard]] auto operator+(const Dataset<OtherInputs, OtherOutputs>& other) const {
    constexpr bool same_halves = detail::is_present<Inputs> == detail::is_present<OtherInputs> &&
                                 detail::is_present<Outputs> == detail::is_present<OtherOutputs>;
    static_assert(same_halves, "pleach: datasets can be added only if the same halves are present");
    if constexpr (same_halves) return pleach::concat(*this, other);
  }

  /// Appends rows, copying all. To join many datasets, use `concat`, which copies each row once.
  template <class OtherInputs, class OtherOutputs>
  Dataset& operator+=(const Dataset<OtherInputs, OtherOutputs>& other) {
    return *this = *this + other;
  }

  /// Prints what fmt does.
  template <class Traits>
  friend std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                                      const Dataset& data) {
    return out << fmt::format("{}", data);
  }

 private:
  friend TreeTraits<Dataset>;
  friend BatchTraits<Dataset>;
  using XTraits = detail::HalfTraits<Inputs>;
  using YTraits = detail::HalfTraits<Outputs>;

  void require_rows() const {
    if constexpr (is_supervised()) {
      if (pleach::batch_size(X_) == pleach::batch_size(y_)) return;
      detail::fail("Dataset: the rows disagree: X is {} and y is {}",
                   detail::batch_shape(X_).text(), detail::batch_shape(y_).text());
    }
  }

  Inputs X_;
  Outputs y_;
};

namespace detail {

/// The BatchTraits of one half of a Dataset, which may be absent.
template <class B>
struct HalfTraits : BatchTraits<B> {};

template <>
struct HalfTraits<None> {
  static Index size(None /*half*/) { return 0; }
  static None take(None /*half*/, std::span<const Index> /*rows*/) { return none; }
  static auto reader(None /*half*/) {
    return [](Index /*i*/) { return none; };
  }
};

/// The type in which a Dataset holds a B.
template <class B>
struct DatasetPart : Type<B> {};

template <Batch B>
  requires Dense<B>
struct DatasetPart<B> : Type<OwnedBatch<B>> {};

/// The numbers in one row: a matrix's columns, or all the coefficients of an element.
template <class B>
Index row_width([[maybe_unused]] const B& batch) {
  Index width = 0;
  if constexpr (Dense<B>) {
    width = batch.cols();
  } else if constexpr (is_instance<B, Stacked>) {
    walk(
        Path("Dataset"), [&](const Path& /*path*/, const auto& leaf) { width += leaf.cols(); },
        batch);
  } else if constexpr (requires { requires Tree<decltype(batch[0])>; }) {
    const auto add = [&](const Path& /*path*/, const auto& leaf) {
      width += shape_of(leaf).size();
    };
    if (!batch.empty()) {
      walk(Path("Dataset"), add, static_cast<const typename B::value_type&>(batch[0]));
    }
  } else if constexpr (TupleOrPair<B>) {
    width = std::apply([](const auto&... part) { return (row_width(part) + ...); }, batch);
  }
  return width;
}

template <class B>
Shape batch_shape(const B& batch) {
  return {HalfTraits<B>::size(batch), row_width(batch)};
}

}  // namespace detail

template <class X, class Y>
Dataset(X, Y)
    -> Dataset<typename detail::DatasetPart<X>::type, typename detail::DatasetPart<Y>::type>;

template <class X>
Dataset(X) -> Dataset<typename detail::DatasetPart<X>::type, None>;

template <class X, class Y>
Dataset(Dataset<X, Y>) -> Dataset<X, Y>;

/// The paths are "X" and "y". A map need not keep the rows in step, so rebuilding does not check.
template <class Inputs, class Outputs>
struct TreeTraits<Dataset<Inputs, Outputs>> {
  static std::string_view name(std::size_t i) { return i == 0 ? "X" : "y"; }
  static auto children(auto& data) { return std::tie(data.X_, data.y_); }

  static Dataset<Inputs, Outputs> rebuild(const auto& /*like*/, Inputs X, Outputs y) {
    Dataset<Inputs, Outputs> data;
    data.X_ = std::move(X);
    data.y_ = std::move(y);
    return data;
  }
};

/// Rows are taken from both halves alike. An element is an `Example`.
template <class Inputs, class Outputs>
struct BatchTraits<Dataset<Inputs, Outputs>> {
  using Data = Dataset<Inputs, Outputs>;

  static Index size(const Data& data) {
    data.require_rows();
    return data.n();
  }

  static auto take(const Data& data, std::span<const Index> rows) {
    return pleach::Dataset(Data::XTraits::take(data.X_, rows), Data::YTraits::take(data.y_, rows));
  }

  static Data concat(std::span<const Data* const> parts) {
    for (const Data* part : parts) part->require_rows();
    return {concat_half(parts, "X", &Data::X_), concat_half(parts, "y", &Data::y_)};
  }

  static auto reader(const Data& data) {
    return detail::read_jointly<Example>(Data::XTraits::reader(data.X_),
                                         Data::YTraits::reader(data.y_));
  }

  /// The halves that are present, which `vmap` can pass as separate arguments.
  static auto spread(const Data& data) {
    data.require_rows();
    if constexpr (Data::is_supervised()) {
      return std::tie(data.X_, data.y_);
    } else {
      return std::tie(std::get<detail::is_present<Inputs> ? 0 : 1>(std::tie(data.X_, data.y_)));
    }
  }

 private:
  template <class B>
  static B concat_half([[maybe_unused]] std::span<const Data* const> parts,
                       [[maybe_unused]] std::string_view name, [[maybe_unused]] B Data::* half) {
    if constexpr (detail::is_present<B>) {
      try {
        return detail::concat_picked(parts, [&](const Data& part) -> auto& { return part.*half; });
      } catch (const Error& error) {
        throw Error(fmt::format("{}, in the datasets' {}", error.what(), name));
      }
    } else {
      return {};
    }
  }
};

}  // namespace pleach

template <class Inputs, class Outputs>
struct std::tuple_size<pleach::Dataset<Inputs, Outputs>> : std::integral_constant<std::size_t, 2> {
};

template <std::size_t I, class Inputs, class Outputs>
struct std::tuple_element<I, pleach::Dataset<Inputs, Outputs>>
    : std::tuple_element<I, const std::pair<Inputs, Outputs>> {};

// Without this, <fmt/ranges.h> would offer a second formatter.
FMT_BEGIN_NAMESPACE
template <typename T, typename Char>
struct is_tuple_formattable;
template <class Inputs, class Outputs, class Char>
struct is_tuple_formattable<pleach::Dataset<Inputs, Outputs>, Char> : std::false_type {};
FMT_END_NAMESPACE

/// Prints the sizes, then the data, abridged.
template <class Inputs, class Outputs>
struct fmt::formatter<pleach::Dataset<Inputs, Outputs>> : pleach::detail::TreeFormatter {
  auto format(const pleach::Dataset<Inputs, Outputs>& data, fmt::format_context& context) const {
    return fmt::format_to(context.out(), "Dataset(n = {}, in_dim = {}, out_dim = {}) {}", data.n(),
                          data.in_dim(), data.out_dim(), text_of(data));
  }
};
