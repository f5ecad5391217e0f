// Which kernel variant runs, and how its threads map to items, points and channels.
#pragma once

#include "cuda/divider.h"

namespace gridwarp::cuda {

constexpr int kVectorBytes = 16;

inline int vector_width(DType dtype) { return kVectorBytes / element_bytes(dtype); }

// Wide kernels compute in double with 64-bit indices; the others in float with 32-bit ones.
template <class F>
using IndexFor = std::conditional_t<std::is_same_v<F, float>, uint32_t, int64_t>;

bool needs_wide(const Sampling& s, const Image& image);
// Whether counting this many things takes 64-bit indices.
bool needs_wide(int64_t count);

// Whether pixels or points can be accessed as aligned 16-byte vectors of channels.
bool has_vectors(const Sampling& s, const Image& image);
bool has_vectors(const Sampling& s, const View& view);
bool has_vectors(const Attention& a, const HeadView& view);

// The samplers have no vector kernels for 1-D, tricubic or an uncommon tap count, which would cost
// much build time for little use.
constexpr bool has_vector_samplers(int rank, int taps) {
  return is_common_count(taps) && rank > 1 && power(taps, rank) <= 16;
}

// Whether the vector kernel should run on a channels-last copy of a planar image.
bool worth_repacking(const Sampling& s, const Image& image);

// How many of its `steps` each of `threads` takes. They are split until the device is full.
int64_t steps_per_thread(int64_t steps, int64_t threads, const Runtime& runtime);

// How many lines a line pass holds in its buffer.
int64_t lines_per_batch(int64_t lines, int64_t line_bytes);

// blockIdx.x and threadIdx.x enumerate (slice, point, lane), and blockIdx.y the channel chunks.
struct Mapping {
  int64_t batch, points, channels;
  int64_t slices;
  int64_t pitch;  // points per slice, padding included
  int64_t chunk_steps;
  int chunks;
  int lane_bits;  // 2^lane_bits neighbouring threads share a point
  int width;      // channels per access

  int64_t blocks() const { return ceil_div(slices * pitch << lane_bits, kBlockThreads); }
  int channel_step() const { return width << lane_bits; }
};

struct MappingNeeds {
  int width = 1;
  bool loops_over_batch = false;  // because the items' results are summed
  bool whole_blocks = false;      // no block may hold points of two slices
  bool all_channels = false;      // one thread must see them all
};

// `values` is what is written or read per point.
Mapping map_threads(const Sampling& s, const View& values, MappingNeeds needs,
                    const Runtime& runtime);

// Where a thread works.
template <class I>
struct Place {
  I slice;  // its first item; the others follow at steps of Mapping::slices
  I point;
  I begin, end;    // its steps over the channels
  I lane_channel;  // where its lane is within a step
  int step_bits;
  bool active;  // if not, the slice or the point is past the last

  GRIDWARP_DEVICE I channel_of(I step) const { return (step << step_bits) + lane_channel; }
};

// A Mapping, as a kernel reads it.
template <class I>
struct Places {
  Divider<I> pitch;
  I batch, slices, points, channels, chunk_steps;
  int lane_bits, width_bits;

  GRIDWARP_DEVICE unsigned lane() const { return threadIdx.x & ((1U << lane_bits) - 1); }

  // Only kernels that access vectors have lanes.
  template <bool HasLanes>
  GRIDWARP_DEVICE Place<I> own() const {
    const int shift = HasLanes ? lane_bits : 0;
    const int step_bits = HasLanes ? lane_bits + width_bits : 0;
    const I slot = static_cast<I>(blockIdx.x) * (kBlockThreads >> shift) + (threadIdx.x >> shift);
    const auto [slice, point] = pitch.divide(slot);
    const I lane_channel = HasLanes ? lane() << width_bits : 0;
    const I steps = (channels + ((1 << step_bits) - 1 - lane_channel)) >> step_bits;
    const I begin = blockIdx.y * chunk_steps;
    const bool active = slice < slices && point < points;
    return {slice,        point,     begin, smaller(begin + chunk_steps, steps),
            lane_channel, step_bits, active};
  }
};

template <class I>
Places<I> places_of(const Mapping& m) {
  const auto narrowed = [](int64_t count) { return static_cast<I>(count); };
  return {Divider<I>(m.pitch),  narrowed(m.batch),
          narrowed(m.slices),   narrowed(m.points),
          narrowed(m.channels), narrowed(m.chunk_steps),
          m.lane_bits,          std::countr_zero(static_cast<unsigned>(m.width))};
}

}  // namespace gridwarp::cuda
