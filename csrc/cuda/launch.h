// Launches. Every kernel takes one struct, and runs in blocks of kBlockThreads.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>

#include "core/layout.h"

// A multiprocessor must be able to hold `blocks` blocks, which limits the kernel's registers. Left
// to itself, ptxas spills a few registers to fit one more block.
#define GRIDWARP_KERNEL_FITTING(blocks) \
  __global__ void __launch_bounds__(gridwarp::cuda::kBlockThreads, blocks)
#define GRIDWARP_KERNEL GRIDWARP_KERNEL_FITTING(2)
#define GRIDWARP_DEVICE __device__ __forceinline__

namespace gridwarp::cuda {

constexpr int kBlockThreads = 256;
constexpr int kWarpThreads = 32;
constexpr unsigned kWholeWarp = 0xffffffffU;

// Throws std::runtime_error unless the status is success.
void check(cudaError_t status);

template <class Job>
void launch(void (*kernel)(Job), Job job, int64_t blocks, int chunks, const Runtime& runtime) {
  if (blocks > INT32_MAX) throw std::runtime_error("gridwarp: too many points for one CUDA launch");
  void* arguments[] = {&job};
  // The headers of CUDA 12.1 cannot deduce the type.
  check(cudaLaunchKernel<void(Job)>(kernel, dim3(static_cast<unsigned>(blocks), chunks),
                                    dim3(kBlockThreads), arguments, 0,
                                    static_cast<cudaStream_t>(runtime.stream)));
}

// One thread for each of `count` elements.
template <class Job>
void launch_over(void (*kernel)(Job), const Job& job, int64_t count, const Runtime& runtime) {
  launch(kernel, job, ceil_div(count, kBlockThreads), 1, runtime);
}

template <class I = int64_t>
GRIDWARP_DEVICE I thread_number() {
  return static_cast<I>(static_cast<I>(blockIdx.x) * kBlockThreads + threadIdx.x);
}

// From memory that the kernel does not write, so that the load may pass earlier stores.
template <class T>
GRIDWARP_DEVICE T load_constant(const T* from) {
  if constexpr (std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>) {
    return {__ldg(&from->bits)};
  } else {
    return __ldg(from);
  }
}

inline void zero(void* data, int64_t bytes, const Runtime& runtime) {
  check(cudaMemsetAsync(data, 0, bytes, static_cast<cudaStream_t>(runtime.stream)));
}

}  // namespace gridwarp::cuda
