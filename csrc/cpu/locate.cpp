#include "cpu/locate.h"

#include "cpu/block.h"
#include "cpu/memory.h"
#include "cpu/prefetch.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// The coordinates of a tile: in the rows of `positions`, or still in a dense grid.
template <class Q>
struct Reader {
  const Positions<Q>& positions;
  const float* dense_grid;
  // The next tile's coordinates, to prefetch while memory is otherwise idle.
  const char* upcoming[kMaxRank];
  int64_t bytes_per_point;

  template <int R>
  GRIDWARP_INLINE Pack<Lanes<Q>, R> read(int64_t i) const {
    using V = Lanes<Q>;
    Pack<V, R> p;
    if constexpr (std::is_same_v<Q, float>) {
      if (dense_grid != nullptr) [[likely]] {
        GRIDWARP_UNROLL
        for (int a = 0; a < R; ++a) {
          if (a * sizeof(V) % kCacheLine == 0) prefetch(upcoming[0] + a * sizeof(V), 4 * R * i);
          p[a] = load_pieces<V, 16>(
              [&](int quad) GRIDWARP_LAMBDA { return dense_grid + R * (i + 4 * quad) + 4 * a; });
        }
        return deinterleave_quads(p);
      }
    }
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      prefetch(upcoming[a], i * bytes_per_point);
      p[a] = load<V>(positions.axis[a] + i);
    }
    return p;
  }
};

// Null unless whole vectors of the span can be read from the grid as it is.
const float* dense_grid_of(const Coordinates& c, Span span) {
  if (c.source != Source::grid || c.view.dtype != DType::f32 || c.tensor_order) return nullptr;
  const View grid = joined(c.view, span, 0);
  const bool dense = grid.point_stride == c.rank && (grid.channel_stride == 1 || c.rank == 1);
  // A partial vector may read on into the points that follow.
  const bool whole_batch = c.view.batch_stride == c.points * c.rank;
  const int64_t rest = (whole_batch ? c.batch - span.item : span.items) * c.points - span.first;
  const bool inside = ceil_div(span.count, kLanes<float>) * kLanes<float> <= rest;
  return dense && inside ? static_cast<const float*>(grid.data) : nullptr;
}

template <class Q>
Reader<Q> reader_of(const Coordinates& c, Span span, int64_t step, const Positions<Q>& positions,
                    const float* dense_grid) {
  const View& view = c.view;
  const int64_t bytes = is_matrix(c.source) ? 0 : element_bytes(view.dtype);
  const int64_t next = index_of(view, span.item, 0, span.first + step);
  const int64_t skip = view.point_stride == 1 ? view.channel_stride : span.count;
  Reader<Q> reader{positions, dense_grid, {}, bytes};
  for (int a = 0; a < kMaxRank; ++a) {
    reader.upcoming[a] = static_cast<const char*>(view.data) + (next + a * skip) * bytes;
  }
  return reader;
}

// One axis of a tile, and the pixels from `low` to `high` that its windows may cover.
template <class Q>
struct AxisJob {
  Units<Q> units;
  Axis<Q> axis;
  int number;
  Q low, high;
  int32_t stride;
  bool with_slopes, with_fill;
};

// What the loops need of a job, as vectors.
template <class Q>
struct AxisLanes {
  using V = Lanes<Q>;
  V shift, scale, offset, low, high;
  Vec<int32_t, kLanes<Q>> stride;

  GRIDWARP_INLINE V to_pixel(V coordinate) const { return (coordinate + shift) * scale + offset; }
  GRIDWARP_INLINE bool contains(V p) const {
    return mask_bits((p > low) & (p < high)) == kAllLanes<V>;
  }
};

template <class Q>
GRIDWARP_INLINE AxisLanes<Q> lanes_of(const AxisJob<Q>& job, Q margin) {
  using V = Lanes<Q>;
  // Derivatives take the general case.
  const Q high = job.axis.order == 0 ? job.high - margin : job.low;
  return {splat<V>(job.units.shift), splat<V>(job.units.scale), splat<V>(job.units.offset),
          splat<V>(job.low + margin), splat<V>(high), Vec<int32_t, kLanes<Q>>{} + job.stride};
}

// Strictly inside [low + margin, high - margin] no tap is padded or dropped.
template <int T, class Q>
constexpr Q kInteriorMargin = T == 4 ? 1 : 0;

template <int T, class V, class F>
GRIDWARP_INLINE void store_taps(F (&rows)[kMaxTaps][kTileRow], int i, const Pack<V, T>& values) {
  GRIDWARP_UNROLL
  for (int k = 0; k < T; ++k) store(rows[k] + i, values[k]);
}

