// Stands in for CUDA, so that the host's compiler can check the kernels' source with its sanitizers
// and with clang-tidy. That finds undefined behaviour, which leaves no trace in nvcc's output.
//
// Threads run one after another and never wait for each other, so the results are not right. The
// PTX interpreter checks those.
#pragma once

#include <cstdint>
#include <cstring>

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

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
struct alignas(16) float4 {
  float x, y, z, w;
};

inline dim3 threadIdx, blockIdx, gridDim;

inline void __syncthreads() {}
inline bool __all_sync(unsigned, bool value) { return value; }
auto __shfl_sync(unsigned, auto value, unsigned) { return value; }
auto __shfl_xor_sync(unsigned, auto value, int) { return value; }
auto __shfl_up_sync(unsigned, auto value, int) { return value; }
auto __ldg(const auto* from) { return *from; }
// NOLINTEND(bugprone-reserved-identifier)

void atomicAdd(auto* to, auto value) { *to += value; }
inline void atomicAdd(float4* to, float4 value) {
  *to = {to->x + value.x, to->y + value.y, to->z + value.z, to->w + value.w};
}
void atomicOr(auto* to, auto value) { *to |= value; }
inline void atomicMax(int* to, int value) { *to = value > *to ? value : *to; }

using cudaStream_t = void*;
enum cudaError_t : uint8_t {
  cudaSuccess,
  cudaErrorInsufficientDriver,
  cudaErrorNoKernelImageForDevice,
  cudaErrorUnsupportedPtxVersion
};
constexpr int CUDART_VERSION = 0;
constexpr int cudaDevAttrMultiProcessorCount = 0;

inline const char* cudaGetErrorString(cudaError_t) { return "no error"; }
inline cudaError_t cudaDriverGetVersion(int*) { return cudaSuccess; }
inline cudaError_t cudaDeviceGetAttribute(int*, int, int) { return cudaSuccess; }

inline cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t) {
  memset(data, value, bytes);
  return cudaSuccess;
}

template <class Job>
void run_thread(void (*kernel)(Job), void* job) {
  kernel(*static_cast<Job*>(job));
}

template <class Kernel>
cudaError_t cudaLaunchKernel(Kernel* kernel, dim3 grid, dim3 block, void** arguments, size_t,
                             cudaStream_t) {
  gridDim = grid;
  for (blockIdx.y = 0; blockIdx.y < grid.y; ++blockIdx.y) {
    for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x) {
      for (threadIdx.x = 0; threadIdx.x < block.x; ++threadIdx.x) {
        run_thread(kernel, arguments[0]);
      }
    }
  }
  return cudaSuccess;
}
