// Applying a function to the leaves of trees.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/tree/leaf.hpp>
#include <pleach/tree/traverse.hpp>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <limits>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace pleach {
namespace detail {
template <class Stop, bool WithPath, class F, class T, class... Us>
auto map_leaves(F& f, const T& tree, const Us&... others);
template <class Stop, bool WithPath, class F, class T, class... Us>
void visit_leaves(F& f, T& tree, const Us&... others);
template <class Stop, class F, class T, class... Us>
void assign_leaves(F& f, T& tree, const Us&... others);
template <class F, class... As>
constexpr bool can_call();
}  // namespace detail

/// The tree whose leaves are `f(leaf, other_leaves...)`. A struct keeps its type, and each result
/// is converted to its member's; the elements of standard containers outside any struct take the
/// type that `f` returns. Throws if the trees differ in keys, shapes or static values, or if the
/// result for an integer member is not a whole number that it can hold.
template <class Stop = StopAt<>, class F, class T, class... Us>
[[nodiscard]] auto tree_map(F&& f, const T& tree, const Us&... others) {
  return detail::map_leaves<Stop, false>(f, tree, others...);
}

/// As `tree_map`, with `f(path, leaf, other_leaves...)`. The path is a std::string.
template <class Stop = StopAt<>, class F, class T, class... Us>
[[nodiscard]] auto tree_map_with_path(F&& f, const T& tree, const Us&... others) {
  return detail::map_leaves<Stop, true>(f, tree, others...);
}

/// Calls `f(leaf, other_leaves...)` on each leaf in order. The first tree's leaves are passed by
/// reference, so `f` can change them unless that tree is const.
template <class Stop = StopAt<>, class F, class T, class... Us>
void tree_for_each(F&& f, T&& tree, const Us&... others) {
  detail::visit_leaves<Stop, false>(f, tree, others...);
}

/// As `tree_for_each`, with `f(path, leaf, other_leaves...)`. The path is a std::string.
template <class Stop = StopAt<>, class F, class T, class... Us>
void tree_for_each_with_path(F&& f, T&& tree, const Us&... others) {
  detail::visit_leaves<Stop, true>(f, tree, others...);
}

/// Replaces each leaf of `tree` by `f(leaf, other_leaves...)`, converted as in `tree_map`.
template <class Stop = StopAt<>, class F, class T, class... Us>
void tree_map_in_place(F&& f, T& tree, const Us&... others) {
  detail::assign_leaves<Stop>(f, tree, others...);
}

/// Folds the leaves in order: `total = f(total, leaf, other_leaves...)`, starting from `initial`.
/// If that is an integer, so must each total be: write 0.0 to sum floating-point leaves.
template <class Stop = StopAt<>, class F, class Total, class T, class... Us>
[[nodiscard]] Total tree_reduce(F&& f, Total initial, const T& tree, const Us&... others) {
  const detail::Path root("tree_reduce");
  const detail::Path total(root, detail::named_step("initial"));
  const auto add = [&](const detail::Path& /*path*/, const auto&... leaves) {
    if constexpr (detail::can_call<F, Total, decltype(leaves)...>()) {
      initial = detail::to_scalar<Total>(total, f(std::move(initial), leaves...));
    }
  };
  detail::walk<Stop>(root, add, tree, others...);
  return initial;
}

