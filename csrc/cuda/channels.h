// A thread's walk over its channels.
#pragma once

#include "cuda/plan.h"

namespace gridwarp::cuda {

// The same value, which nvcc must keep in a register. To save registers, it would otherwise work
// out an address from the start at each use, which doubles the length of the loops.
template <class T>
GRIDWARP_DEVICE T kept(T value) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(T) == 4) {
    asm volatile("" : "+r"(value));
  } else {
    asm volatile("" : "+l"(value));
  }
#endif
  return value;
}

// Where each step of the walk is in one tensor.
struct Walk {
  char* first;
  int64_t step_bytes;

  template <class I>
  GRIDWARP_DEVICE char* at(I step) const {
    char* address = kept(first + step * step_bytes);
#ifdef __CUDA_ARCH__
    __builtin_assume(__isGlobal(address));
#endif
    return address;
  }
};

// A View with its strides in bytes.
struct Points {
  char* data;
  DType dtype;
  int64_t item_bytes, channel_bytes, point_bytes, step_bytes;

  template <class I>
  GRIDWARP_DEVICE Walk walk(const Place<I>& at, I item) const {
    return {
        kept(data + item * item_bytes + at.lane_channel * channel_bytes + at.point * point_bytes),
        step_bytes};
  }
};

inline Points points_of(const View& view, const Mapping& m) {
  const int64_t bytes = element_bytes(view.dtype);
  return {static_cast<char*>(view.data), view.dtype,
          view.batch_stride * bytes,     view.channel_stride * bytes,
          view.point_stride * bytes,     view.channel_stride * bytes * m.channel_step()};
}

// The same for an Image. Offsets within a plane count elements, so that they fit an I.
template <class I>
struct Planes : Points {
  I stride[kMaxRank];
  I element_bytes;

  GRIDWARP_DEVICE Walk walk(const Place<I>& at, I item) const {
    return {kept(data + item * item_bytes + at.lane_channel * channel_bytes), step_bytes};
  }

  // This is one instruction. With the size of an element as a constant, ptxas would make it two.
  GRIDWARP_DEVICE char* pixel(char* plane, I offset) const {
    return plane + static_cast<int64_t>(offset) * element_bytes;
  }
};

template <class I>
Planes<I> planes_of(const Image& image, const Mapping& m) {
  const auto stride = [&](int axis) { return static_cast<I>(image.stride[axis]); };
  return {points_of(as_view(image), m),
          {stride(0), stride(1), stride(2)},
          static_cast<I>(element_bytes(image.dtype))};
}

template <int Depth, class I, class Start>
GRIDWARP_DEVICE void start_nested(I step, I end, const Start& start) {
  const auto finish = start(step);
  if constexpr (Depth > 1) {
    if (step + 1 < end) start_nested<Depth - 1>(step + 1, end, start);
  }
  finish();
}

// Calls start(step) for each step. That asks for the step's memory, and returns a function that
// does the rest. A thread stalls when it first uses a load, so `Depth` steps are started before
// any is finished, and all of them wait just once.
template <int Depth, class I, class Start>
GRIDWARP_DEVICE void overlap_steps(const Place<I>& at, const Start& start) {
  GRIDWARP_NO_UNROLL
  for (I step = at.begin; step < at.end; step += Depth) start_nested<Depth>(step, at.end, start);
}

}  // namespace gridwarp::cuda
