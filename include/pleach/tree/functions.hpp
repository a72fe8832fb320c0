// Functions in trees: `Partial`, which callables are static, and what their parameters take.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/tree/leaf.hpp>
#include <pleach/tree/meta.hpp>
#include <pleach/tree/traits.hpp>

#include <cstddef>
#include <functional>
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

namespace detail {

struct HasCall {
  void operator()();
};

template <class T>
struct CallClash : T, HasCall {};

/// Whether T has an operator(), even a template or several overloads. If it has, the name is
/// ambiguous in a class that derives from both T and HasCall.
template <class T>
constexpr bool has_call_operator() {
  if constexpr (std::is_class_v<T> && !std::is_final_v<T>) {
    return !requires { &CallClash<T>::operator(); };
  } else {
    return requires { &T::operator(); };
  }
}

/// The compiler's description of this function, which names T.
template <class T>
constexpr const char* signature_for() {
  return PLEACH_SIGNATURE;
}

/// The name in such a description. It ends in "T = name]", or in "<class name>(void)" for MSVC.
constexpr std::string_view type_named_in(std::string_view signature) {
  const bool msvc = signature.ends_with(">(void)");
  signature.remove_prefix(msvc ? signature.find('<') + 1 : signature.find("T = ") + 4);
  if (signature.starts_with("class ")) signature.remove_prefix(6);
  return signature.substr(0, signature.rfind(msvc ? '>' : ']'));
}

/// What follows the last "::" that is outside all brackets. Between parentheses, '<' and '>' may be
/// operators.
constexpr std::string_view unqualified(std::string_view name) {
  int round = 0;
  int angle = 0;
  for (std::size_t i = name.size(); i-- > 0;) {
    const char c = name[i];
    round += static_cast<int>(c == ')') - static_cast<int>(c == '(');
    if (round == 0) angle += static_cast<int>(c == '>') - static_cast<int>(c == '<');
    if (round == 0 && angle == 0 && c == ':') return name.substr(i + 1);
  }
  return name;
}

/// Whether a type is a lambda's. No trait tells, but its name does: "<lambda(int)>" in g++,
/// "(lambda at a.cpp:1:2)" in clang, "<lambda_1>" in MSVC, and "lambda [](int)->int" in nvcc.
constexpr bool names_closure(std::string_view signature) {
  const std::string_view name = type_named_in(signature);
  return name.starts_with("lambda [") || unqualified(name).starts_with("<lambda") ||
         unqualified(name).starts_with("(lambda");
}

/// Whether a class that can be called is only a function. Any other holds state, such as a layer's
/// weights, which would be lost if it were taken as static.
template <class T>
inline constexpr bool is_only_function =
    std::is_empty_v<T> || is_instance<T, std::function> || names_closure(signature_for<T>());

template <class Result, class... Parameters>
std::tuple<Bare<Parameters>...> parameters_of(const std::function<Result(Parameters...)>&);

// A function, since g++ 11 fails to deduce std::function's arguments inside an alias.
template <class F>
auto parameters_taken() -> decltype(detail::parameters_of(std::function{std::declval<F>()}));

template <class F>
using ParametersOf = decltype(detail::parameters_taken<F>());

template <class F, std::size_t I>
struct ParameterType : Type<void> {};

template <class F, std::size_t I>
  requires(I < std::tuple_size_v<ParametersOf<F>>)
struct ParameterType<F, I> : std::tuple_element<I, ParametersOf<F>> {};

/// The type of F's parameter I; void if F is generic or overloaded.
template <class F, std::size_t I>
using ParameterOf = typename ParameterType<std::decay_t<F>, I>::type;

template <class P, class Otherwise>
struct NamedScalar : Type<Otherwise> {};

template <Dense P, class Otherwise>
struct NamedScalar<P, Otherwise> : Type<typename P::Scalar> {};

/// The scalar of F's first parameter, if that names an Eigen type.
template <class F, class Otherwise>
using ScalarTakenBy = typename NamedScalar<ParameterOf<F, 0>, Otherwise>::type;

/// Whether a parameter of type P can take a From of this shape, or a vector's transpose. Eigen
/// declares a conversion between any two of its types, and checks shapes only in a debug build.
template <class P, class From>
constexpr bool takes_shape([[maybe_unused]] Shape shape) {
  if constexpr (Dense<P>) {
    constexpr bool turns = bool{P::IsVectorAtCompileTime} && bool{From::IsVectorAtCompileTime};
    return admits<Evaluated<P>>(shape) || (turns && admits<Evaluated<P>>({shape.cols, shape.rows}));
  } else {
    return true;
  }
}

/// Whether F, a function of two points, can take points of `dim` coordinates.
template <class F>
constexpr bool takes_points(Index dim) {
  return takes_shape<ParameterOf<F, 0>, Vector<double>>({dim, 1}) &&
         takes_shape<ParameterOf<F, 1>, Vector<double>>({dim, 1});
}

}  // namespace detail
}  // namespace pleach
