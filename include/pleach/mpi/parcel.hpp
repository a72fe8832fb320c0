// Values as bytes, for ranks that run one program on one kind of processor.
#pragma once

#include <pleach/batch/stacked.hpp>
#include <pleach/core/types.hpp>
#include <pleach/tree/traverse.hpp>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

namespace pleach::detail {

/// Matrices, batches and trees, which are taken out in the order in which they were put in.
class Parcel {
 public:
  std::vector<std::byte> bytes;

  template <class T>
  static Parcel of(const T& value) {
    Parcel parcel;
    parcel.put(value);
    return parcel;
  }

  template <class T>
  void put(const T& value) {
    transfer(value);
  }

  template <class T>
  T take() {
    T value{};
    transfer(value);
    return value;
  }

 private:
  /// Writes a const value, and reads any other, so that each type is described once.
  template <class T>
  void transfer([[maybe_unused]] T& value) {
    using Plain = std::remove_const_t<T>;
    constexpr bool reading = !std::is_const_v<T>;
    if constexpr (std::is_arithmetic_v<Plain> || std::is_enum_v<Plain>) {
      copy(std::span(&value, 1));
    } else if constexpr (Dense<Plain>) {
      [[maybe_unused]] const Index rows = header<reading>(value.rows());
      [[maybe_unused]] const Index cols = header<reading>(value.cols());
      if constexpr (reading) value.resize(rows, cols);
      copy(std::span(value.data(), to_size(value.size())));
    } else if constexpr (is_instance<Plain, std::vector> || std::is_same_v<Plain, std::string>) {
      using Element = typename Plain::value_type;
      if constexpr (reading) value.clear();
      for (std::size_t k = 0, size = header<reading>(value.size()); k < size; ++k) {
        if constexpr (reading) {
          value.push_back(take<Element>());
        } else {
          put<Element>(value[k]);
        }
      }
    } else if constexpr (is_instance<Plain, std::optional>) {
      const bool present = header<reading>(value.has_value());
      if constexpr (reading) value = present ? Plain(std::in_place) : Plain();
      if (present) transfer(*value);
    } else if constexpr (is_instance<Plain, Stacked> && reading) {
      value = pleach::stack(take<std::vector<typename Plain::value_type>>());
    } else if constexpr (is_instance<Plain, Stacked>) {
      put(pleach::unstack(value));
    } else if constexpr (is_instance<Plain, Static>) {
      transfer(*value);
    } else if constexpr (kind_of<Plain> == Kind::record || is_std_array<Plain>) {
      for_each_child(
          Path("mpi"), [this](const Path& /*path*/, auto& child) { this->transfer(child); }, value);
    } else {
      static_assert(std::is_empty_v<Plain>,
                    "pleach: this batch cannot pass between ranks: it may hold numbers, enums, "
                    "strings, Eigen matrices, and vectors, optionals and structs of those");
    }
  }

  /// Writes a size or a flag and returns it, or when reading returns the one that was written.
  template <bool Reading, class T>
  T header(T value) {
    copy(std::span<std::conditional_t<Reading, T, const T>>(&value, 1));
    return value;
  }

  template <class T>
  void copy(std::span<T> values) {
    const std::size_t size = values.size_bytes();
    if constexpr (std::is_const_v<T>) {
      bytes.resize(bytes.size() + size);
      std::copy_n(std::as_bytes(values).data(), size, bytes.data() + (bytes.size() - size));
    } else {
      std::copy_n(bytes.data() + position_, size, std::as_writable_bytes(values).data());
      position_ += size;
    }
  }

  std::size_t position_ = 0;
};

}  // namespace pleach::detail
