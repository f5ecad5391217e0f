// Begins and ends the sums in the regions of an image's gradient. See Note [Ownership].
#pragma once

#include "cpu/plan/threads.h"
#include "cpu/simd/memory.h"
#include "cpu/tile/block.h"
#include "cpu/tile/window.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

template <class F>
void zero_region(const Sampling& s, const Image& sums, Range items, Range channels, Range rows) {
  const int64_t row_pixels = pixel_count(s) / whole_band(s).end;
  const int64_t count = channels.end - channels.begin;
  const int64_t pixels = (rows.end - rows.begin) * row_pixels;
  auto block =
      block_of<F>(starting_at(as_view(sums), items.begin, channels.begin, rows.begin * row_pixels));
  if (sums.batch_stride == count * pixels) {
    memset(block.data, 0, (items.end - items.begin) * count * pixels * sizeof(F));
    return;
  }
  for (int64_t item = items.begin; item < items.end; ++item, block.data += sums.batch_stride) {
    if (block.point_stride == 1) {
      for (int64_t c = 0; c < count; ++c) memset(block.at(c, 0), 0, pixels * sizeof(F));
    } else if (count == s.channels) {
      memset(block.data, 0, pixels * count * sizeof(F));
    } else {
      for (int64_t i = 0; i < pixels; ++i) memset(block.at(0, i), 0, count * sizeof(F));
    }
  }
}

// Adds `count` copies of `values` elements, which follow each other, to `sums`.
template <class F>
void add_copies(F* sums, const F* copies, int64_t count, int64_t values, Runtime& runtime) {
  using V = Lanes<F>;
  constexpr int64_t kStretch = 1024;
  const int workers = workers_for(runtime, count * values / 8);
  parallel_ranges(runtime, workers, ceil_div(values, kStretch), [&](Range range) {
    for (int64_t first = range.begin * kStretch; first < range.end * kStretch; first += kStretch) {
      const int64_t end = smaller(first + kStretch, values);
      for (const F* copy = copies; copy < copies + count * values; copy += values) {
        int64_t i = first;
        for (; i + kLanes<F> <= end; i += kLanes<F>) {
          store(sums + i, load<V>(sums + i) + load<V>(copy + i));
        }
        for (; i < end; ++i) sums[i] += copy[i];
      }
    }
  });
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
