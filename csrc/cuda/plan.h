// Which kernel variant runs, and how its threads map to items, points and channels.
#pragma once

#include "core/stencil.h"
#include "cuda/launch.h"

namespace gridwarp::cuda {

constexpr int kVectorBytes = 16;

// Wide kernels compute in double with 64-bit indices; the others in float with 32-bit ones.
bool needs_wide(const Sampling& s, const Image& image);

// Whether pixels or points can be accessed as aligned 16-byte vectors of channels.
bool has_vectors(const Sampling& s, const Image& image);
bool has_vectors(const Sampling& s, const View& view);

// Whether the vector kernel should run on a channels-last copy of a planar image.
bool worth_repacking(const Sampling& s, const Image& image);

// Where a thread works.
template <class I>
struct Place {
  int64_t slice;  // its first item; the others follow at steps of Mapping::slices
  I point;
  int64_t channel, channel_end;
  bool active;  // if not, the other members are still valid indices
};

// blockIdx.x and threadIdx.x enumerate (slice, point, lane), and blockIdx.y the channel chunks.
struct Mapping {
  int64_t batch, points, channels;
  int64_t slices;
  int64_t pitch;  // points per slice, padding included
  int64_t chunk_channels;
  int chunks;
  int lane_bits;  // 2^lane_bits neighbouring threads share a point
  int width;      // channels per access

  int64_t blocks() const { return ceil_div(slices * pitch << lane_bits, kBlockThreads); }
  GRIDWARP_INLINE int channel_step() const { return width << lane_bits; }
  GRIDWARP_DEVICE int lane() const {
    return static_cast<int>(threadIdx.x) & ((1 << lane_bits) - 1);
  }

  template <class I>
  GRIDWARP_DEVICE Place<I> place() const {
    const auto slot = static_cast<I>(thread_number() >> lane_bits);
    const I slice = slot / static_cast<I>(pitch);
    const I point = slot - slice * static_cast<I>(pitch);
    const bool active = slice < slices && point < points;
    const int64_t first = blockIdx.y * chunk_channels;
    return {active ? slice : 0, active ? point : 0, first + lane() * width,
            smaller(first + chunk_channels, channels), active};
  }
};

struct MappingNeeds {
  int width = 1;
  bool loops_over_batch = false;  // because the items' results are summed
  bool whole_blocks = false;      // no block may hold points of two slices
};

// `values` is what is written or read per point.
Mapping map_threads(const Sampling& s, const View& values, MappingNeeds needs,
                    const Runtime& runtime);

}  // namespace gridwarp::cuda
