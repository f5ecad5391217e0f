// The fill, in the form that a kernel uses.
#pragma once

#include "cuda/upload.h"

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

template <class T, class Convert>
Fill<T> upload_fill(const Sampling& s, Runtime& runtime, const Convert& convert) {
  if (s.fill == nullptr) return {};
  if (s.fill_stride == 0) return {nullptr, static_cast<T>(convert(s.fill[0])), true};
  return {upload<T>(s.channels, runtime, [&](int64_t c) { return convert(s.fill[c]); }), {}, true};
}

template <class F>
Fill<F> upload_fill(const Sampling& s, Runtime& runtime) {
  return upload_fill<F>(s, runtime, [](double value) { return value; });
}

}  // namespace gridwarp::cuda
