// Derivatives of functions of trees in reverse mode, at a small multiple of one evaluation.
#pragma once

#include <pleach/core/error.hpp>
#include <pleach/core/types.hpp>
#include <pleach/grad/derivatives.hpp>
#include <pleach/grad/reverse/blocks.hpp>
#include <pleach/grad/reverse/elementwise.hpp>
#include <pleach/grad/reverse/product.hpp>
#include <pleach/grad/reverse/tape.hpp>
#include <pleach/grad/reverse/trees.hpp>
#include <pleach/grad/reverse/var.hpp>
#include <pleach/pairwise/memory.hpp>

#include <memory>
#include <utility>
#include <vector>

namespace pleach {

/// The type of `reverse`.
struct Reverse {
  explicit Reverse() = default;
};

/// Asks `grad` or `value_and_grad` for reverse mode.
inline constexpr Reverse reverse{};

namespace detail {
template <class F, class X, class... Rest>
auto reverse_gradient(const F& f, const X& x, const Rest&... rest);
template <class Rule, class X, class... Rest>
auto call_with_rule(const Rule& rule, const X& x, const Rest&... rest);
}  // namespace detail

/// As `value_and_grad(f)`, from one call of f and one pass back over its record, however many
/// coefficients x has. The thread keeps the record's memory for its next call.
template <class F>
[[nodiscard]] auto value_and_grad(F f, Reverse /*mode*/) {
  return [f = std::move(f)]<class X>(const X& x, const auto&... rest) {
    const detail::Evaluated<X>& value = x;
    return detail::reverse_gradient(f, value, rest...);
  };
}

/// The same, for the gradient alone.
template <class F>
[[nodiscard]] auto grad(F f, Reverse mode) {
  return [both = pleach::value_and_grad(std::move(f), mode)](const auto& x, const auto&... rest) {
    return both(x, rest...).second;
  };
}

/// `f(x, rest...)`, which is any tree, and its pullback, as a pair. `pull(cotangent)` takes a tree
/// shaped as the result, and gives the gradient by x of their dot product. It owns the record of
/// the call, and may be called any number of times, from any threads.
template <class F, class X, class... Rest>
[[nodiscard]] auto vjp(const F& f, const X& x, const Rest&... rest) {
  using namespace detail;  // NOLINT(google-build-using-namespace)
  using Types = Differentiation<on_tape, Evaluated<X>, Rest...>;
  if constexpr (Types::template check<F>()) {
    using T = typename Types::Scalar;
    const Evaluated<X>& at = x;
    const auto tape = std::make_shared<Tape<T>>();
    const typename Tape<T>::Recording recording(*tape);
    const auto seeded =
        as_variables<typename Types::Argument, T>(at, tape->block(pleach::ravel_size(at)));
    const Evaluated<decltype(f(seeded, rest...))> result = f(seeded, rest...);
    const LinkedTree<Bare<decltype(result)>, T> out(result);
    return std::pair(out.values, [tape, out, at]<class C>(const C& cotangent) {
      std::vector<T> adjoints(to_size(tape->size()));
      Arena scratch;
      out.add("vjp", adjoints.data(), static_cast<const Evaluated<C>&>(cotangent));
      tape->propagate(adjoints.data(), scratch);
      return from_adjoints<typename Types::Gradient>(at, adjoints.data() + 1);
    });
  }
}

/// A function with a derivative of your own. `rule(x, rest...)` gets x with plain numbers, and
/// returns what `vjp` would: the result, and a function from its cotangent to the gradient by x.
/// That function is called later, so it must own what it needs.
template <class Rule>
[[nodiscard]] auto custom_vjp(Rule rule) {
  return [rule = std::move(rule)]<class X>(const X& x, const auto&... rest) {
    const detail::Evaluated<X>& value = x;
    return detail::call_with_rule(rule, value, rest...);
  };
}

namespace detail {

template <class F, class X, class... Rest>
auto reverse_gradient(const F& f, const X& x, const Rest&... rest) {
  using Types = Differentiation<on_tape, X, Rest...>;
  if constexpr (Types::template check<F>()) {
    using T = typename Types::Scalar;
    keep_freed_memory();
    // The spare tape is taken out while in use, so that a derivative inside f gets a new one.
    Tape<T> tape = std::exchange(spare_tape<T>(), {});
    Var<T> loss;
    auto value = [&] {
      const typename Tape<T>::Recording recording(tape);
      const auto seeded =
          as_variables<typename Types::Argument, T>(x, tape.block(pleach::ravel_size(x)));
      const Evaluated<decltype(f(seeded, rest...))> result = f(seeded, rest...);
      loss = loss_in<Var<T>>(result);
      return value_with_aux(loss, result);
    }();
    T* const adjoints = tape.kept().template take<T>(tape.size());
    for_each_range(tape.size(), [=](Index begin, Index end) {
      std::fill(adjoints + begin, adjoints + end, T(0));
    });
    adjoints[tape.slot(loss.id)] = loss.slope;
    tape.propagate(adjoints, tape.scratch());
    std::pair both(std::move(value), from_adjoints<typename Types::Gradient>(x, adjoints + 1));
    tape.clear();
    spare_tape<T>() = std::move(tape);
    return both;
  } else {
    return std::pair(0.0, x);
  }
}

template <class Rule, class X, class... Rest>
auto call_with_rule(const Rule& rule, const X& x, const Rest&... rest) {
  using D = RealOf<X>;
  if constexpr (is_var<D>) {
    using T = decltype(D::value);
    const LinkedTree<X, T> in(x);
    auto both = rule(in.values, rest...);
    using Y = Evaluated<decltype(both.first)>;
    Y y = std::move(both.first);
    Tape<T>* const tape = Tape<T>::active();
    if (tape == nullptr) return pleach::tree_cast<D>(y);
    // A rule of the tape must be copyable, and a pullback need not be.
    const auto pull = std::make_shared<decltype(both.second)>(std::move(both.second));
    const auto step_back = [in, y, pull](const typename Tape<T>::Backward& back) {
      const Y cotangent = from_adjoints<Y>(y, back.own);
      const Evaluated<decltype((*pull)(cotangent))> gradient = (*pull)(cotangent);
      in.add("custom_vjp", back.adjoints, gradient);
    };
    return as_variables<Rebound<Y, D>, T>(y, tape->block(pleach::ravel_size(y), step_back));
  } else if constexpr (is_dual<D>) {
    // Forward mode pulls back each output in turn, for its row of the Jacobian.
    using T = decltype(D::value);
    const Rebound<X, T> at = one_level_down<D>(x);
    auto [first, pull] = rule(at, rest...);
    const Evaluated<decltype(first)> y = std::move(first);
    using Y = Bare<decltype(y)>;
    return generate_reals<Rebound<Y, D>>(
        "custom_vjp", y, [&, &pull = pull](Index k, const auto& value) {
          const Y unit = generate_reals<Y>(
              "custom_vjp", y, [k](Index j, const auto& /*y*/) { return j == k ? 1 : 0; });
          const Evaluated<decltype(pull(unit))> row = pull(unit);
          D output = value;
          for_each_real(
              "custom_vjp",
              [&](const D& input, const auto& slope) {
                output += steep_chain(input, T(0), T(slope));
              },
              x, row);
          return output;
        });
  } else {
    auto both = rule(x, rest...);
    return Evaluated<decltype(both.first)>(std::move(both.first));
  }
}

}  // namespace detail
}  // namespace pleach
