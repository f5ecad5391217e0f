// Nearest copies bits. float32 goes through the staging that blending uses, which moves it
// unchanged; other types go straight to the output.
#include "cpu/loops/across_channels.h"
#include "cpu/loops/across_points.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// Writes whole vectors of points, in a range that begins with one.
template <class S>
__attribute__((noinline)) void copy_plane(const Tile<float>& tile, const Window& window,
                                          const S* plane, Range points, S* out) {
  using V = Lanes<float>;
  constexpr int N = kLanes<float>;
  assert(points.begin % N == 0);
  const S* soon = opaque(displaced(plane, window.ahead[1]));
  for (uint64_t i = points.begin, end = points.end; i < end; i += N) {
    const uint32_t skipped = tile.skipped.lanes<V>(i);
    prefetch(soon, tile.offset[i]);
    prefetch(out + i, kStreamAhead);
    if constexpr (sizeof(S) == sizeof(float)) {
      GRIDWARP_PATH("nearest: vectors of points");
      const auto values = load_pieces<Lanes<S>, sizeof(S)>(
          [&](int j) GRIDWARP_LAMBDA { return plane + tile.offset[i + j]; });
      store_lanes(out + i, zero_unless(lanes_without<V>(skipped), values));
    } else {
      GRIDWARP_PATH("nearest: single points");
      // Read first, as the compiler must assume that a store of bytes changes them.
      const auto offsets = load_offsets<N>(tile.offset + i);
      if (skipped == 0) [[likely]] {
        GRIDWARP_UNROLL
        for (int j = 0; j < N; ++j) out[i + j] = plane[offsets[j]];
      } else if (skipped == kAllLanes<V>) {
        memset(out + i, 0, N * sizeof(S));
      } else {
        GRIDWARP_UNROLL
        for (int j = 0; j < N; ++j)
          out[i + j] = plane[offsets[j]] & (S{(skipped >> j & 1) != 0} - 1);
      }
    }
  }
}

void copy_across_points(const TileWork<float>& work) {
  for (int c = 0; c < work.channels; ++c) {
    const float* plane = static_cast<const float*>(work.pixels) + c * work.window.channel_stride;
    copy_plane(work.tile, work.window, plane, {0, work.tile.count}, work.values.at(c, 0));
  }
}

