// A function with some arguments bound, as a tree.
#pragma once

#include <pleach/tree/leaf.hpp>
#include <pleach/tree/meta.hpp>
#include <pleach/tree/traits.hpp>

#include <cstddef>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

namespace pleach {

/// A function and its first arguments: `Partial{f, a, b}(x)` is `f(a, b, x)`. Unlike a lambda's
/// captures, the bound arguments are children, with paths "0", "1", ...; the function is static.
template <class F, class... Bound>
class Partial {
 public:
  /// A default function, with default arguments.
  Partial() = default;

  /// Keeps copies of the function and the arguments.
  explicit Partial(F function, Bound... bound)
      : function_{std::move(function)}, bound_(std::move(bound)...) {}

  /// The function of the bound arguments followed by `rest`.
  template <class... Rest>
    requires std::is_invocable_v<const F&, const Bound&..., Rest...>
  decltype(auto) operator()(Rest&&... rest) const {
    return std::apply(
        *function_,
        std::tuple_cat(std::apply([](auto&... all) { return std::tie(all...); }, bound_),
                       std::forward_as_tuple(std::forward<Rest>(rest)...)));
  }

  /// The function.
  [[nodiscard]] const F& function() const { return *function_; }

  /// The bound arguments.
  [[nodiscard]] const std::tuple<Bound...>& arguments() const { return bound_; }

 private:
  friend struct TreeTraits<Partial>;

  Static<F> function_;
  std::tuple<Bound...> bound_;
};

template <class F, class... Bound>
Partial(F, Bound...) -> Partial<F, detail::Evaluated<Bound>...>;

/// The leaves are those of the bound arguments.
template <class F, class... Bound>
struct TreeTraits<Partial<F, Bound...>> {
  static std::string_view name(std::size_t /*i*/) { return {}; }
  static auto children(auto& partial) { return std::tie(partial.function_, partial.bound_); }

  static Partial<F, Bound...> rebuild(const auto& /*like*/, Static<F> function,
                                      std::tuple<Bound...> bound) {
    return std::apply(
        [&](Bound&... all) {
          return Partial<F, Bound...>(std::move(*function), std::move(all)...);
        },
        bound);
  }
};

}  // namespace pleach