// The general case: pads the taps, then slides a window over them. Returns its start.
template <int T, class Q, class F>
__attribute__((noinline)) Lanes<Q> locate_near_edge(const AxisJob<Q>& job, Lanes<Q> p, int i,
                                                Tile<F>& tile) {
  using V = Lanes<Q>;
  using Mask = MaskOf<V>;
  const auto taps = find_taps<T>(p, job.axis);
  V start = taps.index[0];
  GRIDWARP_UNROLL
  for (int k = 1; k < T; ++k) start = smaller(start, taps.index[k]);
  start = larger(smaller(start, splat<V>(job.high - (T - 1))), splat<V>(job.low));

  Pack<V, T> slot;
  Mask alive{};
  Mask beyond{};
  GRIDWARP_UNROLL
  for (int k = 0; k < T; ++k) {
    const Mask inside = (taps.index[k] >= job.low) & (taps.index[k] <= job.high);
    slot[k] = inside ? taps.index[k] - start : splat<V>(-1);
    alive |= inside;
    beyond |= slot[k] >= T;
  }
  tile.skipped.template add_lanes<V>(i, mask_bits(~alive));
  tile.exact.template add_lanes<V>(i, mask_bits(beyond));

  Mask full = alive;
  const auto slide = [&](const Pack<V, T>& weights, F(&rows)[kMaxTaps][kTileRow]) GRIDWARP_LAMBDA {
    GRIDWARP_UNROLL
    for (int s = 0; s < T; ++s) {
      V sum{};
      Mask used{};
      GRIDWARP_UNROLL
      for (int k = 0; k < T; ++k) {
        used |= slot[k] == static_cast<Q>(s);
        sum += zero_unless(slot[k] == static_cast<Q>(s), weights[k]);
      }
      full &= used;
      store(rows[s] + i, sum);
    }
  };
  const auto weights = tap_weights<T>(taps.fraction, taps.direction, job.axis, 0);
  slide(weights, tile.weight[job.number]);
  if (job.with_slopes) {
    slide(tap_weights<T>(taps.fraction, taps.direction, job.axis, 1), tile.slope[job.number]);
  }
  tile.edge.template add_lanes<V>(i, mask_bits(alive & ~full));
  if (job.with_fill) {
    store(tile.fill_weight + i,
          load<V>(tile.fill_weight + i) * unfilled_weight(taps, weights, job.axis, 0));
  }
  return start;
}

// The padded index of a window of one tap.
template <class Q, class F>
__attribute__((noinline)) Lanes<Q> pad_nearest(const AxisJob<Q>& job, Lanes<Q> p, int i,
                                               Tile<F>& tile) {
  using V = Lanes<Q>;
  const auto taps = find_taps<1>(p, job.axis);
  if (job.with_fill) {
    store(tile.fill_weight + i,
          load<V>(tile.fill_weight + i) * unfilled_weight(taps, {splat<V>(1)}, job.axis, 0));
  }
  return taps.index[0];
}

template <int R, class Q, class F>
__attribute__((noinline)) void locate_nearest(const AxisJob<Q>* jobs, const Reader<Q> reader,
                                              Tile<F>& tile) {
  using V = Lanes<Q>;
  Pack<AxisLanes<Q>, R> axes;
  Pack<V, R> least, most;
  bool only_clamps = !jobs[0].with_fill;
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) {
    const Axis<Q>& axis = jobs[a].axis;
    const Q overhang = axis.padding == Padding::border ? 0 : 1;
    axes[a] = lanes_of(jobs[a], Q{0});
    least[a] = splat<V>(-overhang);
    most[a] = splat<V>(axis.last + overhang);
    only_clamps &= axis.padding != Padding::reflection && axis.padding != Padding::circular;
  }
  for (int64_t i = 0, count = tile.count; i < count; i += kLanes<Q>) {
    const auto coordinates = reader.template read<R>(i);
    Vec<int32_t, kLanes<Q>> offset{};
    MaskOf<V> outside{};
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      const V p = axes[a].to_pixel(coordinates[a]);
      V index = Math<V>::round_even(clamp(p, least[a], most[a]));
      if (!only_clamps && !axes[a].contains(p)) [[unlikely]] {
        index = pad_nearest(jobs[a], p, i, tile);
      }
      const V start = clamp(index, axes[a].low, axes[a].high);
      outside |= start != index;
      offset += convert<int32_t>(start) * axes[a].stride;
    }
    store(tile.offset + i, offset);
    tile.skipped.template add_lanes<V>(i, mask_bits(outside));
  }
}

