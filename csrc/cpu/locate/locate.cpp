// Chooses the precision of the positions, reads them, and completes the tile around its windows.
#include "cpu/locate/locate.h"

#include <cassert>

#include "core/paths.h"
#include "cpu/locate/affine_lines.h"
#include "cpu/locate/placement.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

template <class Q>
void prepare(const Sampling& s, LocateJob<Q>& job) {
  job.lattice = lattice_of<Q>(s.coords);
  const bool is_derivative = s.order[0] > 0 || s.order[1] > 0 || s.order[2] > 0;
  job.with_fill = s.fill != nullptr && (pads_with_fill(s) || is_derivative);
  job.masks_fill = s.non_finite_fill && is_derivative;
  job.simple_edges = !job.with_fill && !(s.non_finite_fill && pads_with_fill(s));
  for (int a = 0; a < s.coords.rank; ++a) {
    job.axes[a].units = units_of<Q>(s, a);
    job.axes[a].axis = axis_of<Q>(s, a);
    job.simple_edges &= s.order[a] == 0 && !s.padding[a].wraps && !job.axes[a].axis.has_scipy_tie;
  }
}

// Moves the windows of a span's later items into their own images.
template <class F>
void add_item_offsets(int items, int32_t batch_stride, Tile<F>& tile) {
  using V = Lanes<float>;
  using Offsets = Lanes<int32_t>;
  const float items_per_point = static_cast<float>(items) / static_cast<float>(tile.count);
  const V last = broadcast<V>(items - 1);
  GRIDWARP_PATH("locate: several items in a tile");
  V middle = lane_numbers<V>() + 0.5F;
  for (int i = 0; i < tile.count; i += kLanes<float>, middle += kLanes<float>) {
    const Offsets item = convert<int32_t>(smaller(middle * items_per_point, last));
    store(tile.offset + i, load<Offsets>(tile.offset + i) + item * batch_stride);
  }
}

template <int R, class Q>
void find_rows(const LocateJob<Q>& job, int count, int32_t* rows) {
  using V = Register<Q>;
  const Reader<Q> reader = job.reader;
  const Units<Q> units = job.axes[R - 1].units;
  const Axis<Q> axis = job.axes[R - 1].axis;
  const bool is_plain = !axis.has_extent && !axis.padding.repeats();
  for (int i = 0; i < count; i += kWidth<V>) {
    V p = units.to_pixel(reader.template read<R>(i)[R - 1]);
    if (!is_plain) {
      V unused{};
      if (axis.has_extent) p = clamp(p, broadcast<V>(axis.least), broadcast<V>(axis.most));
      p = bring_near(p, unused, axis);
      if (axis.padding.mirrors) p = axis.mirror(p, unused);
      if (axis.padding.wraps) p = p < 0 ? Math<V>::floor(p) + axis.period : p;
    }
    p = clamp(p, broadcast<V>(-axis.margin), broadcast<V>(axis.last - axis.margin));
    store_lanes(rows + i, convert<int32_t>(Math<V>::floor(p) + axis.margin));
  }
}

}  // namespace

template <class F>
Locator<F>::Locator(const Sampling& s)
    : sampling_(s),
      double_coordinates_(has_double_coordinates(s.coords)),
      in_double_(std::is_same_v<F, double> || double_coordinates_ || has_long_axis(s) ||
                 s.padding[0].overlaps),
      steps_lines_(in_double_ == double_coordinates_ && can_step_lines(s)) {
  if (!double_coordinates_) prepare(s, narrow_);
  if (in_double_) prepare(s, wide_);
  if (in_double_ && !double_coordinates_) {
    for (auto& axis : wide_.axes) axis.units = {};  // read() applies them, in float
  }
}

template <class F>
void Locator<F>::read(const Span& span, int64_t step) {
  const Coordinates& c = sampling_.coords;
  assert(span.count > 0 && span.count <= kTilePoints);
  span_ = span;
  with_precision([&](auto& job) {
    job.reader.expect(c, span, step);
    has_positions_ = job.reader.read_in_place(c, span);
    if (has_positions_) GRIDWARP_PATH("locate: grid in place");
    if (!has_positions_) job.reader.read_from(job.positions);
  });
  GridWatch* watch = sampling_.watch;
  if (watch == nullptr) return;
  find_positions();
  with_precision([&]<class Q>(const LocateJob<Q>& job) {
    if (job.reader.are_within(static_cast<Q>(watch->limit), c.rank, span.count)) return;
    __atomic_store_n(&watch->has_tripped, true, __ATOMIC_RELAXED);
  });
}

