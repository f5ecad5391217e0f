// Gives the loops a tile's values in the layout that they want: in place if the tensor has it.
#pragma once

#include <cassert>

#include "core/paths.h"
#include "cpu/simd/memory.h"
#include "cpu/tile/block.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// What a loop's vectors run across, and so which stride of its block must be 1.
enum class Across : uint8_t { points, channels };

// Staging::read() holds a whole tile, which across many channels must be shorter to stay in cache.
inline int readable_points(Across across) {
  return across == Across::points ? kTilePoints : kTilePoints / 4;
}

// Some channels of some points of a tile.
template <class F>
struct Part {
  int64_t first_channel;
  int channels;
  Range points;
  Block<F> values;  // from the first of `points`
};

template <class F>
class Staging {
 public:
  // Calls body(part) for parts that cover `channels`, to fill in.
  template <class Body>
  void write(const View& view, const Span& span, Range channels, Across across, const Body& body) {
    for_parts(view, span, channels, across, [&](Part<F>& part) {
      if (part.values.data != buffer_) {
        GRIDWARP_PATH("staging: write in place");
        return body(part);
      }
      GRIDWARP_PATH("staging: write through the buffer");
      // Short runs stay in the first-level cache, and their writes overlap the next one's reads.
      const bool in_pieces = across == Across::channels && span.runs == 1;
      const int run = in_pieces ? larger(kRunValues / part.channels / 64, 1) * 64 : span.count;
      for (int first = 0; first < span.count; first += run) {
        const int count = smaller(run, span.count - first);
        part.points = {first, first + count};
        body(part);
        write_span(part.values, view, {span.item, span.first + first, count, span.runs, span.step},
                   {part.first_channel, part.first_channel + part.channels});
      }
    });
  }

  // The same with parts that hold the values of one view. One asked for twice is read once.
  template <class Body>
  void read(const View& view, const Span& span, Range channels, Across across, const Body& body) {
    for_parts(view, span, channels, across, [&](const Part<F>& part) {
      const Contents wanted{span.item, span.first, part.first_channel, part.channels, across};
      if (part.values.data == buffer_ && !(contents_ == wanted)) {
        GRIDWARP_PATH("staging: read through the buffer");
        assert(span.count <= readable_points(across));
        read_span(view, span, {part.first_channel, part.first_channel + part.channels},
                  part.values);
        contents_ = wanted;
      }
      body(part);
    });
  }

 private:
  static constexpr int kPlanes = 4;
  static constexpr int kChannels = 64;
  static constexpr int kRunValues = 4096;

  struct Contents {
    int64_t item, point, channel;
    int channels;
    Across across;
    bool operator==(const Contents&) const = default;
  };

  template <class Body>
  void for_parts(const View& view, const Span& span, Range channels, Across across,
                 const Body& body) {
    const bool planar = across == Across::points;
    const View whole = joined(view, span, 0);
    const bool in_place = whole.data != nullptr && whole.dtype == kDTypeOf<F> &&
                          (planar ? whole.point_stride == 1 && span.count % kLanes<F> == 0
                                  : whole.channel_stride == 1);
    for (int64_t first = channels.begin; first < channels.end;) {
      const int64_t rest = channels.end - first;
      // A last part across channels takes the remainder along, so that it has a full vector.
      const int count = static_cast<int>(planar ? smaller<int64_t>(rest, kPlanes)
                                         : rest < kChannels + kLanes<F> ? rest
                                                                        : kChannels);
      Part<F> part{first,
                   count,
                   {0, span.count},
                   in_place ? block_of<F>(whole).from(first, 0)
                   : planar ? Block<F>{buffer_, kTileRow, 1}
                            : Block<F>{buffer_, 1, count}};
      body(part);
      first += count;
    }
  }

  alignas(64) F buffer_[(kChannels + kFloatsPerCacheLine) * kTilePoints / 4];
  Contents contents_{};
};

// Adds to `found` the part's points that are in `suspects` and have a non-finite value.
template <class F>
void find_non_finite(const PointSet& suspects, const Part<F>& part, Across across,
                     PointSet& found) {
  using V = Lanes<F>;
  constexpr int N = kLanes<F>;
  const Block<F>& values = part.values;
  if (across == Across::points) {
    suspects.for_vectors<V>(static_cast<int>(part.points.end), [&](int i, uint32_t lanes) {
      V zeros{};
      for (int c = 0; c < part.channels; ++c) zeros += load<V>(values.at(c, 0) + i) * V{};
      if (const uint32_t bits = mask_bits(zeros != V{}) & lanes; bits != 0) found.add(i, bits);
    });
    return;
  }
  suspects.for_each(part.points, [&](int i) {
    const F* pixel = values.at(0, i - part.points.begin);
    V zeros{};
    int c = 0;
    for (; c + N <= part.channels; c += N) zeros += load<V>(pixel + c) * V{};
    F rest = 0;
    for (; c < part.channels; ++c) rest += pixel[c] * 0;
    if (mask_bits(zeros != V{}) != 0 || rest != 0) found.add(i);
  });
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
