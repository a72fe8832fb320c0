// Trees as text, through fmt.
#pragma once

#include <pleach/tree/traverse.hpp>

#include <fmt/format.h>

#include <cstddef>
#include <iosfwd>
#include <string>
#include <string_view>
#include <type_traits>

namespace pleach {
namespace detail {
template <class T>
struct Shown;
}  // namespace detail

/// Lets fmt or a stream print any tree or Eigen expression: `fmt::print("{:.3f}", show(tree))`. The
/// specification applies to each floating-point number, and long lists are abridged. The result
/// refers to `tree`.
template <class T>
[[nodiscard]] detail::Shown<T> show(const T& tree) {
  return {tree};
}

namespace detail {

/// What `show` returns: a reference to a tree, with a formatter.
template <class T>
struct Shown {
  const T& tree;

  template <class Traits>
  friend std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                                      const Shown& shown) {
    return out << fmt::format("{}", shown);
  }
};

/// Lists longer than this are shown by their ends, of `edge_items` each.
inline constexpr Index most_items = 10;
inline constexpr Index edge_items = 3;

/// Builds the text of a tree.
class Printer {
 public:
  /// `real_format` is fmt's format for one floating-point number; without one, leaves print as "*".
  explicit Printer(std::string_view real_format) : real_format_(real_format) {}

  template <class Stop = StopAt<>, class T>
  void tree(const T& node) {
    if constexpr (!can_enter<Stop, T>()) {
      return;
    } else if constexpr (kind_of<T, Stop> == Kind::leaf) {
      if constexpr (Leaf<T>) {
        if (!real_format_.empty()) return leaf(node);
      }
      text_ += '*';
    } else if constexpr (kind_of<T> == Kind::static_value) {
      text_ += static_text(node);
    } else if constexpr (Selective<T>) {
      std::size_t count = 0;
      text_ += '{';
      walk(
          Path("show"),
          [&](const Path& path, const auto& selected) {
            text_ += (count++ == 0 ? "" : ", ") + path.text() + ": ";
            tree(selected);
          },
          node);
      text_ += '}';
    } else {
      branch<Stop>(node);
    }
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  template <class Stop, class T>
  void branch(const T& node) {
    auto&& children = children_of(node);
    constexpr bool named = IsMap<T> || (kind_of<T> == Kind::record && !TupleOrPair<T>);
    const auto child = [&](auto at) {
      const std::string name = named ? step_to<T>(children, at).text() : "";
      if (!name.empty()) text_ += name + ": ";
      tree<Stop>(static_cast<const ChildAt<T, decltype(at)>&>(child_at(children, at)));
    };
    if constexpr (is_instance<T, std::optional>) {
      node ? child(std::size_t{0}) : void(text_ += "nullopt");
    } else if constexpr (kind_of<T> == Kind::collection) {
      list(named ? "{}" : "[]", static_cast<Index>(children.size()),
           [&](Index i) { child(to_size(i)); });
    } else {
      // A wrapper around one nameless child, such as a Key, prints as the child.
      bool bare = false;
      if constexpr (Record<T>::Children::size == 1) {
        bare = step_to<T>(children, Position<0>{}).text().empty();
      }
      if (!bare) text_ += named ? '{' : '(';
      for_each_place<T>(children, [&](auto at) {
        if (at != 0) text_ += ", ";
        child(at);
      });
      if (!bare) text_ += named ? '}' : ')';
    }
  }

  template <class L>
  void leaf(const L& value) {
    if constexpr (ScalarLeaf<L>) {
      number(value);
    } else {
      const auto& values = coefficients(value);
      if constexpr (Storage<L>::IsVectorAtCompileTime) {
        list("[]", values.size(), [&](Index k) { number(values.coeff(k)); });
      } else {
        list("[]", values.rows(), [&](Index i) {
          list("[]", values.cols(), [&](Index j) { number(values.coeff(i, j)); });
        });
      }
      if (values.rows() > most_items || values.cols() > most_items) {
        text_ += " (" + shape_of(values).text() + ")";
      }
    }
  }

  template <class S>
  void number(const S& value) {
    if constexpr (std::is_floating_point_v<S>) {
      text_ += fmt::format(fmt::runtime(real_format_), value);
    } else if constexpr (std::is_same_v<S, bool>) {
      text_ += fmt::to_string(value);
    } else if constexpr (std::is_integral_v<S>) {
      text_ += fmt::to_string(+value);
    } else if constexpr (is_instance<S, std::complex>) {
      number(value.real());
      text_ += value.imag() < 0 ? " - " : " + ";
      number(std::abs(value.imag()));
      text_ += 'i';
    } else if constexpr (requires { value.tangent; }) {
      number(value.value);
    } else if constexpr (requires { S::size; }) {
      list("<>", S::size, [&](Index lane) { number(value[static_cast<int>(lane)]); });
    } else {
      number(static_cast<float>(value));
    }
  }

  template <class Item>
  void list(std::string_view brackets, Index size, const Item& item) {
    text_ += brackets.front();
    for (Index i = 0; i < size; ++i) {
      if (i > 0) text_ += ", ";
      if (size > most_items && i == edge_items) {
        text_ += "..., ";
        i = size - edge_items;
      }
      item(i);
    }
    text_ += brackets.back();
  }

  std::string_view real_format_;
  std::string text_;
};

/// The base of every formatter of trees. It keeps the format specification for the numbers.
class TreeFormatter {
 public:
  constexpr auto parse(fmt::format_parse_context& context) {
    const auto* begin = context.begin();
    const auto* end = fmt::formatter<double>().parse(context);
    specification_ = {begin, end};
    return end;
  }

 protected:
  template <class T>
  [[nodiscard]] std::string text_of(const T& tree) const {
    const std::string real_format = "{:" + std::string(specification_) + "}";
    Printer printer(real_format);
    printer.tree(tree);
    return printer.text();
  }

 private:
  std::string_view specification_;
};

}  // namespace detail
}  // namespace pleach

template <class T>
struct fmt::formatter<pleach::detail::Shown<T>> : pleach::detail::TreeFormatter {
  auto format(const pleach::detail::Shown<T>& shown, fmt::format_context& context) const {
    const pleach::detail::Evaluated<T>& tree = shown.tree;
    return fmt::format_to(context.out(), "{}", text_of(tree));
  }
};
