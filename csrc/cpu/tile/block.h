// Blocks of (channel, point) values in the arithmetic type, and their way to and from tensors.
#pragma once

#include "core/layout.h"
#include "cpu/tile/tile.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

template <class T>
struct Block {
  T* data;
  int64_t channel_stride, point_stride;

  GRIDWARP_INLINE T* at(int64_t channel, int64_t point) const {
    return data + channel * channel_stride + point * point_stride;
  }
  GRIDWARP_INLINE Block from(int64_t channel, int64_t point) const {
    return {at(channel, point), channel_stride, point_stride};
  }
  GRIDWARP_INLINE Block transposed() const { return {data, point_stride, channel_stride}; }
};

template <class T>
Block<T> block_of(const View& view) {
  return {static_cast<T*>(view.data), view.channel_stride, view.point_stride};
}

template <class F>
View view_of(const Block<F>& block) {
  return {block.data, kDTypeOf<F>, 0, block.channel_stride, block.point_stride};
}

// Both convert the type and, where the layouts differ, transpose.
template <class F>
void read_block(const View& from, const Block<F>& to, int64_t channels, int64_t points);
template <class F>
void write_block(const Block<F>& from, const View& to, int64_t channels, int64_t points);

// The same for the given channels of a span's points.
template <class F>
void read_span(const View& from, const Span& span, Range channels, const Block<F>& to);
template <class F>
void write_span(const Block<F>& from, const View& to, const Span& span, Range channels);

// An element whose bytes are in the other order than the processor's.
double read_swapped(const void* data, DType dtype, int64_t index);

// Before SciPy's integers are written. It works on whole vectors, so there must be room for those.
void round_run_away(double* values, int64_t count, double carry);

inline int64_t run_stride(const View& view, const Span& span) {
  return span.step == 0 ? view.batch_stride : span.step * view.point_stride;
}

// A span's points as those of one item, from the given channel. Null if they are unevenly spaced.
inline View joined(const View& view, const Span& span, int64_t channel) {
  View part = starting_at(view, span.item, channel, span.first);
  if (span.runs == 1) return part;
  if (span.count == span.runs) part.point_stride = run_stride(view, span);
  if (run_stride(view, span) != points_per_run(span) * part.point_stride) part.data = nullptr;
  return part;
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
