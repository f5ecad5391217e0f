#include "cpu/kernels.h"
#include "cpu/rows.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// If so, copy_plane also zeroes the skipped points.
template <class Bits>
bool copies_vectors(int64_t point_stride) {
  return sizeof(Bits) == 4 && point_stride == 1;
}

template <class Bits>
void copy_plane(const Bits* plane, const Window& window, const Tile<float>& tile, int first,
                int count, Bits* out, int64_t step) {
  using V = Lanes<uint32_t>;
  constexpr int kStride = kWidth<V>;
  const int32_t* offsets = tile.offset + first;
  int i = 0;
  for (; i + kStride <= count; i += kStride) {
    prefetch(plane + offsets[i], window.ahead[0]);
    prefetch(plane + offsets[i], window.ahead[1]);
    prefetch(out, (i + kStreamAhead) * step);
    if (copies_vectors<Bits>(step)) {
      const auto address = [&](int j) GRIDWARP_LAMBDA { return plane + offsets[i + j]; };
      store_lanes(out + i, zero_unless(lanes_without<V>(tile.skipped.lanes<V>(first + i)),
                                       load_pieces<V, 4>(address)));
    } else {
      GRIDWARP_UNROLL
      for (int j = i; j < i + kStride; ++j) out[j * step] = plane[offsets[j]];
    }
  }
  for (; i < count; ++i) out[i * step] = tile.skipped.has(first + i) ? 0 : plane[offsets[i]];
}

template <class Bits>
void copy_tile(const Sampling& s, const Tile<float>& tile, const Window& window, const Image& input,
               Block<Bits> out) {
  const auto* image = static_cast<const Bits*>(input.data);
  const int64_t channels = s.channels;
  const int count = tile.count;
  const bool whole_pixels = input.channel_stride == 1 && out.channel_stride == 1 && channels > 4;
  if (count < kLanes<float> && !whole_pixels) {
    for (int i = 0; i < count; ++i) {
      const Bits* pixel = image + tile.offset[i];
      const bool skipped = tile.skipped.has(i);
      for (int64_t c = 0; c < channels; ++c)
        *out.at(c, i) = skipped ? 0 : pixel[c * window.channel_stride];
    }
  } else if (whole_pixels) {
    for (int i = 0; i < count; ++i) {
      memcpy(out.at(0, i), image + tile.offset[i], channels * sizeof(Bits));
    }
  } else {
    // Short runs keep the pixels of channels-last data in cache from one channel to the next.
    const int run = input.channel_stride == 1 && channels > 4 ? 64 : count;
    for (int i = 0; i < count; i += run) {
      for (int64_t c = 0; c < channels; ++c) {
        copy_plane(image + c * input.channel_stride, window, tile, i, smaller(run, count - i),
                   out.at(c, i), out.point_stride);
      }
    }
  }
  const bool zeroed = !whole_pixels && copies_vectors<Bits>(out.point_stride);
  if (tile.skipped.empty() || (zeroed && s.fill == nullptr)) return;
  for (int64_t c = 0; c < channels; ++c) {
    const auto fill = static_cast<Bits>(
        s.fill == nullptr ? 0 : element_bits(input.dtype, s.fill[c * s.fill_stride]));
    tile.skipped.for_each(count, [&](int i) GRIDWARP_LAMBDA {
      *out.at(c, i) = fill != 0 && tile.fill_weight[i] != 0 ? fill : 0;
    });
  }
}

}  // namespace

void copy_nearest(const Sampling& s, const Tile<float>& tile, const Window& window,
                  const Image& input, const View& output) {
  with_bits(input.dtype,
            [&]<class Bits>(Bits) { copy_tile(s, tile, window, input, block_of<Bits>(output)); });
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
