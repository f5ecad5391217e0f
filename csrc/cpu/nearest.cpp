#include "cpu/kernels.h"
#include "cpu/rows.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// Needs a whole vector of points at least. Skipped ones get zero.
template <class Bits>
__attribute__((noinline)) void copy_plane(const Bits* plane, const Window& window,
                                          const Tile<float>& tile, int first, int count, Bits* out,
                                          int64_t step) {
  using V = Lanes<uint32_t>;
  constexpr int N = kWidth<V>;
  const Bits* soon = plane + window.ahead[0];
  const Bits* later = plane + window.ahead[1];
  for (int64_t next = 0; next < count; next += N) {
    const int64_t i = smaller<int64_t>(next, count - N);
    const auto offsets = load_offsets<N>(tile.offset + first + i);
    const uint32_t skipped = tile.skipped.any_lanes<V>(first + i);
    prefetch(soon, offsets[0]);
    prefetch(later, offsets[0]);
    prefetch(out, (i + kStreamAhead) * step);
    if (sizeof(Bits) == 4 && step == 1) {
      const V values = load_pieces<V, 4>([&](int j) GRIDWARP_LAMBDA { return plane + offsets[j]; });
      store_lanes(out + i, zero_unless(lanes_without<V>(skipped), values));
    } else {
      GRIDWARP_UNROLL
      for (int j = 0; j < N; ++j) out[(i + j) * step] = plane[offsets[j]];
      for (uint32_t rest = skipped; rest != 0; rest &= rest - 1) {
        out[(i + __builtin_ctz(rest)) * step] = 0;
      }
    }
  }
}

// Copies `count` points of a tile, from `first`.
template <class Bits>
void copy_run(const Bits* image, int64_t channels, const Window& window, const Tile<float>& tile,
              int first, int count, Block<Bits> out) {
  const bool wide_pixels = window.channel_stride == 1 && channels > 4;
  if (count < kLanes<float> || (wide_pixels && out.channel_stride == 1)) {
    const bool dense = wide_pixels && out.channel_stride == 1;
    for (int i = 0; i < count; ++i) {
      const Bits* pixel = image + tile.offset[first + i];
      if (tile.skipped.has(first + i)) {
        for (int64_t c = 0; c < channels; ++c) *out.at(c, i) = 0;
      } else if (dense) {
        memcpy(out.at(0, i), pixel, channels * sizeof(Bits));
      } else {
        for (int64_t c = 0; c < channels; ++c) *out.at(c, i) = pixel[c * window.channel_stride];
      }
    }
    return;
  }
  // Short parts keep wide pixels in cache from one channel to the next.
  const int part = wide_pixels ? smaller(64, count) : count;
  for (int next = 0; next < count; next += part) {
    const int i = smaller(next, count - kLanes<float>);
    for (int64_t c = 0; c < channels; ++c) {
      copy_plane(image + c * window.channel_stride, window, tile, first + i,
                 smaller(part, count - i), out.at(c, i), out.point_stride);
    }
  }
}

template <class Bits>
void copy_tile(const Sampling& s, const Tile<float>& tile, const Window& window, const Image& input,
               const View& output, Span span) {
  const auto* image = static_cast<const Bits*>(starting_at(input, span.item, 0).data);
  const View whole = joined(output, span, 0);
  const int run = whole.data != nullptr ? span.count : span.points_per_item();
  const auto start =
      block_of<Bits>(whole.data != nullptr ? whole : starting_at(output, span.item, 0, 0));
  Block<Bits> out = start;
  for (int first = 0; first < span.count; first += run, out.data += output.batch_stride) {
    copy_run(image, s.channels, window, tile, first, run, out);
  }
  if (s.fill == nullptr) return;
  for (int64_t c = 0; c < s.channels; ++c) {
    const auto fill = static_cast<Bits>(element_bits(input.dtype, s.fill[c * s.fill_stride]));
    tile.skipped.for_each(span.count, [&](int i) GRIDWARP_LAMBDA {
      if (tile.fill_weight[i] != 0) start.at(c, i % run)[i / run * output.batch_stride] = fill;
    });
  }
}

}  // namespace

void copy_nearest(const Sampling& s, const Tile<float>& tile, const Window& window,
                  const Image& input, const View& output, Span span) {
  with_bits(input.dtype,
            [&]<class Bits>(Bits) { copy_tile<Bits>(s, tile, window, input, output, span); });
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
