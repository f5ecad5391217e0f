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

// The same for the given channels of a span's points.
template <class F>
void read_span(const View& from, Span span, Range channels, Block<F> to);
template <class F>
void write_span(Block<F> from, const View& to, Span span, Range channels);

// A span's points as those of one item, from the given channel. Null if they are unevenly spaced.
inline View joined(const View& view, Span span, int64_t channel) {
  View part = starting_at(view, span.item, channel, span.first);
  if (span.items == 1) return part;
  if (span.count == span.items) part.point_stride = part.batch_stride;
  if (part.batch_stride != span.points_per_item() * part.point_stride) part.data = nullptr;
  return part;
}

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
  void write(const View& view, Span span, Range channels, Across across, const Body& body) {
    for_blocks(view, span, channels, across, [&](int64_t first, int count, Block<F> block) {
      body(first, count, block);
      if (block.data == buffer_) write_span(block, view, span, {first, first + count});
    });
  }

  // The same with blocks that hold the values of one view. A block asked for twice is read once.
  template <class Body>
  void read(const View& view, Span span, Range channels, Across across, const Body& body) {
    for_blocks(view, span, channels, across, [&](int64_t first, int count, Block<F> block) {
      const Contents wanted{span.item, span.first, first, count, across};
      if (block.data == buffer_ && !(contents_ == wanted)) {
        read_span(view, span, {first, first + count}, block);
        contents_ = wanted;
      }
      body(first, count, block);
    });
  }

 private:
  static constexpr int kPlanes = 4;
  static constexpr int kChannels = 64;

  struct Contents {
    int64_t item, point, channel;
    int channels;
    Across across;
    bool operator==(const Contents&) const = default;
  };

  template <class Body>
  void for_blocks(const View& view, Span span, Range channels, Across across, const Body& body) {
    const bool planar = across == Across::points;
    const View part = joined(view, span, 0);
    const bool in_place =
        part.data != nullptr && part.dtype == kDTypeOf<F> &&
        (planar ? part.point_stride == 1 && span.count % kLanes<F> == 0 : part.channel_stride == 1);
    for (int64_t first = channels.begin; first < channels.end;) {
      const int64_t rest = channels.end - first;
      // A last block across channels takes the remainder along, so that it has a full vector.
      const int count = static_cast<int>(planar ? smaller<int64_t>(rest, kPlanes)
                                         : rest < kChannels + kLanes<F> ? rest
                                                                        : kChannels);
      body(first, count,
           in_place ? block_of<F>(part).from(first, 0)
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
void with_exact_points(const PointSet& set, Span span, const Body& body) {
  if (set.empty()) return;
  uint16_t points[kTilePoints];
  int count = 0;
  set.for_each(span.count, [&](int i) { points[count++] = static_cast<uint16_t>(i); });
  body(exact::Points{span.item, span.first, points, count});
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
