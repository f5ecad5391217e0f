// A tile's coordinates, a vector at a time.
#pragma once

#include "cpu/block.h"
#include "cpu/positions.h"
#include "cpu/prefetch.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// Null unless whole vectors of the span can be read from the grid as it is.
inline const float* dense_grid_of(const Coordinates& c, const Span& span) {
  const View& grid = c.view;
  if (c.source != Source::grid || grid.dtype != DType::f32 || c.tensor_order) return nullptr;
  const bool dense_items =
      (grid.channel_stride == 1 || c.rank == 1) && (grid.point_stride == c.rank || c.points == 1);
  // A partial vector may read on into the points that follow.
  const int64_t items = grid.batch_stride == c.points * c.rank ? c.batch - span.item : 1;
  const int64_t wanted = ceil_div(span.count, kLanes<float>) * kLanes<float>;
  if (!dense_items || span.first + wanted > items * c.points) return nullptr;
  return static_cast<const float*>(grid.data) + index_of(grid, span.item, 0, span.first);
}

template <class Q>
struct Reader {
  const Positions<Q>* positions;
  const float* dense_grid;  // if not null, it stands in for the positions
  // The next tile's coordinates, to prefetch while memory is otherwise idle.
  const char* upcoming;
  int64_t bytes_per_point, bytes_per_axis;

  // The next tile starts `step` points after this one.
  void expect(const Coordinates& c, const Span& span, int64_t step) {
    const View& view = c.view;
    const int64_t bytes = is_matrix(c.source) ? 0 : element_bytes(view.dtype);
    upcoming = displaced(static_cast<const char*>(view.data),
                         index_of(view, span.item, 0, span.first + step) * bytes);
    bytes_per_point = bytes;
    bytes_per_axis = (view.point_stride == 1 ? view.channel_stride : span.count) * bytes;
  }

  template <int R>
  GRIDWARP_INLINE Pack<Lanes<Q>, R> read(int64_t i) const {
    using V = Lanes<Q>;
    Pack<V, R> p;
    if constexpr (std::is_same_v<Q, float>) {
      if (dense_grid != nullptr) [[likely]] {
        GRIDWARP_UNROLL
        for (int a = 0; a < R; ++a) {
          if (a * sizeof(V) % kCacheLine == 0) prefetch(upcoming, 4 * R * i + a * sizeof(V));
          p[a] = load_pieces<V, 16>([&](int64_t quad) GRIDWARP_LAMBDA {
            return dense_grid + R * (i + 4 * quad) + int64_t{4} * a;
          });
        }
        return deinterleave_quads(p);
      }
    }
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      prefetch(upcoming, a * bytes_per_axis + i * bytes_per_point);
      p[a] = load<V>(positions->axis[a] + i);
    }
    return p;
  }
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