template <int R, int T, bool WithSlopes, class Q, class F>
__attribute__((noinline)) void locate_windows(const AxisJob<Q>* jobs, const Reader<Q> reader,
                                              Tile<F>& tile) {
  using V = Lanes<Q>;
  Axis<Q> plain{};
  plain.gain = 1;
  plain.cubic_a = jobs[0].axis.cubic_a;
  Pack<AxisLanes<Q>, R> axes;
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) axes[a] = lanes_of(jobs[a], kInteriorMargin<T, Q>);
  // Spare lanes get finite weights too.
  for (int64_t i = 0, count = (tile.count + kLanes<F> - 1) & -kLanes<F>; i < count;
       i += kLanes<Q>) {
    const auto coordinates = reader.template read<R>(i);
    Vec<int32_t, kLanes<Q>> offset{};
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      const V p = axes[a].to_pixel(coordinates[a]);
      V start;
      if (axes[a].contains(p)) [[likely]] {
        const V whole = Math<V>::floor(p);
        start = T == 4 ? whole - 1 : whole;
        store_taps(tile.weight[a], i, tap_weights<T>(p - whole, splat<V>(1), plain, 0));
        if constexpr (WithSlopes) {
          store_taps(tile.slope[a], i, tap_weights<T>(p - whole, splat<V>(1), plain, 1));
        }
      } else {
        start = locate_near_edge<T>(jobs[a], p, i, tile);
      }
      offset += convert<int32_t>(start) * axes[a].stride;
    }
    store(tile.offset + i, offset);
  }
}

// Moves the windows of a span's later items into their own images.
template <class F>
void add_item_offsets(Span span, int32_t batch_stride, Tile<F>& tile) {
  using V = Lanes<float>;
  using Offsets = Lanes<int32_t>;
  const float items_per_point = static_cast<float>(span.items) / static_cast<float>(span.count);
  const V last = splat<V>(span.items - 1);
  V middle = lane_numbers<V>() + 0.5F;
  for (int i = 0; i < span.count; i += kLanes<float>, middle += kLanes<float>) {
    const Offsets item = convert<int32_t>(smaller(middle * items_per_point, last));
    store(tile.offset + i, load<Offsets>(tile.offset + i) + item * batch_stride);
  }
}

template <int R, int T, class Q>
Range reach_of(const Reader<Q> reader, int count, Units<Q> units, const Axis<Q>& axis) {
  using V = Lanes<Q>;
  constexpr Q kMargin = kInteriorMargin<T, Q>;
  V low = splat<V>(axis.last);
  V high{};
  const auto include = [&](V p) GRIDWARP_LAMBDA {
    if (mask_bits((p > kMargin) & (p < axis.last - kMargin)) == kAllLanes<V>) {
      const V whole = Math<V>::floor(p);
      low = smaller(low, T == 4 ? whole - 1 : whole);
      high = larger(high, whole + (T == 4 ? 2 : 1));
      return;
    }
    for (const V index : find_taps<T>(p, axis).index) {
      low = smaller(low, index);
      high = larger(high, index);
    }
  };
  for (int i = 0; i < count; i += kLanes<Q>) {
    V coordinate = reader.template read<R>(i)[R - 1];
    if (count - i < kLanes<Q>) {
      coordinate =
          lane_numbers<V>() < static_cast<Q>(count - i) ? coordinate : splat<V>(coordinate[0]);
    }
    include(units.to_pixel(coordinate));
  }
  for (int i = 1; i < kLanes<Q>; ++i) {
    low[0] = smaller<Q>(low[0], low[i]);
    high[0] = larger<Q>(high[0], high[i]);
  }
  return {static_cast<int64_t>(larger<Q>(low[0], 0)),
          static_cast<int64_t>(smaller<Q>(high[0], axis.last)) + 1};
}

}  // namespace

template <class F>
Locator<F>::Locator(const Sampling& s)
    : sampling_(s),
      in_double_(std::is_same_v<F, double> || has_double_coordinates(s.coords) || has_long_axis(s)),
      narrow_(geometry_of<float>(s)) {
  if (!in_double_) return;
  wide_ = geometry_of<double>(s);
  if (!wide_.float_coordinates) return;
  for (auto& units : wide_.units) units = {};  // read() has applied them, in float
}

template <class F>
template <class Body>
auto Locator<F>::with_precision(const Body& body) const {
  const Coordinates& c = sampling_.coords;
  if constexpr (std::is_same_v<F, float>) {
    if (!in_double_) return body(narrow_, reader_of(c, span_, step_, narrow_positions_, dense_grid_));
  }
  return body(wide_, reader_of(c, span_, step_, wide_positions_, nullptr));
}

