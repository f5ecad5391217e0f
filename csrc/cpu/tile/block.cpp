// Copies between a block and a tensor, by the fastest route that their two layouts allow.
#include "cpu/tile/block.h"

#include <algorithm>
#include <cassert>

#include "core/paths.h"
#include "cpu/simd/memory.h"
#include "cpu/simd/prefetch.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// Calls body(i) for steps of N that cover `count` >= N; the last one may overlap its predecessor.
template <int N, class Body>
GRIDWARP_INLINE void cover(int64_t count, const Body& body) {
  assert(count >= N);
  for (int64_t i = 0; i < count - N; i += N) body(i);
  body(count - N);
}

// Between blocks that are contiguous along points, or constant there.
template <class F, class To, class From>
void convert_rows(const Block<From>& from, const Block<To>& to, int64_t rows, int64_t count) {
  using V = Lanes<F>;
  if (from.point_stride == 1 && from.channel_stride == count && to.channel_stride == count) {
    count *= rows;
    rows = 1;
  }
  for (int64_t row = 0; row < rows; ++row) {
    const From* source = from.at(row, 0);
    To* target = to.at(row, 0);
    if (count < kLanes<F>) {
      for (int64_t i = 0; i < count; ++i)
        store(target + i, load<F>(source + i * from.point_stride));
    } else if (from.point_stride == 0) {
      GRIDWARP_PATH("block: repeat one value");
      const V value = broadcast<V>(load<F>(source));
      cover<kLanes<F>>(count, [&](int64_t i) GRIDWARP_LAMBDA { store(target + i, value); });
    } else {
      cover<kLanes<F>>(count, [&](int64_t i) GRIDWARP_LAMBDA {
        if (sizeof(To) < sizeof(From)) prefetch(target + i, count);
        if (sizeof(From) < sizeof(To)) prefetch(source + i, count);
        store(target + i, load<V>(source + i));
      });
    }
  }
}

template <class F, class To, class From>
void convert_each(Block<From> from, Block<To> to, int64_t rows, int64_t count) {
  for (int64_t row = 0; row < rows; ++row) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) store(to.at(row, i), load<F>(from.at(row, i)));
  }
}

// Moves K channels between planes and pixels. Pixels of fewer than four channels must be dense.
template <int K, bool ToPixels, class F>
GRIDWARP_INLINE void transpose_channels(Block<F> planes, Block<F> pixels, int64_t points) {
  using V = Lanes<F>;
  const int64_t quad_stride = 4 * pixels.point_stride;
  const int64_t step = K == 4 ? pixels.point_stride : 4;
  const auto move_vector = [&](int64_t i) GRIDWARP_LAMBDA {
    F* first = pixels.at(0, i);
    Pack<V, K> values;
    if constexpr (ToPixels) {
      GRIDWARP_UNROLL
      for (int k = 0; k < K; ++k) values[k] = load<V>(planes.at(k, 0) + i);
      values = interleave_quads(values);
      GRIDWARP_UNROLL
      for (int k = 0; k < K; ++k) store_quads(first + k * step, quad_stride, values[k]);
    } else {
      GRIDWARP_UNROLL
      for (int k = 0; k < K; ++k) {
        values[k] = load_pieces<V, 4 * sizeof(F)>(
            [&](int quad) GRIDWARP_LAMBDA { return first + k * step + quad * quad_stride; });
      }
      values = deinterleave_quads(values);
      GRIDWARP_UNROLL
      for (int k = 0; k < K; ++k) store(planes.at(k, 0) + i, values[k]);
    }
  };
  // The next call usually continues where this one ends.
  const F* upcoming = displaced(planes.data, points);
  int64_t i = 0;
  for (; i + 2 * kLanes<F> <= points; i += 2 * kLanes<F>) {
    GRIDWARP_UNROLL
    for (int k = 0; k < K; ++k) {
      if (K == 4) prefetch_many(upcoming, k * planes.channel_stride + i);
      if (K < 4) prefetch(pixels.at(0, i), 2 * kStreamAhead + k * kCacheLine / sizeof(F));
    }
    move_vector(i);
    move_vector(i + kLanes<F>);
  }
  for (; i < points; i += kLanes<F>) move_vector(smaller(i, points - kLanes<F>));
}