void copy_across_channels(const TileWork<float>& work) {
  using V = Lanes<float>;
  GRIDWARP_PATH("nearest: across channels");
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

// Calls body(i, count, first) for the parts of runs that make up a range of a span's points.
template <class Bits, class Body>
GRIDWARP_INLINE void for_runs(const View& output, const Span& span, Range points,
                              const Body& body) {
  Bits* run = block_of<Bits>(starting_at(output, span.item, 0, span.first)).data;
  const int64_t length = points_per_run(span);
  for (int64_t start = 0; start < points.end; start += length, run += run_stride(output, span)) {
    const int64_t i = larger(start, points.begin);
    const int64_t count = smaller(start + length, points.end) - i;
    if (count > 0) body(i, count, run + (i - start) * output.point_stride);
  }
}

template <class Bits>
Bits fill_bits(const Sampling& s, DType dtype, int64_t channel) {
  return s.fill == nullptr
             ? 0
             : static_cast<Bits>(element_bits(dtype, s.fill[channel * s.fill_stride]));
}

template <class Bits>
void copy_pixels(const Sampling& s, const Tile<float>& tile, const Bits* image, const View& output,
                 const Span& span) {
  GRIDWARP_PATH("nearest: whole pixels");
  for_runs<Bits>(output, span, {0, span.count}, [&](int64_t first, int64_t count, Bits* out) {
    for (int64_t i = first; i < first + count; ++i, out += output.point_stride) {
      if (!tile.skipped.has(i)) {
        memcpy(out, image + tile.offset[i], s.channels * sizeof(Bits));
      } else if (s.fill == nullptr || tile.fill_weight[i] == 0) {
        memset(out, 0, s.channels * sizeof(Bits));
      } else {
        for (int64_t c = 0; c < s.channels; ++c) out[c] = fill_bits<Bits>(s, output.dtype, c);
      }
    }
  });
}

// For dense pixels of 2 to 4 channels, in one run. Three are copied as four, and the next pixel
// overwrites the spare one. So it leaves the last vector of points, and returns where that begins.
template <int Channels, class Bits>
__attribute__((noinline)) int copy_narrow_pixels(const Tile<float>& tile, const Window& window,
                                                 const Bits* image, int32_t last_pixel, Bits* out) {
  using V = Lanes<float>;
  using Pixel = Vec<Bits, std::bit_ceil(unsigned{Channels})>;
  constexpr int N = kLanes<float>;
  GRIDWARP_PATH("nearest: narrow pixels");
  const Bits* soon = opaque(displaced(image, window.ahead[1]));
  const int count = (tile.count - 1) / N * N;
  for (int i = 0; i < count; i += N, out += N * Channels) {
    const uint32_t skipped = tile.skipped.lanes<V>(i);
    prefetch(out, Channels * kStreamAhead);
    if (skipped == kAllLanes<V>) {
      memset(out, 0, N * Channels * sizeof(Bits));
      continue;
    }
    const auto offsets = load_offsets<N>(tile.offset + i);
    prefetch(soon, offsets[0]);
    // Nothing may follow the last pixel in memory.
    const uint32_t at_end = mask_bits(load<Lanes<int32_t>>(tile.offset + i) >= last_pixel);
    if ((skipped | at_end) == 0) [[likely]] {
      GRIDWARP_UNROLL
      for (int j = 0; j < N; ++j) memcpy(out + j * Channels, image + offsets[j], sizeof(Pixel));
      continue;
    }
    GRIDWARP_NO_UNROLL
    for (int j = 0; j < N; ++j) {
      constexpr Bits kZeros[Channels] = {};
      const Bits* pixel = (skipped >> j & 1) != 0 ? kZeros : image + tile.offset[i + j];
      memcpy(out + j * Channels, pixel, sizeof(kZeros));
    }
  }
  return count;
}

template <int Channels, class Bits>
void copy_dense_pixels(const Sampling& s, const Tile<float>& tile, const Window& window,
                       const Image& input, const Bits* image, Bits* out) {
  const auto last_pixel = static_cast<int32_t>(plane_extent(s, input));
  const int done = copy_narrow_pixels<Channels>(tile, window, image, last_pixel, out);
  Bits fill[Channels];
  for (int c = 0; c < Channels; ++c) fill[c] = fill_bits<Bits>(s, input.dtype, c);
  const auto put_outside = [&](int64_t i) {
    const bool is_filled = s.fill != nullptr && tile.fill_weight[i] != 0;
    for (int c = 0; c < Channels; ++c) out[i * Channels + c] = is_filled ? fill[c] : 0;
  };
  if (s.fill != nullptr) tile.skipped.for_each({0, done}, put_outside);
  for (int64_t i = done; i < tile.count; ++i) {
    if (tile.skipped.has(i)) {
      put_outside(i);
    } else {
      memcpy(out + i * Channels, image + tile.offset[i], sizeof(fill));
    }
  }
}

bool has_dense_pixels(const Sampling& s, const Image& input, const View& output) {
  return input.channel_stride == 1 && input.stride[0] == s.channels && is_flat(s, input) &&
         output.channel_stride == 1 && output.point_stride == s.channels;
}

template <class Bits>
void copy_tile(const Sampling& s, const Tile<float>& tile, const Window& window, const Image& input,
               const View& output, const Span& span) {
  const auto* image = static_cast<const Bits*>(starting_at(input, span.item, 0).data);
  const bool wide_pixels = input.channel_stride == 1 && s.channels > 4;
  if (wide_pixels && output.channel_stride == 1) return copy_pixels(s, tile, image, output, span);
  const auto out = block_of<Bits>(starting_at(output, span.item, 0, span.first));
  if (span.runs == 1 && s.channels > 1 && window.addressable &&
      has_dense_pixels(s, input, output)) {
    return with_constant<2, 3, 4>(
        "channel count", static_cast<int>(s.channels),
        [&]<int C>(Constant<C>) { copy_dense_pixels<C>(s, tile, window, input, image, out.data); });
  }
  const bool direct = span.runs == 1 && output.point_stride == 1 && span.count % kLanes<float> == 0;
  // Few points at a time keep wide pixels in cache from one channel to the next.
  const int step = wide_pixels ? 128 : kTilePoints;
  alignas(64) Bits buffer[kTileRow];
  for (int begin = 0; begin < span.count; begin += step) {
    const Range points{begin, smaller(begin + step, span.count)};
    for (int64_t c = 0; c < s.channels; ++c) {
      Bits* row = direct ? out.at(c, 0) : buffer;
      copy_plane(tile, window, image + c * input.channel_stride, points, row);
      if (const Bits fill = fill_bits<Bits>(s, input.dtype, c); fill != 0) {
        tile.skipped.for_each(points, [&](int i) { row[i] = tile.fill_weight[i] != 0 ? fill : 0; });
      }
      if (direct) continue;
      GRIDWARP_PATH("nearest: through a buffer");
      for_runs<Bits>(output, span, points, [&](int64_t i, int64_t count, Bits* first) {
        Bits* to = first + c * out.channel_stride;
        if (out.point_stride == 1 && count >= kLanes<float>) {
          memcpy(to, row + i, count * sizeof(Bits));
        } else {
          for (int64_t j = 0; j < count; ++j) to[j * out.point_stride] = row[i + j];
        }
      });
    }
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
