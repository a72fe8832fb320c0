// The fields of an aggregate: how many there are, references to them, and their names.
#pragma once

#include <pleach/tree/meta.hpp>

#include <cstddef>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

namespace pleach::detail {

inline constexpr std::size_t max_fields = 64;

/// The operations on an aggregate of N fields that need N names or initialisers written out.
template <std::size_t N>
struct Arity;

template <>
struct Arity<0> {
  template <class T, class... More>
  static constexpr bool takes_braces = requires { T{More{}...}; };

  template <class T>
  static constexpr std::tuple<> tie(T& /*object*/) {
    return {};
  }

  template <class T>
  static List<> types(T&);
};

// PLEACH_LIST(m, rows, rest) is m(a0), m(a1), ...: that many rows of eight names, then the rest.
// clang-format off
#define PLEACH_ROW_1(m, r) m(r##0)
#define PLEACH_ROW_2(m, r) PLEACH_ROW_1(m, r), m(r##1)
#define PLEACH_ROW_3(m, r) PLEACH_ROW_2(m, r), m(r##2)
#define PLEACH_ROW_4(m, r) PLEACH_ROW_3(m, r), m(r##3)
#define PLEACH_ROW_5(m, r) PLEACH_ROW_4(m, r), m(r##4)
#define PLEACH_ROW_6(m, r) PLEACH_ROW_5(m, r), m(r##5)
#define PLEACH_ROW_7(m, r) PLEACH_ROW_6(m, r), m(r##6)
#define PLEACH_ROW_8(m, r) PLEACH_ROW_7(m, r), m(r##7)
#define PLEACH_ROWS_0(m)
#define PLEACH_ROWS_1(m) PLEACH_ROWS_0(m) PLEACH_ROW_8(m, a),
#define PLEACH_ROWS_2(m) PLEACH_ROWS_1(m) PLEACH_ROW_8(m, b),
#define PLEACH_ROWS_3(m) PLEACH_ROWS_2(m) PLEACH_ROW_8(m, c),
#define PLEACH_ROWS_4(m) PLEACH_ROWS_3(m) PLEACH_ROW_8(m, d),
#define PLEACH_ROWS_5(m) PLEACH_ROWS_4(m) PLEACH_ROW_8(m, e),
#define PLEACH_ROWS_6(m) PLEACH_ROWS_5(m) PLEACH_ROW_8(m, f),
#define PLEACH_ROWS_7(m) PLEACH_ROWS_6(m) PLEACH_ROW_8(m, g),
#define PLEACH_LIST(m, rows, rest) PLEACH_ROWS_##rows(m) PLEACH_ROW_##rest(m, h)

#define PLEACH_NAME(name) name
#define PLEACH_BRACES(name) {}

#define PLEACH_ARITY(rows, rest)                                      \
  template <>                                                         \
  struct Arity<(8 * rows) + rest> {                                   \
    template <class T, class... More>                                 \
    static constexpr bool takes_braces =                              \
        requires { T{PLEACH_LIST(PLEACH_BRACES, rows, rest), More{}...}; }; \
                                                                      \
    template <class T>                                                \
    static constexpr auto tie(T& object) {                            \
      auto& [PLEACH_LIST(PLEACH_NAME, rows, rest)] = object;          \
      return std::tie(PLEACH_LIST(PLEACH_NAME, rows, rest));          \
    }                                                                 \
                                                                      \
    template <class T>                                                \
    static auto types(T& object) {                                    \
      auto& [PLEACH_LIST(PLEACH_NAME, rows, rest)] = object;          \
      return List<PLEACH_LIST(decltype, rows, rest)>{};               \
    }                                                                 \
  }

#define PLEACH_ARITIES(rows)                                                                  \
  PLEACH_ARITY(rows, 1); PLEACH_ARITY(rows, 2); PLEACH_ARITY(rows, 3); PLEACH_ARITY(rows, 4); \
  PLEACH_ARITY(rows, 5); PLEACH_ARITY(rows, 6); PLEACH_ARITY(rows, 7); PLEACH_ARITY(rows, 8)

PLEACH_ARITIES(0); PLEACH_ARITIES(1); PLEACH_ARITIES(2); PLEACH_ARITIES(3);
PLEACH_ARITIES(4); PLEACH_ARITIES(5); PLEACH_ARITIES(6); PLEACH_ARITIES(7);

#undef PLEACH_ROW_1
#undef PLEACH_ROW_2
#undef PLEACH_ROW_3
#undef PLEACH_ROW_4
#undef PLEACH_ROW_5
#undef PLEACH_ROW_6
#undef PLEACH_ROW_7
#undef PLEACH_ROW_8
#undef PLEACH_ROWS_0
#undef PLEACH_ROWS_1
#undef PLEACH_ROWS_2
#undef PLEACH_ROWS_3
#undef PLEACH_ROWS_4
#undef PLEACH_ROWS_5
#undef PLEACH_ROWS_6
#undef PLEACH_ROWS_7
#undef PLEACH_LIST
#undef PLEACH_NAME
#undef PLEACH_BRACES
#undef PLEACH_ARITY
#undef PLEACH_ARITIES
// clang-format on

/// Stands for any base class of T or, when T is void, for any type at all.
template <class T = void>
struct Probe {
  template <class U>
    requires std::is_void_v<T> || (std::is_base_of_v<U, T> && !std::is_same_v<Bare<U>, T>)
  operator U&() const&& {
    return *static_cast<U*>(never_read);
  }
  void* never_read = nullptr;
};

template <class T, std::size_t... I>
constexpr bool takes_probes(std::index_sequence<I...> /*positions*/) {
  return requires { T{(void(I), Probe<>{})...}; };
}

/// The largest number of probes that initialise T. Too few also fail, if a field has no default.
template <class T, std::size_t N = 0>
constexpr std::size_t count_by_probes() {
  if constexpr (N > max_fields) {
    return N;
  } else if constexpr (takes_probes<T>(std::make_index_sequence<N>{}) &&
                       !takes_probes<T>(std::make_index_sequence<N + 1>{})) {
    return N;
  } else {
    return count_by_probes<T, N + 1>();
  }
}

/// Counts the fields of an aggregate; more than max_fields means that they could not be counted.
///
/// Empty braces come first, since a probe counts each element of a C array and sets off the greedy
/// constructors of Eigen's types inside a std::optional. Probes take over when a field has no
/// default constructor.
template <class T, std::size_t N = 0>
constexpr std::size_t count_fields() {
  if constexpr (N < max_fields &&
                requires { requires Arity<(N % max_fields) + 1>::template takes_braces<T>; }) {
    return count_fields<T, N + 1>();
  } else if constexpr (Arity<N>::template takes_braces<T> &&
                       !Arity<N>::template takes_braces<T, Probe<>>) {
    return N;
  } else {
    return count_by_probes<T>();
  }
}

template <class T>
inline constexpr std::size_t field_count = count_fields<T>();

template <class T, class First, std::size_t... I>
constexpr bool starts_with(std::index_sequence<I...> /*the other fields*/) {
  return requires { T{First{}, (void(I), Probe<>{})...}; };
}

/// Whether an aggregate has a base class, which an initialiser counts but a binding does not.
template <class T>
constexpr bool has_base() {
  constexpr std::make_index_sequence<Arity<0>::takes_braces<T> ? 0 : field_count<T> - 1> others;
  // A first field that takes anything at all would take the probe too.
  return starts_with<T, Probe<T>>(others) && !starts_with<T, List<>>(others);
}

/// An object that has an address but is never built, so that T needs no default constructor.
template <class T>
union Unbuilt {
  constexpr Unbuilt() : nothing{} {}
  Unbuilt(const Unbuilt&) = delete;
  Unbuilt& operator=(const Unbuilt&) = delete;
  ~Unbuilt() {}  // NOLINT(modernize-use-equals-default): a defaulted one would be deleted

