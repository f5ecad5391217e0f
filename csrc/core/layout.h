// Addressing of views and images, and the shape of a call.
#pragma once

#include "core/element.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

GRIDWARP_INLINE int64_t index_of(const View& view, int64_t item, int64_t channel, int64_t point) {
  return item * view.batch_stride + channel * view.channel_stride + point * view.point_stride;
}

GRIDWARP_INLINE int64_t index_of(const Image& image, int64_t item, int64_t channel) {
  return item * image.batch_stride + channel * image.channel_stride;
}

GRIDWARP_INLINE int64_t index_of(const HeadView& view, int64_t item, int64_t row, int64_t head) {
  return item * view.batch_stride + row * view.row_stride + head * view.head_stride;
}

// The same view or image, starting from the given indices.
template <class Tensor, class... Index>
GRIDWARP_INLINE Tensor starting_at(Tensor tensor, Index... index) {
  tensor.data =
      static_cast<char*>(tensor.data) + index_of(tensor, index...) * element_bytes(tensor.dtype);
  return tensor;
}

inline int64_t pixel_count(const Sampling& s) { return s.size[0] * s.size[1] * s.size[2]; }

// The greatest distance between two pixels of a plane.
inline int64_t plane_extent(const Sampling& s, const Image& image) {
  int64_t extent = 0;
  for (int a = 0; a < s.coords.rank; ++a) extent += (s.size[a] - 1) * std::abs(image.stride[a]);
  return extent;
}

inline double fill_of(const Sampling& s, int64_t channel) {
  return s.fill == nullptr ? 0 : s.fill[channel * s.fill_stride];
}

inline bool pads_with_fill(const Interpolation& options) {
  return options.padding[0].fills || options.padding[1].fills || options.padding[2].fills;
}

inline bool rounds_away(const Interpolation& options, DType result) {
  return options.as_scipy && !is_floating(result);
}

inline bool sums_in_double(const Interpolation& options, DType input, DType result) {
  // A spline is summed in the type of its coefficients.
  return sums_in_double(input) || sums_in_double(result) || rounds_away(options, result) ||
         (options.as_scipy && options.filter.taps == 2);
}

// Whether the pixels are evenly spaced, so that as_view() describes the image.
inline bool is_flat(const Sampling& s, const Image& image) {
  int64_t expected = image.stride[0];
  for (int a = 1; a < s.coords.rank; ++a) {
    expected *= s.size[a - 1];
    if (s.size[a] > 1 && image.stride[a] != expected) return false;
  }
  return true;
}

inline View as_view(const Image& image) {
  return {image.data, image.dtype, image.batch_stride, image.channel_stride, image.stride[0]};
}

inline Image dense_image(const Sampling& s, void* data, DType dtype, bool channels_last) {
  const int64_t step = channels_last ? s.channels : 1;
  return {data,
          dtype,
          s.image_batch > 1 ? pixel_count(s) * s.channels : 0,
          channels_last ? 1 : pixel_count(s),
          {step, step * s.size[0], step * s.size[0] * s.size[1]}};
}

// Calls body(Constant<rank>, Constant<taps>), with instances for LeastTaps and more.
template <int LeastTaps, class Body>
void with_rank_and_taps(const Sampling& s, const Body& body) {
  with_rank(s.coords.rank, [&](auto rank) {
    with_taps<LeastTaps>(s.filter.taps, [&](auto taps) { body(rank, taps); });
  });
}

template <class T>
T* scratch_array(Runtime& runtime, int64_t count) {
  return static_cast<T*>(runtime.scratch(count * static_cast<int64_t>(sizeof(T))));
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
