// The work on a tile's points, for a vector of queries at a time.
#include "cpu/attention/query_tile.h"

#include <algorithm>

#include "core/paths.h"
#include "cpu/simd/memory.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

template <class F>
void read_points(const Attention& a, QueryTile<F>& tile) {
  const int64_t queries = length_of(tile.queries);
  const int64_t points = length_of(tile.points);
  const auto part = [&](const HeadView& tensor) {
    return part_of_head(a, tensor, tile.head, tile.queries.begin, tile.points.begin);
  };
  if (queries < kTileQueries) {
    // The lanes past the last query must hold finite numbers too.
    memset(tile.attention, 0, points * sizeof(tile.attention[0]));
    memset(tile.locations, 0, points * a.rank * sizeof(tile.locations[0]));
  }
  read_block<F>(part(a.weights), {tile.attention[0], kTileQueries, 1}, points, queries);
  const View all = part(a.locations);
  const View components{all.data, all.dtype, 0, a.component_stride, all.point_stride};
  if (all.channel_stride == a.rank * a.component_stride) {
    return read_block<F>(components, {tile.locations[0], kTileQueries, 1}, points * a.rank,
                         queries);
  }
  GRIDWARP_PATH("attention: one component at a time");
  for (int k = 0; k < a.rank; ++k) {
    View one = all;
    one.data = starting_at(components, 0, k, 0).data;
    read_block<F>(one, {tile.locations[k], a.rank * kTileQueries, 1}, points, queries);
  }
}

// Calls body(point_taps, point, query) for each vector of queries at each point of the tile.
template <class F, class Body>
void for_point_taps(const Attention& a, const QueryTile<F>& tile, const Body& body) {
  using V = Lanes<F>;
  const Range points = tile.points;
  const int64_t queries = length_of(tile.queries);
  const Level* level =
      std::partition_point(a.levels, a.levels + a.level_count,
                           [&](const Level& before) { return before.end_point <= points.begin; });
  with_attention_rank(a, [&]<int R>(Constant<R>) {
    for (int64_t p = 0; p < length_of(points); ++p) {
      while (level->end_point <= points.begin + p) ++level;
      const Level own = *level;
      for (int64_t q = 0; q < queries; q += kLanes<F>) {
        Pack<V, R> location;
        GRIDWARP_UNROLL
        for (int k = 0; k < R; ++k) location[k] = load<V>(tile.locations[p * R + k] + q);
        body(AttentionTaps<R, V>(own, location), p, q);
      }
    }
  });
}

}  // namespace

template <class F>
void locate(const Attention& a, Range points, QueryTile<F>& tile) {
  using V = Lanes<F>;
  tile.points = points;
  tile.taps = static_cast<int>(length_of(points) << a.rank);
  read_points(a, tile);
  const auto as_integer = [](auto lanes) GRIDWARP_LAMBDA {
    return convert<uint32_t>(convert<int32_t>(lanes));
  };
  for_point_taps(
      a, tile,
      [&]<int R>(const AttentionTaps<R, V>& point_taps, int64_t p, int64_t q) GRIDWARP_LAMBDA {
        static_assert(kDropped == ~0);
        const V attention = load<V>(tile.attention[p] + q);
        const auto corner = point_taps.corner(as_integer);
        for_each_tap<R - 1, 0, 2>([&](int tap) GRIDWARP_LAMBDA {
          store_lanes(tile.pixel[(p << R) + tap] + q,
                      (corner + point_taps.offset(tap)) | ~as_integer(point_taps.is_inside(tap)));
          store(tile.weight[(p << R) + tap] + q, point_taps.weight(tap, attention));
        });
      });
}

// The gradients take the places of the locations and the attention weights.
template <class F>
void write_point_gradients(const Attention& a, const AttentionBackward& b, QueryTile<F>& tile) {
  using V = Lanes<F>;
  for_point_taps(
      a, tile,
      [&]<int R>(const AttentionTaps<R, V>& point_taps, int64_t p, int64_t q) GRIDWARP_LAMBDA {
        constexpr int kQuads = power(2, R) / 4;
        Pack<V, 4 * kQuads> dots;
        GRIDWARP_UNROLL
        for (int quad = 0; quad < kQuads; ++quad) {
          const auto taps = transposed_quads<V>(tile.dots[p * kQuads + quad] + q);
          GRIDWARP_UNROLL
          for (int k = 0; k < 4; ++k) dots[4 * quad + k] = taps[k];
        }
        const auto gradients = point_taps.gradients(dots, load<V>(tile.attention[p] + q));
        GRIDWARP_UNROLL
        for (int k = 0; k < R; ++k) store(tile.locations[p * R + k] + q, gradients[k]);
        store(tile.attention[p] + q, gradients[R]);
      });
  const auto write = [&](F* from, const HeadView& to, int64_t per_point) {
    if (to.data == nullptr) return;
    View part = part_of_head(a, to, tile.head, tile.queries.begin, tile.points.begin);
    part.channel_stride = 1;
    write_block<F>({from, kTileQueries, 1}, part, length_of(tile.points) * per_point,
                   length_of(tile.queries));
  };
  write(tile.locations[0], b.grad_locations, a.rank);
  write(tile.attention[0], b.grad_weights, 1);
}

template void locate(const Attention&, Range, QueryTile<float>&);
template void locate(const Attention&, Range, QueryTile<double>&);
template void write_point_gradients(const Attention&, const AttentionBackward&, QueryTile<float>&);
template void write_point_gradients(const Attention&, const AttentionBackward&, QueryTile<double>&);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
