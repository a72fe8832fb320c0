// The path from the root to a node. It lives on the stack, and becomes text only when needed.
#pragma once

#include <pleach/core/error.hpp>

#include <fmt/format.h>

#include <cstddef>
#include <string>
#include <string_view>

namespace pleach::detail {

/// One part of a path: `spell(key, index)` is its text. An empty part is left out.
struct Step {
  std::string (*spell)(const void* key, std::size_t index) = nullptr;
  const void* key = nullptr;
  std::size_t index = 0;

  [[nodiscard]] std::string text() const { return spell == nullptr ? "" : spell(key, index); }
};

inline Step numbered_step(std::size_t index) {
  return {[](const void* /*key*/, std::size_t i) { return fmt::to_string(i); }, nullptr, index};
}

inline Step named_step(const char* name) {
  return {
      [](const void* key, std::size_t /*i*/) { return std::string(static_cast<const char*>(key)); },
      name};
}

class Path {
 public:
  /// The root, for the operation that error messages will name.
  explicit Path(const char* operation) : step_{nullptr, operation, 0} {}
  Path(const Path& parent, Step step) : parent_(&parent), step_(step) {}

  /// The parts joined by dots: "layers.0.weight".
  [[nodiscard]] std::string text() const {
    if (parent_ == nullptr) return {};
    const std::string head = parent_->text();
    const std::string tail = step_.text();
    return head.empty() || tail.empty() ? head + tail : head + '.' + tail;
  }

  /// The path as a message puts it.
  [[nodiscard]] std::string quoted() const {
    const std::string path = text();
    return path.empty() ? "the root" : '"' + path + '"';
  }

  [[nodiscard]] std::string_view operation() const {
    return parent_ == nullptr ? static_cast<const char*>(step_.key) : parent_->operation();
  }

 private:
  const Path* parent_ = nullptr;
  Step step_;
};

}  // namespace pleach::detail