  char nothing;
  T object;
};

template <class T>
inline Unbuilt<T> unbuilt;

/// Clang takes the address of a subobject as a template argument only inside a class.
template <class T>
struct Address {
  const T* pointer;
};

template <class T>
Address(T*) -> Address<std::remove_const_t<T>>;

template <class T, std::size_t I>
constexpr auto field_address() {
  const auto fields = Arity<field_count<T>>::tie(unbuilt<T>.object);
  return Address{&std::get<I>(fields)};
}

/// The compiler's description of this function, which ends by naming the member in `Member`.
/// Without T, MSVC may take the members of two structs for one argument.
template <class T, auto Member>
const char* signature_with() {
  return PLEACH_SIGNATURE;
}

/// The same for a pointer to a member. MSVC spells one to data as an offset, so it gets an address.
template <auto Member, class M, class T>
const char* member_signature(M T::* /*member*/) {
#if defined(_MSC_VER) && !defined(__clang__)
  if constexpr (!std::is_function_v<M>) {
    return signature_with<T, Address{&(unbuilt<T>.object.*Member)}>();
  }
#endif
  return signature_with<T, Member>();
}

/// The last identifier in `text`, less the underscores that mark a private member.
inline std::string_view last_identifier(std::string_view text) {
  if (text.ends_with(">(void)")) {  // MSVC, which also spells out a getter's parameters.
    text = text.substr(0, text.rfind('>'));
    text = text.substr(0, text.find('(', text.find_last_of(":>")));
  }
  text = text.substr(0, text.find_last_not_of("]})_ ") + 1);
  return text.substr(text.find_last_of(":.>& (") + 1);
}

/// The name of field I of an aggregate.
template <class T, std::size_t I>
std::string_view field_name() {
  return last_identifier(signature_with<T, field_address<T, I>()>());
}

}  // namespace pleach::detail
