#include "cpu/kernels.h"
#include "cpu/rows.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

template <class Bits>
void copy_plane(const Bits* plane, const int32_t* offsets, int count, Bits* out, int64_t step) {
  using V = Lanes<float>;
  int i = 0;
  if constexpr (sizeof(Bits) == 4) {
    for (; step == 1 && i + kWidth<V> <= count; i += kWidth<V>) {
      const auto address = [&](int j) GRIDWARP_LAMBDA { return plane + offsets[i + j]; };
      store_lanes(out + i, load_pieces<Vec<Bits, kWidth<V>>, 4>(address));
    }
  }
#pragma GCC unroll 4
  for (; i < count; ++i) out[i * step] = plane[offsets[i]];
}

template <class Bits>
void copy_tile(const Sampling& s, const Tile<float>& tile, const Image& input, Block<Bits> out) {
  const auto* image = static_cast<const Bits*>(input.data);
  const int64_t channels = s.channels;
  const int count = tile.count;
  const bool whole_pixels = input.channel_stride == 1 && out.channel_stride == 1 && channels > 4;
  if (whole_pixels) {
    for (int i = 0; i < count; ++i) {
      memcpy(out.at(0, i), image + tile.offset[i], channels * sizeof(Bits));
    }
  } else {
    // Short runs keep the pixels of channels-last data in cache from one channel to the next.
    const int run = input.channel_stride == 1 && channels > 4 ? 64 : count;
    for (int i = 0; i < count; i += run) {
      for (int64_t c = 0; c < channels; ++c) {
        copy_plane(image + c * input.channel_stride, tile.offset + i, smaller(run, count - i),
                   out.at(c, i), out.point_stride);
      }
    }
  }
  if (tile.skipped.empty()) return;
  for (int64_t c = 0; c < channels; ++c) {
    const auto fill = static_cast<Bits>(
        s.fill == nullptr ? 0 : element_bits(input.dtype, s.fill[c * s.fill_stride]));
    tile.skipped.for_each(count, [&](int i) GRIDWARP_LAMBDA {
      *out.at(c, i) = fill != 0 && tile.fill_weight[i] != 0 ? fill : 0;
    });
  }
}

}  // namespace

void copy_nearest(const Sampling& s, const Tile<float>& tile, const Image& input,
                  const View& output) {
  with_bits(input.dtype,
            [&]<class Bits>(Bits) { copy_tile(s, tile, input, block_of<Bits>(output)); });
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
