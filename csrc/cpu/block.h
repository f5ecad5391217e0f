// Blocks of (channel, point) values in the arithmetic type, and their way to and from tensors.
#pragma once

#include "cpu/tile.h"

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

// Both convert the type and, where the layouts differ, transpose.
template <class F>
void read_block(const View& from, Block<F> to, int64_t channels, int64_t points);
template <class F>
void write_block(Block<F> from, const View& to, int64_t channels, int64_t points);

// What a kernel's vectors run across, and so which stride of its block must be 1.
enum class Across : uint8_t { points, channels };

// Kernels across channels take shorter tiles, so that a block of many channels stays in cache.
inline int tile_points_for(Across across) {
  return across == Across::points ? kTilePoints : kTilePoints / 2;
}

// Gives kernels a tile's values in the layout that they want: in place if the tensor has it.
template <class F>
class Staging {
 public:
  // Calls body(first_channel, channel_count, block) for blocks that cover `channels`, to fill in.
  template <class Body>
  void write(const View& view, Range channels, int points, Across across, const Body& body) {
    for_blocks(view, channels, points, across, [&](int64_t first, int count, Block<F> block) {
      body(first, count, block);
      if (block.data == buffer_) write_block(block, starting_at(view, 0, first, 0), count, points);
    });
  }

  // The same with blocks that hold the view's values. A block asked for twice is read once.
  template <class Body>
  void read(const View& view, Range channels, int points, Across across, const Body& body) {
    for_blocks(view, channels, points, across, [&](int64_t first, int count, Block<F> block) {
      const View part = starting_at(view, 0, first, 0);
      const Contents wanted{part.data, count, points, across};
      if (block.data == buffer_ && !(contents_ == wanted)) {
        read_block(part, block, count, points);
        contents_ = wanted;
      }
      body(first, count, block);
    });
  }

 private:
  static constexpr int kPlanes = 4;
  static constexpr int kChannels = 64;

  struct Contents {
    const void* data;
    int channels, points;
    Across across;
    bool operator==(const Contents&) const = default;
  };

  template <class Body>
  void for_blocks(const View& view, Range channels, int points, Across across, const Body& body) {
    const bool planar = across == Across::points;
    const bool in_place =
        view.dtype == kDTypeOf<F> &&
        (planar ? view.point_stride == 1 && points % kLanes<F> == 0 : view.channel_stride == 1);
    for (int64_t first = channels.begin; first < channels.end;) {
      const int64_t rest = channels.end - first;
      // A last block across channels takes the remainder along, so that it has a full vector.
      const int count = static_cast<int>(planar ? smaller<int64_t>(rest, kPlanes)
                                         : rest < kChannels + kLanes<F> ? rest
                                                                        : kChannels);
      body(first, count,
           in_place ? block_of<F>(view).from(first, 0)
           : planar ? Block<F>{buffer_, kTileRow, 1}
                    : Block<F>{buffer_, 1, count});
      first += count;
    }
  }

  alignas(64) F buffer_[(kChannels + kMaxLanes) * kTilePoints / 2];
  Contents contents_{};
};

// The members of `points` that have a non-finite value.
template <class F>
PointSet non_finite_points(const PointSet& points, int count, Block<F> block, int channels);

// Calls body(exact::Points) unless `set` is empty.
template <class Body>
void with_exact_points(const PointSet& set, int64_t item, Span span, const Body& body) {
  if (set.empty()) return;
  uint16_t points[kTilePoints];
  int count = 0;
  set.for_each(span.count, [&](int i) { points[count++] = static_cast<uint16_t>(i); });
  body(exact::Points{item, span.first, points, count});
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
