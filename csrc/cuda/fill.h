// The fill, in the form that a kernel uses.
#pragma once

#include "cuda/launch.h"

namespace gridwarp::cuda {

template <class T>
struct Fill {
  const T* per_channel;
  T common;
  bool used;

  GRIDWARP_DEVICE T of(int64_t channel) const {
    return per_channel == nullptr ? common : per_channel[channel];
  }
};

template <class T>
struct FillUpload {
  T* to;
  int64_t count;
  T values[kBlockThreads];
};

template <class T>
GRIDWARP_KERNEL upload_kernel(const __grid_constant__ FillUpload<T> job) {
  if (threadIdx.x < job.count) job.to[threadIdx.x] = job.values[threadIdx.x];
}

// Values travel as kernel arguments: unlike a copy from host memory, a CUDA graph can keep those.
template <class T, class Convert>
Fill<T> upload_fill(const Sampling& s, Runtime& runtime, const Convert& convert) {
  if (s.fill == nullptr) return {};
  if (s.fill_stride == 0) return {nullptr, static_cast<T>(convert(s.fill[0])), true};
  T* device = scratch_array<T>(runtime, s.channels);
  for (int64_t first = 0; first < s.channels; first += kBlockThreads) {
    FillUpload<T> job{device + first, smaller<int64_t>(kBlockThreads, s.channels - first), {}};
    for (int64_t i = 0; i < job.count; ++i)
      job.values[i] = static_cast<T>(convert(s.fill[first + i]));
    launch(upload_kernel<T>, job, 1, 1, runtime);
  }
  return {device, {}, true};
}

template <class F>
Fill<F> upload_fill(const Sampling& s, Runtime& runtime) {
  return upload_fill<F>(s, runtime, [](double value) { return value; });
}

}  // namespace gridwarp::cuda