namespace detail {

/// Whether a leaf of type L can hold anything of the Eigen type R as it is.
template <class L, class R>
constexpr bool can_hold() {
  if constexpr (PlainDense<L> && Dense<R>) {
    constexpr auto covers = [](int own, int other) {
      return own == other || own == Eigen::Dynamic;
    };
    return std::is_same_v<typename L::Scalar, typename R::Scalar> &&
           covers(L::RowsAtCompileTime, R::RowsAtCompileTime) &&
           covers(L::ColsAtCompileTime, R::ColsAtCompileTime);
  } else {
    return false;
  }
}

/// Refuses `tree_map(tree, f)`. It would compile and do nothing, since f is a tree with no leaves.
template <class Stop, class F, class T>
constexpr void require_function_first() {
  if constexpr (kind_of<T, Stop> == Kind::static_value) {
    static_assert(!has_call_operator<Bare<T>>() || std::is_empty_v<Bare<F>> ||
                      kind_of<F> == Kind::static_value,
                  "pleach: the function comes first, and then the trees");
  }
}

/// Whether F can be called with these arguments. If not, a static_assert gives the reason.
template <class F, class... As>
constexpr bool can_call() {
  static_assert(std::is_invocable_v<F&, As...>,
                "pleach: the function cannot be called on every leaf: it needs a generic parameter "
                "for each tree, after the path or, in tree_reduce(f, initial, tree), the total");
  return std::is_invocable_v<F&, As...>;
}

/// The type of `tree_map`'s result, as a Type. A standard container follows what F returns, and a
/// struct, which cannot, keeps its type.
template <class Stop, class F, class T, class... Us>
constexpr auto mapped_type() {
  constexpr Kind kind = kind_of<T, Stop>;
  if constexpr (kind >= Kind::unknown || !(congruent<Stop, T, Us>() && ...)) {
    return Type<T>{};
  } else if constexpr (kind == Kind::leaf) {
    if constexpr (can_call<F, const Path&, const T&, const Us&...>()) {
      using R = std::invoke_result_t<F&, const Path&, const T&, const Us&...>;
      return Type<
          std::conditional_t<std::is_void_v<R> || can_hold<T, Bare<R>>(), T, Evaluated<R>>>{};
    } else {
      return Type<T>{};
    }
  } else if constexpr (Container<T>) {
    return with_children<T>([]<class At>(At /*at*/) {
      return mapped_type<Stop, F, ChildAt<T, At>, ChildAt<Us, At>...>();
    });
  } else {
    return Type<T>{};
  }
}

/// Whether `result` equals a Key's seed but for rounding, and each other tree has the same seed or,
/// as a gradient does, 0. Floating point cannot hold most seeds exactly, so such a result is taken
/// to mean that the Key is unchanged.
template <class Real, class... Seeds>
bool is_same_seed(Real result, std::uint64_t seed, Seeds... others) {
  const auto rounded = static_cast<Real>(seed);
  return ((others == seed || others == 0) && ...) && is_finite(result) &&
         std::abs(result - rounded) <= 4 * std::numeric_limits<Real>::epsilon() * rounded;
}

/// What a function returned for these leaves, as a value of type L.
template <class L, class R, class... Ls>
L to_leaf([[maybe_unused]] const Path& path, R&& result, [[maybe_unused]] const Ls&... leaves) {
  using From = Bare<R>;
  if constexpr (std::is_floating_point_v<From> && sizeof...(Ls) > 1 &&
                (std::is_same_v<L, std::uint64_t> && ... && std::is_same_v<L, Ls>)) {
    if (is_same_seed(result, leaves...)) return std::get<0>(std::tie(leaves...));
  }
  if constexpr (std::is_same_v<L, From>) {
    return std::forward<R>(result);
  } else if constexpr (Leaf<L> && !ScalarLeaf<L> && Dense<From>) {
    static_assert(std::is_same_v<ScalarOf<L>, typename From::Scalar>,
                  "pleach: a struct's member cannot change its scalar type in tree_map: make the "
                  "struct a template and use tree_cast");
    Shape shape = shape_of(result);
    if constexpr (Storage<L>::IsVectorAtCompileTime && From::IsVectorAtCompileTime) {
      // Eigen lets a row be assigned to a column, and a column to a row.
      if (!admits<L>(shape)) std::swap(shape.rows, shape.cols);
    }
    if (!admits<L>(shape)) {
      fail("{}: the function returned shape {} for {}, whose type cannot hold that",
           path.operation(), shape_of(result).text(), path.quoted());
    }
    return leaf_from<L>(Storage<L>(std::forward<R>(result)));
  } else if constexpr (std::is_convertible_v<R, L> ||
                       (ScalarLeaf<L> && std::is_constructible_v<L, R>)) {
    return to_scalar<L>(path, std::forward<R>(result));
  } else {
    static_assert(always_false<L>,
                  "pleach: a struct keeps its type in tree_map, so the function must return "
                  "something that each member can hold");
  }
}

/// Has the return type of F, called with the leaves and, if WithPath, first with the path's text.
template <bool WithPath, class F>
struct LeafCall {
  template <class... Ls>
  auto operator()(const Path&, const Ls&...) const ->
      typename std::conditional_t<WithPath,
                                  std::invoke_result<F&, const std::string&, const Ls&...>,
                                  std::invoke_result<F&, const Ls&...>>::type;
};

template <class Stop, bool WithPath, class F, class T, class... Us>
auto map_leaves(F& f, const T& tree, const Us&... others) {
  require_function_first<Stop, F, T>();
  using Result = typename decltype(mapped_type<Stop, LeafCall<WithPath, F>, T, Us...>())::type;
  // The call and the evaluation share one full expression, so that an Eigen expression may refer
  // to the parameters of a function that takes them by value.
  const auto make = [&]<class L>(Type<L> /*type*/, const Path& path, const auto&... leaves) -> L {
    if constexpr (!can_call<LeafCall<WithPath, F>, const Path&, decltype(leaves)...>()) {
      std::terminate();  // Not reached: the program has been refused.
    } else if constexpr (std::is_void_v<decltype(LeafCall<WithPath, F>{}(path, leaves...))>) {
      static_assert(always_false<L>,
                    "pleach: the function given to tree_map returns nothing: use tree_for_each");
      std::terminate();  // Not reached: the program has been refused.
    } else if constexpr (WithPath) {
      const std::string text = path.text();
      return to_leaf<L>(path, f(text, leaves...), leaves...);
    } else {
      return to_leaf<L>(path, f(leaves...), leaves...);
    }
  };
  return build<Result, Stop>(Path("tree_map"), make, tree, others...);
}

/// Walks trees to compare them before writing to one, so that a mismatch changes nothing.
template <class Stop, class F, class T, class... Us>
void walk_checked(const char* operation, F&& f, T& tree, const Us&... others) {
  if constexpr (!std::is_const_v<T> && sizeof...(Us) > 0) {
    walk<Stop>(Path(operation), Ignore{}, std::as_const(tree), others...);
  }
  walk<Stop>(Path(operation), f, tree, others...);
}

template <class Stop, bool WithPath, class F, class T, class... Us>
void visit_leaves(F& f, T& tree, const Us&... others) {
  require_function_first<Stop, F, T>();
  const auto call = [&]([[maybe_unused]] const Path& path, auto&... leaves) {
    if constexpr (WithPath) {
      const std::string text = path.text();
      if constexpr (can_call<F, const std::string&, decltype(leaves)...>()) f(text, leaves...);
    } else if constexpr (can_call<F, decltype(leaves)...>()) {
      f(leaves...);
    }
  };
  walk_checked<Stop>("tree_for_each", call, tree, others...);
}

/// New values for a tree's leaves of type L, in order.
template <class L>
struct Pending {
  std::vector<L> values;
  std::size_t next = 0;
};

template <class... Ls>
struct PendingLeaves : Pending<Ls>... {
  static constexpr bool has_integer = (std::is_integral_v<Ls> || ...);
};

template <class Stop, class F, class T, class... Us>
void assign_leaves(F& f, T& tree, const Us&... others) {
  require_function_first<Stop, F, T>();
  // Converting a result to an integer can throw, so a tree with integer leaves is written only
  // after all results have been computed.
  using AllPending = typename CensusOf<T, Stop>::LeafTypes::template Into<PendingLeaves>;
  AllPending results;
  const auto evaluate = [&]<class L>(const Path& path, L& leaf, const auto&... rest) {
    if constexpr (can_call<F, const L&, decltype(rest)...>()) {
      // Evaluating into a new value is what makes `x.reverse()` or `x.transpose()` safe.
      L result = to_leaf<L>(path, f(std::as_const(leaf), rest...), leaf, rest...);
      if constexpr (AllPending::has_integer) {
        static_cast<Pending<L>&>(results).values.push_back(std::move(result));
      } else {
        leaf = std::move(result);
      }
    }
  };
  walk_checked<Stop>("tree_map_in_place", evaluate, tree, others...);
  if constexpr (AllPending::has_integer) {
    const auto assign = [&]<class L>(const Path& /*path*/, L& leaf) {
      Pending<L>& pending = results;
      leaf = std::move(pending.values[pending.next++]);
    };
    walk<Stop>(Path("tree_map_in_place"), assign, tree);
  }
}

}  // namespace detail
}  // namespace pleach