template <class F>
void Locator<F>::read(Span span, int64_t step) {
  const Coordinates& c = sampling_.coords;
  span_ = span;
  step_ = step;
  dense_grid_ = in_double_ ? nullptr : dense_grid_of(c, span);
  if (dense_grid_ != nullptr) return;
  if (!narrow_.float_coordinates)
    return read_positions(c, wide_.lattice, span, wide_positions_);
  read_positions(c, narrow_.lattice, span, narrow_positions_);
  if (!in_double_) return;
  for (int a = 0; a < c.rank; ++a) {
    for (int i = 0; i < span_.count; i += kLanes<double>) {
      const auto coordinate = load<Vec<float, kLanes<double>>>(narrow_positions_.axis[a] + i);
      store(wide_positions_.axis[a] + i, narrow_.units[a].to_pixel(coordinate));
    }
  }
}

template <class F>
void Locator<F>::locate(const Window& window, bool with_slopes, Tile<F>& tile) const {
  using V = Lanes<F>;
  const Sampling& s = sampling_;
  const int rank = s.coords.rank;
  const bool with_fill = s.fill != nullptr;
  tile.count = span_.count;
  tile.edge = tile.skipped = tile.exact = {};
  if (const int used = span_.count % kLanes<F>; used != 0) {
    tile.skipped.add(span_.count - used, kAllLanes<V> >> used << used);
  }
  if (with_fill) {
    for (int i = 0; i < span_.count; i += kLanes<F>) store(tile.fill_weight + i, splat<V>(1));
  }

  F total = 1;
  with_precision([&]<class Q>(const Geometry<Q>& geometry, const Reader<Q>& reader) {
    AxisJob<Q> jobs[kMaxRank];
    for (int a = 0; a < rank; ++a) {
      const Range range = a == rank - 1 ? window.band : Range{0, s.size[a]};
      jobs[a] = {geometry.units[a],
                 geometry.axes[a],
                 a,
                 static_cast<Q>(range.begin),
                 static_cast<Q>(range.end - 1),
                 window.addressable ? static_cast<int32_t>(window.stride[a]) : 0,
                 with_slopes,
                 with_fill};
      total *= static_cast<F>(total_weight(geometry.axes[a], 0));
    }
    with_stencil_shape<1, 2, 4>(s, [&]<int R, int T>(Constant<R>, Constant<T>) {
      if constexpr (T == 1) {
        locate_nearest<R>(jobs, reader, tile);
      } else {
        with_slopes ? locate_windows<R, T, true>(jobs, reader, tile)
                    : locate_windows<R, T, false>(jobs, reader, tile);
      }
    });
  });
  if (span_.items > 1) add_item_offsets(span_, static_cast<int32_t>(window.batch_stride), tile);
  // Spare lanes read a pixel that is wanted anyway.
  store(tile.offset + span_.count, Vec<int32_t, kLanes<F>>{} + tile.offset[0]);

  if (!window.addressable) {
    for (int i = 0; i < span_.count; ++i) tile.exact.add(i);
  }
  tile.skipped = tile.skipped | tile.exact;
  if (with_fill) {
    for (int i = 0; i < span_.count; i += kLanes<F>) {
      store(tile.fill_weight + i, total - load<V>(tile.fill_weight + i));
    }
  }
}

template <class F>
Range Locator<F>::reach() const {
  Range range{};
  with_precision([&](const auto& geometry, const auto& reader) {
    with_stencil_shape<1, 2, 4>(sampling_, [&]<int R, int T>(Constant<R>, Constant<T>) {
      range = reach_of<R, T>(reader, span_.count, geometry.units[R - 1], geometry.axes[R - 1]);
    });
  });
  return range;
}

template class Locator<float>;
template class Locator<double>;

Spread estimate_spread(const Sampling& s) {
  constexpr int kProbes = 16;
  constexpr double kPixelsPerLine = 16;
  const int64_t points = s.coords.points;
  if (points < 2 || s.batch * s.channels * points < (1 << 14)) return Spread::along_rows;
  const auto geometry = geometry_of<double>(s);
  double sum = 0;
  with_constant<1, 2, 3>(s.coords.rank, [&](auto rank) {
    for (int probe = 0; probe < kProbes; ++probe) {
      const int64_t item = s.batch * probe / kProbes;
      // Steps of the golden ratio fall into step with no line length.
      const auto point = static_cast<int64_t>(__builtin_fmod(0.3 + probe * 0.618034, 1) *
                                              static_cast<double>(points - 1));
      const auto here = geometry.template pixel_position<rank>(item, point);
      const auto next = geometry.template pixel_position<rank>(item, point + 1);
      double lines = __builtin_fabs(next[0] - here[0]) / kPixelsPerLine;
      for (int a = 1; a < rank; ++a) lines += __builtin_fabs(next[a] - here[a]);
      sum += smaller(lines, 2.0);
    }
  });
  // The new cache lines per point: 0.06 for the identity, and 0.4 for a turn of 20 degrees.
  const double lines = sum / kProbes;
  return lines > 1.25 ? Spread::scattered : lines > 0.2 ? Spread::slanted : Spread::along_rows;
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