template <bool ToPixels, class F>
__attribute__((noinline)) void transpose(const Block<F>& planes, const Block<F>& pixels,
                                         int64_t channels, int64_t points) {
  assert(planes.point_stride == 1 && pixels.channel_stride == 1 && points >= kLanes<F>);
  if (channels < 4) {
    GRIDWARP_PATH("block: transpose narrow pixels");
    assert(pixels.point_stride == channels);
    return with_constant<2, 3>(
        "channel count", static_cast<int>(channels),
        [&](auto k) GRIDWARP_LAMBDA { transpose_channels<k, ToPixels>(planes, pixels, points); });
  }
  GRIDWARP_PATH("block: transpose wide pixels");
  for (int64_t next = 0; next < channels; next += 4) {
    const int64_t c = smaller(next, channels - 4);
    transpose_channels<4, ToPixels>(planes.from(c, 0), pixels.from(c, 0), points);
  }
}

template <class F, class Planar, class Interleaved>
bool can_transpose(const Block<Planar>& planes, const Block<Interleaved>& pixels, int64_t channels,
                   int64_t points) {
  return planes.point_stride == 1 && pixels.channel_stride == 1 && points >= kLanes<F> &&
         (channels >= 4 || (channels > 1 && pixels.point_stride == channels));
}

// Transposing a type other than F goes through this many converted values at a time.
constexpr int kScratchValues = 4096;

template <class F>
struct Converted {
  alignas(kCacheLine) F values[kScratchValues];
};

bool is_run(int64_t stride) { return stride == 0 || stride == 1; }

template <class F, class To, class From>
void move(const Block<From>& from, const Block<To>& to, int64_t channels, int64_t points) {
  if (to.point_stride == 1 && is_run(from.point_stride)) {
    GRIDWARP_PATH("block: runs of points");
    return convert_rows<F>(from, to, channels, points);
  }
  if (to.channel_stride == 1 && is_run(from.channel_stride) && channels > 1) {
    GRIDWARP_PATH("block: runs of channels");
    return convert_rows<F>(from.transposed(), to.transposed(), points, channels);
  }
  const bool to_pixels = can_transpose<F>(from, to, channels, points);
  if (!to_pixels && !can_transpose<F>(to, from, channels, points)) {
    GRIDWARP_PATH("block: one value at a time");
    channels > points ? convert_each<F>(from.transposed(), to.transposed(), points, channels)
                      : convert_each<F>(from, to, channels, points);
  } else if constexpr (std::is_same_v<To, From>) {
    to_pixels ? transpose<true>(from, to, channels, points)
              : transpose<false>(to, from, channels, points);
  } else {
    GRIDWARP_PATH("block: convert and transpose");
    F* scratch = make_for_thread<Converted<F>>().values;
    const bool planar = to_pixels == std::is_same_v<To, F>;  // the layout of the stored side
    const int64_t most_channels = smaller<int64_t>(channels, planar ? 16 : 64);
    const int64_t most_points =
        kScratchValues / most_channels / kFloatsPerCacheLine * kFloatsPerCacheLine;
    const Block<F> middle{scratch, planar ? most_points : 1, planar ? 1 : most_channels};
    for (int64_t c = 0; c < channels; c += most_channels) {
      for (int64_t i = 0; i < points; i += most_points) {
        const int64_t rows = smaller(most_channels, channels - c);
        const int64_t count = smaller(most_points, points - i);
        move<F>(from.from(c, i), middle, rows, count);
        move<F>(middle, to.from(c, i), rows, count);
      }
    }
  }
}

