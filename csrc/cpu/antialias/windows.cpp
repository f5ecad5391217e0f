// Places the windows of a tile, a vector of points at a time.
#include "cpu/antialias/windows.h"

#include <algorithm>

#include "core/paths.h"
#include "cpu/simd/memory.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// Leaves the whole part of each position in first_ and its fraction in offset. Returns false if any
// is too far away for that.
template <class F>
template <int R, class P>
bool Windows<F>::find_positions(const PixelMap<P>& map) {
  using V = Register<P>;
  constexpr P kFar = smaller<P>(kExactRange<P>, 1 << 30);
  const Matrix<P> own = in_precision<P>(matrix);
  const auto width = static_cast<int>(points.size[0]);
  MaskOf<V> is_far{};
  beyond_extent = {};
  for (int row = 0; row < points.size[1]; ++row) {
    for (int x = 0; x < width; x += kWidth<V>) {
      const V columns = smaller(lane_numbers<V>() + static_cast<P>(x), broadcast<V>(width - 1));
      const auto pixel = map.template at<R>(
          own, warp.is_projective, columns + static_cast<P>(points.first[0]),
          static_cast<P>(points.first[1] + row), static_cast<P>(points.first[2]));
      const int i = row * width + x;
      GRIDWARP_UNROLL
      for (int a = 0; a < R; ++a) {
        const auto is_near = Math<V>::abs(pixel[a]) < kFar;
        const V whole = Math<V>::floor(zero_unless(is_near, pixel[a]));
        is_far |= ~is_near;
        store_lanes(first_[a] + i, convert<int32_t>(whole));
        // The fraction of a small negative position has more digits than the position.
        using Wider = std::common_type_t<F, P>;
        store_lanes(offset[a] + i, convert<F>(convert<Wider>(pixel[a]) - convert<Wider>(whole)));
      }
      for (int k = 0; warp.has_extent && k < smaller(kWidth<V>, width - x); ++k) {
        for (int a = 0; a < R; ++a) {
          if (pixel[a][k] < warp.axes[a].least || pixel[a][k] > warp.axes[a].most)
            beyond_extent.add(i + k);
        }
      }
    }
  }
  return mask_bits(is_far) == 0;
}

// Returns the size of the largest window, with its rows as whole vectors.
template <class F>
int64_t Windows<F>::find_footprints() {
  int64_t most = 0;
  for (int i = 0; i < (warp.is_projective ? count : 1); ++i) {
    if (warp.is_projective) footprints_[i] = warp.template footprint<2>(matrix, index_of(i));
    const int32_t* taps = footprints_[i].taps;
    most = larger(most, ceil_div(taps[0], kLanes<F>) * kLanes<F> * taps[1] * taps[2]);
  }
  return most;
}

// Turns one axis of the positions into first taps, and bounds the patch along it.
template <class F>
void Windows<F>::find_windows(int axis) {
  using V = Lanes<F>;
  using Indices = Vec<int32_t, kLanes<F>>;
  int32_t* first = first_[axis];
  F* fraction = offset[axis];
  std::fill_n(first + count, kLanes<F>, first[count - 1]);
  std::fill_n(fraction + count, kLanes<F>, fraction[count - 1]);
  V reach = broadcast<V>(footprints_[0].reach[axis]);
  Indices taps = Indices{} + footprints_[0].taps[axis];
  Indices low = Indices{} + INT32_MAX;
  Indices high = Indices{} + INT32_MIN;
  for (int i = 0, end = count; i < end; i += kLanes<F>) {
    if (warp.is_projective) {
      const auto own = [&](int k) -> const Footprint<F>& {
        return footprints_[smaller(i + k, end - 1)];
      };
      reach = generate<V>([&](int k) { return own(k).reach[axis]; });
      taps = generate<Indices>([&](int k) { return own(k).taps[axis]; });
    }
    const V past_pixel = load<V>(fraction + i);
    const V from_pixel = first_tap_of(past_pixel, reach);
    const Indices tap = load_bytes<Indices>(first + i) + convert<int32_t>(from_pixel);
    store(fraction + i, from_pixel - past_pixel);
    store_lanes(first + i, tap);
    low = smaller(low, tap);
    high = larger(high, tap + taps);
  }
  for (int k = 1; k < kLanes<F>; ++k) {
    low[0] = smaller(low[0], low[k]);
    high[0] = larger(high[0], high[k]);
  }
  patch.first[axis] = low[0];
  patch.size[axis] = int64_t{high[0]} - low[0];
}

template <class F>
bool Windows<F>::place(int64_t item, const Box& tile) {
  // Of one channel. Smaller patches stay in a nearer cache, but share fewer pixels.
  constexpr int64_t kPatchValues = 16384;
  points = tile;
  count = static_cast<int>(tile.volume());
  bool is_near = false;
  with_constant<2, 3>("rank", coords.rank, [&]<int R>(Constant<R>) {
    if (std::exchange(item_, item) != item) {
      matrix = read_matrix<double>(coords, item);
      footprints_[0] = warp.template footprint<R>(matrix, {0, 0, 0});
    }
    is_near = warp.has_double_positions ? find_positions<R>(warp.in_double)
                                        : find_positions<R>(warp.in_float);
  });
  if (!is_near && count > 1) return false;
  const int64_t window = find_footprints();
  if (!is_near) return false;
  patch = {{0, 0, 0}, {1, 1, 1}};
  double volume = 1;
  for (int a = 0; a < coords.rank; ++a) {
    find_windows(a);
    volume *= static_cast<double>(patch.size[a]);
  }
  if (blank_source(true) != 0) return true;
  if (window > kMostPatchValues) return false;
  if (volume > static_cast<double>(clamp(8 * window, kPatchValues, kMostPatchValues))) {
    GRIDWARP_PATH("antialias: split a tile");
    return false;
  }
  return true;
}

template <class F>
void Windows<F>::find_starts(const int64_t (&stride)[kMaxRank]) {
  using Indices = Vec<int32_t, kLanes<F>>;
  for (int a = 0; a < coords.rank; ++a) {
    const auto step = static_cast<int32_t>(stride[a]);
    const auto origin = static_cast<int32_t>(patch.first[a]);
    for (int i = 0, end = count; i < end; i += kLanes<F>) {
      const Indices before = a > 0 ? load_bytes<Indices>(start + i) : Indices{};
      store_lanes(start + i, before + (load_bytes<Indices>(first_[a] + i) - origin) * step);
    }
  }
}

template class Windows<float>;
template class Windows<double>;

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
