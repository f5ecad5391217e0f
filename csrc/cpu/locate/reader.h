// A tile's coordinates, a vector at a time.
#pragma once

#include "core/paths.h"
#include "cpu/locate/positions.h"
#include "cpu/simd/prefetch.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

template <class Q>
struct Reader {
  const Q* first;       // the first point's x
  int64_t axis_stride;  // 0 where each point's components lie together
  // The next tile's coordinates, to prefetch while memory is otherwise idle.
  const char* upcoming;
  int64_t bytes_per_point, bytes_per_axis;

  void read_from(const Positions<Q>& positions) {
    first = &positions.axis[0][0];
    axis_stride = kTileRow;
  }

  // Returns false unless whole vectors of the span can be read from a grid as it is.
  bool read_in_place(const Coordinates& c, const Span& span) {
    const View& grid = c.view;
    if (c.source != Source::grid || grid.dtype != kDTypeOf<Q> || span.step != 0) return false;
    const int64_t step = c.points == 1 ? c.rank : grid.point_stride;
    const bool together =
        step == c.rank && (c.rank == 1 || (grid.channel_stride == 1 && !c.tensor_order));
    if (!together && (step != 1 || grid.channel_stride == 0)) return false;
    // A partial vector may read on into the points that follow.
    const int64_t items = grid.batch_stride == c.points * step ? c.batch - span.item : 1;
    if (span.first + ceil_div(span.count, kLanes<float>) * kLanes<float> > items * c.points)
      return false;
    first = static_cast<const Q*>(grid.data) +
            index_of(grid, span.item, component_of(c, 0), span.first);
    axis_stride = together ? 0 : c.tensor_order ? -grid.channel_stride : grid.channel_stride;
    return true;
  }

  // The next tile starts `step` points after this one.
  void expect(const Coordinates& c, const Span& span, int64_t step) {
    const View& view = c.view;
    const int64_t bytes = is_matrix(c.source) ? 0 : element_bytes(view.dtype);
    upcoming = displaced(static_cast<const char*>(view.data),
                         index_of(view, span.item, 0, span.first + step) * bytes);
    bytes_per_point = bytes;
    bytes_per_axis = (view.point_stride == 1 ? view.channel_stride : span.count) * bytes;
    if (span.step == 0 || bytes == 0) return;
    // Several runs are copied before they are read, so those of the next tile are asked for now.
    const bool planar = view.point_stride == 1;
    const int64_t run_bytes = points_per_run(span) * (planar ? 1 : c.rank) * bytes;
    for (int run = 0; run < span.runs; ++run) {
      for (int a = 0; a < (planar ? c.rank : 1); ++a) {
        const int64_t start = index_of(view, 0, a, run * span.step) * bytes;
        for (int64_t i = 0; i < run_bytes; i += kCacheLine) prefetch_many(upcoming, start + i);
      }
    }
    bytes_per_point = bytes_per_axis = 0;
  }

  // Whether the first `count` points have no component that is NaN or beyond ±limit.
  bool are_within(Q limit, int rank, int count) const {
    using V = Register<Q>;
    const int rows = axis_stride == 0 ? 1 : rank;
    const int length = count * rank / rows;
    auto within = V{} == V{};
    for (int row = 0; row < rows; ++row) {
      const Q* values = first + row * axis_stride;
      int i = 0;
      for (; i + kWidth<V> <= length; i += kWidth<V>) {
        within &= Math<V>::abs(load<V>(values + i)) <= limit;
      }
      for (; i < length; ++i) within &= broadcast<V>(std::abs(values[i])) <= limit;
    }
    return !Math<V>::any(~within);
  }

  template <int R>
  GRIDWARP_INLINE Pack<Register<Q>, R> read(int64_t i) const {
    using V = Register<Q>;
    Pack<V, R> p;
    if (axis_stride == 0) [[likely]] {
      GRIDWARP_PATH("reader: components together");
      GRIDWARP_UNROLL
      for (int a = 0; a < R; ++a) {
        if (a * sizeof(V) % kCacheLine == 0)
          prefetch_many(upcoming, sizeof(Q) * R * i + a * sizeof(V));
        if constexpr (kWidth<V> == 2) {
          p[a] = V{first[R * i + a], first[R * (i + 1) + a]};
        } else {
          p[a] = load_pieces<V, 4 * sizeof(Q)>([&](int64_t quad) GRIDWARP_LAMBDA {
            return first + R * (i + 4 * quad) + int64_t{4} * a;
          });
        }
      }
      if constexpr (kWidth<V> > 2) p = deinterleave_quads(p);
      return p;
    }
    GRIDWARP_PATH("reader: components apart");
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      prefetch_many(upcoming, a * bytes_per_axis + i * bytes_per_point);
      p[a] = load<V>(first + a * axis_stride + i);
    }
    return p;
  }
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