template <class F>
void Locator<F>::find_positions() {
  if (std::exchange(has_positions_, true)) return;
  const Coordinates& c = sampling_.coords;
  const Span& span = span_;
  if (double_coordinates_) return read_positions(c, wide_.lattice, span, wide_.positions);
  read_positions(c, narrow_.lattice, span, narrow_.positions);
  if (!in_double_) return;
  GRIDWARP_PATH("locate: float coordinates widened");
  for (int a = 0; a < c.rank; ++a) {
    for (int i = 0; i < span.count; i += kLanes<double>) {
      const auto coordinate = load<Vec<float, kLanes<double>>>(narrow_.positions.axis[a] + i);
      store(wide_.positions.axis[a] + i, narrow_.axes[a].units.to_pixel(coordinate));
    }
  }
}

template <class F>
void Locator<F>::locate(const Window& window, bool with_slopes, Tile<F>& tile) {
  using V = Lanes<F>;
  const Sampling& s = sampling_;
  const int rank = s.coords.rank;
  const int count = tile.count = span_.count;
  const int items = span_.step == 0 ? span_.runs : 1;
  tile.edge = {};
  tile.skipped = {};
  tile.loose = {};
  tile.still = {};
  if (s.fill != nullptr) {
    for (int i = 0; i < count; i += kLanes<F>) store(tile.fill_weight + i, broadcast<V>(1));
  }

  F total = 1;
  with_precision([&]<class Q>(LocateJob<Q>& job) {
    for (int a = 0; a < rank; ++a) {
      AxisJob<Q>& axis = job.axes[a];
      axis.low = static_cast<Q>(a == rank - 1 ? window.band.begin : 0);
      axis.high = static_cast<Q>((a == rank - 1 ? window.band.end : s.size[a]) - 1);
      axis.stride = window.addressable ? static_cast<int32_t>(window.stride[a]) : 0;
      total *= static_cast<F>(total_weight(axis.axis, 0));
    }
    job.expects_edges = window.scattered || items > 1;
    void (*place)(const LocateJob<Q>&, Range, Tile<F>&) = nullptr;
    with_rank_and_taps<1>(s, [&]<int R, int T>(Constant<R>, Constant<T>) {
      place = with_slopes ? place_windows<R, T, (T > 1), Q, F> : place_windows<R, T, false, Q, F>;
    });
    // Spare lanes get finite weights too.
    const int64_t end = (count + kLanes<F> - 1) & -kLanes<F>;
    if (steps_lines_ && !has_positions_ && !with_slopes && window.addressable) {
      return for_runs_of(place_along_lines(s, job, span_, tile), [&](Range points) {
        place(job, {points.begin, smaller(points.end, end)}, tile);
      });
    }
    find_positions();
    place(job, {0, end}, tile);
  });
  if (const int used = count % kLanes<F>; used != 0) {
    tile.skipped.add(count - used, kAllLanes<V> >> used << used);
  }
  // Spare lanes and prefetches go to a pixel that is wanted anyway.
  store_lanes(tile.offset + count, Vec<int32_t, kFloatsPerCacheLine>{} + tile.offset[0]);
  if (items > 1) add_item_offsets(items, static_cast<int32_t>(window.batch_stride), tile);
  if (!window.addressable) {
    GRIDWARP_PATH("locate: plane beyond 32-bit offsets");
    for (int i = 0; i < count; ++i) tile.loose.add(i);
  }
  tile.skipped.add(tile.loose);
  if (s.fill != nullptr) {
    for (int i = 0; i < count; i += kLanes<F>) {
      store(tile.fill_weight + i, total - load<V>(tile.fill_weight + i));
    }
  }
}

template <class F>
const int32_t* Locator<F>::rows() {
  find_positions();
  with_precision([&](const auto& job) {
    with_rank(sampling_.coords.rank,
              [&]<int R>(Constant<R>) { find_rows<R>(job, span_.count, rows_); });
  });
  return rows_;
}

template <class F>
Range Locator<F>::reach() {
  using Rows = Lanes<int32_t>;
  const int32_t first = *rows();
  Rows low = Rows{} + first;
  Rows high = low;
  store_lanes(rows_ + span_.count, low);
  for (int i = 0; i < span_.count; i += kWidth<Rows>) {
    low = smaller(low, load<Rows>(rows_ + i));
    high = larger(high, load<Rows>(rows_ + i));
  }
  for (int i = 1; i < kWidth<Rows>; ++i) {
    low[0] = smaller<int32_t>(low[0], low[i]);
    high[0] = larger<int32_t>(high[0], high[i]);
  }
  const Range all = whole_band(sampling_);
  const Range reach{rows_around(low[0], sampling_.filter).begin,
                    rows_around(high[0], sampling_.filter).end};
  const bool wraps = sampling_.padding[sampling_.coords.rank - 1].wraps;
  if (wraps && (reach.begin < 0 || reach.end > all.end)) return all;
  return {larger<int64_t>(reach.begin, 0), smaller(reach.end, all.end)};
}

template class Locator<float>;
template class Locator<double>;

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
