// Stands in for CUDA, so that the kernels' own source and launch geometry run on the host.
//
// Each thread of a block is a coroutine that runs until it waits at a barrier or a shuffle. Blocks
// and threads take their turns in a shuffled order.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names
#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(threads, blocks)
#define __shared__ static

struct dim3 {
  explicit dim3(unsigned x = 1, unsigned y = 1) : x(x), y(y) {}
  unsigned x, y;
};

// UBSan reports a misaligned access to these, as a GPU would.
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
struct alignas(16) float4 {
  float x, y, z, w;
};

extern dim3 threadIdx, blockIdx, gridDim;

namespace shim {
void seed(unsigned value);
void run_grid(dim3 grid, dim3 block, const std::function<void()>& kernel);
// Gives the `value` of lane `source`, or the caller's own if there is no such lane.
uint64_t exchange(unsigned mask, uint64_t value, int source);

template <class T>
T shuffle(unsigned mask, T value, int source) {
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof(T));
  bits = exchange(mask, bits, source);
  memcpy(&value, &bits, sizeof(T));
  return value;
}

inline int lane() { return static_cast<int>(threadIdx.x % 32); }
}  // namespace shim

void __syncthreads();

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  return shim::shuffle(mask, value, shim::lane() ^ distance);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, int distance) {
  return shim::shuffle(mask, value, shim::lane() - distance);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, int distance) {
  return shim::shuffle(mask, value, shim::lane() + distance);
}
inline uint4 __ldg(const uint4* from) { return {from->x, from->y, from->z, from->w}; }
// NOLINTEND(bugprone-reserved-identifier)

// One thread runs at a time, so plain updates are atomic.
template <class T>
void atomicAdd(T* to, T value) {
  *to += value;
}
inline void atomicAdd(float4* to, float4 value) {
  *to = {to->x + value.x, to->y + value.y, to->z + value.z, to->w + value.w};
}
template <class T>
void atomicOr(T* to, T value) {
  *to |= value;
}
inline void atomicMax(int* to, int value) { *to = value > *to ? value : *to; }

using cudaStream_t = void*;
enum cudaError_t : uint8_t { cudaSuccess, cudaErrorInvalidConfiguration };

inline const char* cudaGetErrorString(cudaError_t) { return "invalid configuration"; }

inline cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t) {
  memset(data, value, bytes);
  return cudaSuccess;
}

template <class Job>
cudaError_t cudaLaunchKernel(void (*kernel)(Job), dim3 grid, dim3 block, void** arguments, size_t,
                             cudaStream_t) {
  static_assert(sizeof(Job) <= 4096, "CUDA's limit on a kernel's arguments");
  if (grid.x == 0 || grid.y == 0 || grid.y > 65535) return cudaErrorInvalidConfiguration;
  shim::run_grid(grid, block, [&] { kernel(*static_cast<Job*>(arguments[0])); });
  return cudaSuccess;
}
