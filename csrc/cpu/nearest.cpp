// Nearest copies bits. float32 goes through the staging that blending uses, which moves it
// unchanged; other types go straight to the output.
#include "cpu/kernels.h"
#include "cpu/pixels.h"
#include "cpu/rows.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

__attribute__((noinline)) void copy_plane(const Tile<float>& tile, const Window& window,
                                          const float* plane, float* out) {
  using V = Lanes<float>;
  constexpr int N = kLanes<float>;
  const float* soon = opaque(displaced(plane, window.ahead[1]));
  for (uint64_t i = 0, count = tile.count; i < count; i += N) {
    const int32_t* offsets = tile.offset + i;
    prefetch(soon, offsets[0]);
    prefetch(out + i, kStreamAhead);
    const V values = load_pieces<V, 4>([&](int j) GRIDWARP_LAMBDA { return plane + offsets[j]; });
    store(out + i, zero_unless(lanes_without<V>(tile.skipped.lanes<V>(i)), values));
  }
}

void copy_across_points(const TileWork<float>& work) {
  for (int c = 0; c < work.channels; ++c) {
    const float* plane = static_cast<const float*>(work.pixels) + c * work.window.channel_stride;
    copy_plane(work.tile, work.window, plane, work.values.at(c, 0));
  }
}

void copy_across_channels(const TileWork<float>& work) {
  using V = Lanes<float>;
  const PixelReader<1, 1, float> reader(work);
  const int64_t step = work.values.point_stride;
  float* out = work.values.data;
  for (int64_t i = work.points.begin, end = work.points.end; i < end; ++i, out += step) {
    const MaskOf<V> alive = MaskOf<V>{} - (work.tile.skipped.has(i) ? 0 : 1);
    reader.for_vectors(i, [&]<int K>(Constant<K>, int64_t c, const auto& read) GRIDWARP_LAMBDA {
      const auto pixel = read(0);
      GRIDWARP_UNROLL
      for (int k = 0; k < K; ++k) store(out + c + k * kLanes<float>, zero_unless(alive, pixel[k]));
    });
  }
}

// Copies `count` points of a tile, skipped ones too.
template <class Bits>
void copy_run(const Bits* image, int64_t channels, const Window& window, const int32_t* offsets,
              int count, Block<Bits> out) {
  const bool wide_pixels = window.channel_stride == 1 && channels > 4;
  if (wide_pixels && out.channel_stride == 1) {
    for (int i = 0; i < count; ++i)
      memcpy(out.at(0, i), image + offsets[i], channels * sizeof(Bits));
    return;
  }
  constexpr int kUnrolled = 8;
  // Short parts keep wide pixels in cache from one channel to the next.
  const int part = wide_pixels ? 64 : count;
  for (int begin = 0; begin < count; begin += part) {
    const int end = smaller(begin + part, count);
    for (int64_t c = 0; c < channels; ++c) {
      const Bits* plane = image + c * window.channel_stride;
      const Lookahead<kMaxRank, 1, Bits> lookahead(plane, window);
      int i = begin;
      for (; i + kUnrolled <= end; i += kUnrolled) {
        const auto at = load_offsets<kUnrolled>(offsets + i);
        lookahead.request(at);
        prefetch(out.at(c, i), kStreamAhead * out.point_stride);
        GRIDWARP_UNROLL
        for (int j = 0; j < kUnrolled; ++j) *out.at(c, i + j) = plane[at[j]];
      }
      for (; i < end; ++i) *out.at(c, i) = plane[offsets[i]];
    }
  }
}

template <class Bits>
void copy_tile(const Sampling& s, const Tile<float>& tile, const Window& window, const Image& input,
               const View& output, const Span& span) {
  const auto* image = static_cast<const Bits*>(starting_at(input, span.item, 0).data);
  const int points = span.points_per_item();
  const auto item = [&](int k) {
    return block_of<Bits>(starting_at(output, span.item + k, 0, span.first));
  };
  for (int k = 0; k < span.items; ++k) {
    copy_run(image, s.channels, window, tile.offset + int64_t{k} * points, points, item(k));
  }
  if (tile.skipped.empty()) return;
  const Block<Bits> first = item(0);
  for (int64_t c = 0; c < s.channels; ++c) {
    const auto fill = static_cast<Bits>(
        s.fill == nullptr ? 0 : element_bits(input.dtype, s.fill[c * s.fill_stride]));
    tile.skipped.for_each({0, span.count}, [&](int i) GRIDWARP_LAMBDA {
      const int k = span.items == 1 ? 0 : i / points;
      first.at(c, i - k * points)[k * output.batch_stride] =
          fill != 0 && tile.fill_weight[i] != 0 ? fill : 0;
    });
  }
}

}  // namespace

Gather<float> choose_copy(const Sampling& s, const Image& input) {
  if (has_channel_vectors<float>(s, input)) return {copy_across_channels, Across::channels};
  return {copy_across_points, Across::points};
}

void copy_nearest(const Sampling& s, const Tile<float>& tile, const Window& window,
                  const Image& input, const View& output, const Span& span) {
  with_bits(input.dtype,
            [&]<class Bits>(Bits) { copy_tile<Bits>(s, tile, window, input, output, span); });
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
