// Small tables that a kernel reads from device memory.
#pragma once

#include "cuda/launch.h"

namespace gridwarp::cuda {

template <class T>
struct Upload {
  T* to;
  int64_t count;
  T values[kBlockThreads];
};

template <class T>
GRIDWARP_KERNEL upload_kernel(const __grid_constant__ Upload<T> job) {
  if (threadIdx.x < job.count) job.to[threadIdx.x] = job.values[threadIdx.x];
}

// Values travel as kernel arguments: unlike a copy from host memory, a CUDA graph can keep those.
template <class T, class ValueOf>
T* upload(int64_t count, Runtime& runtime, const ValueOf& value_of) {
  T* device = scratch_array<T>(runtime, count);
  for (int64_t first = 0; first < count; first += kBlockThreads) {
    Upload<T> job{device + first, smaller<int64_t>(kBlockThreads, count - first), {}};
    for (int64_t i = 0; i < job.count; ++i) job.values[i] = static_cast<T>(value_of(first + i));
    launch(upload_kernel<T>, job, 1, 1, runtime);
  }
  return device;
}

}  // namespace gridwarp::cuda