// Calls body(Block) with the view's own type.
template <class F, class Body>
void with_stored(const View& view, const Body& body) {
  with_element(view.dtype, [&]<class S>(S) {
    if constexpr (!std::is_integral_v<S> || sizeof(SumOf<S>) <= sizeof(F)) {
      body(block_of<S>(view));
    } else {
      no_instance("dtype", static_cast<int>(view.dtype));
    }
  });
}

// Calls body(stored, part, count) for runs of evenly spaced points that cover a span, where `part`
// is the matching part of `block`.
template <class F, class Body>
void for_even_runs(const View& view, const Span& span, int64_t channel, const Block<F>& block,
                   const Body& body) {
  const View whole = joined(view, span, channel);
  if (whole.data != nullptr) {
    return with_stored<F>(whole, [&](const auto& stored) { body(stored, block, span.count); });
  }
  const int64_t points = points_per_run(span);
  with_stored<F>(starting_at(view, span.item, channel, span.first), [&](auto stored) {
    if (points >= kLanes<F> || points >= span.runs) {
      GRIDWARP_PATH("block: run by run");
      for (int k = 0; k < span.runs; ++k, stored.data += run_stride(view, span)) {
        body(stored, block.from(0, k * points), points);
      }
      return;
    }
    // The runs are short, so each move takes one point from every run.
    GRIDWARP_PATH("block: point by point across runs");
    stored.point_stride = run_stride(view, span);
    for (int64_t j = 0; j < points; ++j, stored.data += view.point_stride) {
      body(stored, {block.at(0, j), block.channel_stride, points * block.point_stride}, span.runs);
    }
  });
}

}  // namespace

template <class F>
void read_block(const View& from, const Block<F>& to, int64_t channels, int64_t points) {
  with_stored<F>(from, [&](auto stored) { move<F>(stored, to, channels, points); });
}

template <class F>
void write_block(const Block<F>& from, const View& to, int64_t channels, int64_t points) {
  with_stored<F>(to, [&](auto stored) { move<F>(from, stored, channels, points); });
}

double read_swapped(const void* data, DType dtype, int64_t index) {
  return with_element(dtype, [&]<class S>(S element) GRIDWARP_LAMBDA {
    const char* first = static_cast<const char*>(data) + index * int64_t{sizeof(S)};
    std::reverse_copy(first, first + sizeof(S), reinterpret_cast<char*>(&element));
    return widen<double>(element);
  });
}

void round_run_away(double* values, int64_t count, double carry) {
  using V = Lanes<double>;
  GRIDWARP_PATH("block: round away");
  for (int64_t i = 0; i < count; i += kLanes<double>) {
    store(values + i, round_away(load<V>(values + i), carry));
  }
}

template <class F>
void read_span(const View& from, const Span& span, Range channels, const Block<F>& to) {
  const int64_t rows = channels.end - channels.begin;
  for_even_runs(from, span, channels.begin, to,
                [&](const auto& stored, const Block<F>& block, int64_t count) {
                  move<F>(stored, block, rows, count);
                });
}

template <class F>
void write_span(const Block<F>& from, const View& to, const Span& span, Range channels) {
  const int64_t rows = channels.end - channels.begin;
  for_even_runs(to, span, channels.begin, from,
                [&](const auto& stored, const Block<F>& block, int64_t count) {
                  move<F>(block, stored, rows, count);
                });
}

#define GRIDWARP_INSTANTIATE(F)                                              \
  template void read_block(const View&, const Block<F>&, int64_t, int64_t);  \
  template void write_block(const Block<F>&, const View&, int64_t, int64_t); \
  template void read_span(const View&, const Span&, Range, const Block<F>&); \
  template void write_span(const Block<F>&, const View&, const Span&, Range);
GRIDWARP_INSTANTIATE(float)
GRIDWARP_INSTANTIATE(double)

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
