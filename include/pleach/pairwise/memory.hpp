// Memory for packed points and stored tiles.
#pragma once

#include <pleach/core/types.hpp>

#include <cstddef>
#include <memory>
#include <new>
#include <type_traits>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace pleach::detail {

/// Room for `count` objects, uninitialised, aligned to a cache line and freed with its last owner.
///
/// Touching fresh memory for the first time can cost more than filling it. So a large block asks
/// for huge pages, as NumPy's do, and takes one fault for every 2 MiB instead of 512.
template <class T>
std::shared_ptr<T> allocate_aligned(Index count) {
  static_assert(std::is_trivially_destructible_v<T>);
  constexpr Index huge_page = Index{1} << 21;
  const Index bytes = count * Index{sizeof(T)};
  const Index unit = bytes >= huge_page ? huge_page : 64;
  const std::size_t size = to_size(round_up(bytes, unit));
  const auto alignment = static_cast<std::align_val_t>(unit);
  void* const memory = ::operator new(size, alignment);
#ifdef MADV_HUGEPAGE
  if (unit == huge_page) madvise(memory, size, MADV_HUGEPAGE);
#endif
  return {static_cast<T*>(memory), [alignment](T* block) { ::operator delete(block, alignment); }};
}

}  // namespace pleach::detail
