// The vocabulary that every part of the library shares.
#pragma once

// <windows.h> defines these as macros, which would break `std::min` and `pl::min` alike. libstdc++
// removes them too.
#undef min
#undef max

#include <Eigen/Core>

#include <cstddef>
#include <type_traits>
#include <utility>

// If a function that is marked for the device calls one that is not, nvcc drops the call and only
// warns. That is made an error from here on. Eigen's own code makes such calls, harmlessly, and
// each module of Eigen 5 turns the warning off, so they come first.
#ifdef __NVCC__
#include <Eigen/Dense>
#pragma nv_diag_error 20011
#endif

// The library reads Eigen's dynamic matrices through pointers, a column at a time.
#ifdef EIGEN_DEFAULT_TO_ROW_MAJOR
#error "pleach: EIGEN_DEFAULT_TO_ROW_MAJOR is not supported; use Eigen::RowMajor in your own types"
#endif

/// Marks a function that nvcc should compile for both the host and the device.
#ifdef __CUDACC__
#define PLEACH_HOST_DEVICE __host__ __device__
#else
#define PLEACH_HOST_DEVICE
#endif

/// Keeps a rare path out of its caller.
#ifdef _MSC_VER
#define PLEACH_NOINLINE __declspec(noinline)
#else
#define PLEACH_NOINLINE __attribute__((noinline))
#endif

/// These enclose host-and-device templates that the CPU engine also calls with packs. nvcc would
/// warn that packs are for the host only, though no device ever sees one.
#ifdef __NVCC__
#define PLEACH_BEGIN_GENERIC _Pragma("nv_diagnostic push") _Pragma("nv_diag_suppress 20014")
#define PLEACH_END_GENERIC _Pragma("nv_diagnostic pop")
#else
#define PLEACH_BEGIN_GENERIC
#define PLEACH_END_GENERIC
#endif

// fmt 9 and 10 turn constexpr off for nvcc but leave consteval on, which cannot compile as C++20.
#if defined(__NVCC__) && !defined(FMT_USE_CONSTEXPR) && !__has_include(<fmt/base.h>)
#define FMT_USE_CONSTEXPR 1
#endif

/// PLEACH_COMPILED says that the program links `pleach::compiled`. A header then lists the `float`
/// and `double` instances of its core after this word, and the files of src/ define it as empty.
#ifndef PLEACH_EXTERN
#define PLEACH_EXTERN extern
#endif

namespace pleach {

namespace detail {
template <class Derived>
void as_dense(const Eigen::DenseBase<Derived>*);
}  // namespace detail

/// The signed type of every size and position.
using Index = Eigen::Index;

/// A column-major matrix of any size.
template <class S>
using Matrix = Eigen::Matrix<S, Eigen::Dynamic, Eigen::Dynamic>;

/// A column vector of any size.
template <class S>
using Vector = Eigen::Matrix<S, Eigen::Dynamic, 1>;

/// A list of row numbers.
using Indices = Vector<Index>;

/// Any dense Eigen matrix, array or expression, or a class derived from one.
template <class T>
concept Dense = requires(const std::remove_cvref_t<T>* pointer) { detail::as_dense(pointer); };

/// The bytes that a call may spend on an n x m matrix, unless its options say otherwise: 1 GiB.
inline constexpr std::size_t default_memory_budget = std::size_t{1} << 30U;

namespace detail {

/// A tag that marks a public member as the library's own. It is the first parameter of such a
/// member, unless another parameter's type is already in `detail`.
struct Internal {
  explicit Internal() = default;
};

#ifdef PLEACH_COMPILED
/// The compiled cores and the program free each other's matrices, so Eigen must allocate in the
/// same way in both. If it does not, linking fails, and the linker's message shows this function's
/// name.
using Allocation =
    std::integer_sequence<int, EIGEN_DEFAULT_ALIGN_BYTES, EIGEN_MALLOC_ALREADY_ALIGNED>;
bool build_pleach_compiled_with_the_same_march_and_sanitizers(Allocation);
inline const bool cores_match = build_pleach_compiled_with_the_same_march_and_sanitizers({});
#endif

/// A `false` that a static_assert sees only when its branch is instantiated.
template <class...>
inline constexpr bool always_false = false;

/// T, spelt so as to depend on a template's parameter. Eigen expressions of it are then compiled
/// when the template is used, and not whenever its header is included.
template <class T, class Parameter>
using Deferred = std::conditional_t<always_false<Parameter>, void, T>;

/// A vector if B is one at compile time, and a matrix otherwise.
template <class S, class B>
using ShapedLike = std::conditional_t<B::ColsAtCompileTime == 1, Vector<S>, Matrix<S>>;

PLEACH_HOST_DEVICE constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
PLEACH_HOST_DEVICE constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

/// An Index as a standard container takes it.
constexpr std::size_t to_size(Index i) { return static_cast<std::size_t>(i); }

/// The size of a matrix, as a double so that no shape overflows it.
template <class S>
constexpr double bytes_of(Index rows, Index cols) {
  return static_cast<double>(rows) * static_cast<double>(cols) * sizeof(S);
}

}  // namespace detail
}  // namespace pleach
