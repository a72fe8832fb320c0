// The hyperparameters that a name in a fit's options stands for.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/types.hpp>
#include <pleach/kernel/functions/algebra.hpp>

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace pleach::detail {

/// Adds the path of each term of a kernel's outermost sum, from left to right.
template <class K>
void list_terms(const std::string& path, std::vector<std::string>& terms) {
  if constexpr (is_instance<K, Sum>) {
    list_terms<decltype(K::left)>(path + ".left", terms);
    list_terms<decltype(K::right)>(path + ".right", terms);
  } else {
    terms.push_back(path);
  }
}

/// The paths of a `GpParameters`' leaves, and of its kernel's terms.
struct Names {
  std::vector<std::string> paths{};
  std::vector<std::string> terms{};

  /// The leaves at or under a path. If there are none, those whose path has `name` anywhere in it,
  /// where "term.k" may come first to look only in that term. `action` is for the error.
  [[nodiscard]] std::vector<std::size_t> find(std::string_view action,
                                              const std::string& name) const {
    const std::string dotted = name + '.';
    std::vector<std::size_t> found = within(dotted, ".");
    if (found.empty() && !name.empty()) found = within("", '.' + dotted);
    for (std::size_t k = 0; found.empty() && k < terms.size(); ++k) {
      const std::string term = "term." + std::to_string(k) + '.';
      if (dotted.starts_with(term)) found = within(terms[k] + '.', dotted.substr(term.size() - 1));
    }
    if (!found.empty()) return found;
    std::string all;
    for (const std::string& path : paths) all += (all.empty() ? "" : ", ") + path;
    fail(
        "fit_gaussian_process: cannot {} \"{}\": the paths are {}. A part of one will do, and the "
        "last term of the kernel is term.{}",
        action, name, all, terms.size() - 1);
  }

 private:
  /// The paths that begin with `head`, and have `part` in the rest. Both end in a dot, so
  /// only whole names match.
  [[nodiscard]] std::vector<std::size_t> within(const std::string& head,
                                                const std::string& part) const {
    std::vector<std::size_t> found;
    for (std::size_t k = 0; k < paths.size(); ++k) {
      const std::string path = paths[k] + '.';
      if (path.starts_with(head) &&
          ('.' + path.substr(head.size())).find(part) != std::string::npos) {
        found.push_back(k);
      }
    }
    return found;
  }
};

}  // namespace pleach::detail
