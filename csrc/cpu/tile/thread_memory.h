// Memory for the tile buffers. They take up to a few hundred kilobytes, which is too much for a
// thread's stack, and allocating them in every call would slow small calls down.
#pragma once

#include <memory>
#include <new>

#include "core/math.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// Constructs a T in memory that the calling thread keeps for that type until it ends. The result
// is valid until the thread asks for a T again. Members without an initialiser are left unset.
template <class T, class... Arguments>
T& make_for_thread(const Arguments&... arguments) {
  static_assert(std::is_trivially_destructible_v<T>);
  struct Memory {
    alignas(T) unsigned char bytes[sizeof(T)];
  };
  thread_local const auto memory = std::make_unique_for_overwrite<Memory>();
  if constexpr (sizeof...(arguments) == 0) {
    return *new (memory->bytes) T;
  } else {
    return *new (memory->bytes) T(arguments...);
  }
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
