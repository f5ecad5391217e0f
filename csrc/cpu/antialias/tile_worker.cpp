// The channels go through a patch a few at a time. What is not finite is done tap by tap.
#include "cpu/antialias/tile_worker.h"

#include <algorithm>

#include "core/paths.h"
#include "cpu/simd/memory.h"
#include "cpu/tile/block.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

template <class F>
template <class Body>
void TileWorker<F>::for_channel_groups(const Body& body) const {
  for (int64_t first = 0; first < s_.channels; first += kChannelsAtOnce) {
    body(Range{first, smaller(first + kChannelsAtOnce, s_.channels)});
  }
}

template <class F>
template <class Body>
void TileWorker<F>::for_non_finite_points(int channels, const Body& body) {
  using V = Lanes<F>;
  for (int i = 0; i < windows_.count; i += kLanes<F>) {
    V zeros{};
    for (int c = 0; c < channels; ++c) zeros += load<V>(values_.channel[c] + i) * 0;
    for (uint32_t rest = mask_bits(zeros != 0); rest != 0; rest &= rest - 1) {
      const int point = i + __builtin_ctz(rest);
      if (point < windows_.count) body(point);
    }
  }
}

template <class F>
template <class Body>
void TileWorker<F>::with_exact_point(int point, const Body& body) const {
  GRIDWARP_PATH("antialias: exact");
  with_constant<2, 3>("rank", s_.coords.rank, [&]<int R>(Constant<R>) {
    const AntialiasedWarp<F>& warp = windows_.warp;
    body(AntialiasedPoint<R, F>(warp, windows_.footprint(point),
                                warp.template pixel<R>(windows_.matrix, windows_.index_of(point))));
  });
}

template <class F>
void TileWorker<F>::sample_exactly(int point, const Image& planes, int channels,
                                   const Channels& fill) {
  const auto read = with_element(planes.dtype, []<class S>(S) {
    return +[](const void* data, int64_t index) {
      return widen<F>(static_cast<const S*>(data)[index]);
    };
  });
  with_exact_point(point, [&](const auto& exact) {
    const Channels sums = exact.gather(planes, fill, channels, [&](int64_t offset, int c) {
      return read(planes.data, offset + c * planes.channel_stride);
    });
    for (int c = 0; c < channels; ++c) values_.channel[c][point] = sums[c];
  });
}

template <class F>
void TileWorker<F>::gather(const Image& planes, int channels, Channels fill) {
  if constexpr (std::is_same_v<F, float>) {
    if (windows_.is_separable() && gather_in_place(windows_, planes, channels, values_)) return;
  }
  // A point that reads a non-finite fill has no derivative. NaN sends it to the exact path.
  if (windows_.warp.along >= 0 && s_.non_finite_fill) std::ranges::fill(fill.at, NAN);
  patch_.read(windows_.patch, planes, channels, fill);
  windows_.find_starts({1, patch_.row_stride, patch_.slice_stride});
  windows_.is_separable() ? gather_separably(windows_, patch_, values_)
                          : gather_windows(windows_, patch_, values_);
}

template <class F>
void TileWorker<F>::sample_patch(const Image& planes, int channels, const Channels& fill) {
  const bool is_derivative = windows_.warp.along >= 0;
  const int blank = windows_.blank_source(s_.fill != nullptr);
  for (int c = 0; blank != 0 && c < channels; ++c) {
    GRIDWARP_PATH("antialias: a blank patch");
    const bool is_fill = blank == kReadsFill && !is_derivative;
    std::fill_n(values_.channel[c], windows_.count, is_fill ? fill[c] : 0);
  }
  if (blank == 0) gather(planes, channels, fill);
  windows_.beyond_extent.for_each({0, windows_.count}, [&](int point) {
    for (int c = 0; c < channels; ++c) values_.channel[c][point] = is_derivative ? 0 : fill[c];
  });
  if (blank != 0 || !is_floating(planes.dtype)) return;
  for_non_finite_points(channels,
                        [&](int point) { sample_exactly(point, planes, channels, fill); });
}

template <class F>
void TileWorker<F>::sample(int64_t item, const Box& tile, const Image& input, const View& output) {
  const auto sample_with = [&](bool has_patch) {
    for_channel_groups([&](Range group) {
      const Image planes = starting_at(input, item, group.begin);
      const auto channels = static_cast<int>(length_of(group));
      Channels fill{};
      for (int c = 0; c < channels; ++c) fill[c] = static_cast<F>(fill_of(s_, group.begin + c));
      has_patch ? sample_patch(planes, channels, fill) : sample_exactly(0, planes, channels, fill);
      write_span(Block<F>{values_.channel[0], kTileRow, 1}, output, windows_.span(item), group);
    });
  };
  windows_.cover(item, tile, [&] { sample_with(true); }, [&] { sample_with(false); });
}

// Leaves zero in the point's values.
template <class F>
void TileWorker<F>::scatter_exactly(int point, const Image& planes, int channels, Range band) {
  with_exact_point(point, [&](const auto& exact) {
    exact.scatter(planes, [&](int64_t offset, F weight, int64_t outer) {
      if (outer < band.begin || outer >= band.end) return;
      for (int c = 0; c < channels; ++c) {
        static_cast<F*>(planes.data)[offset + c * planes.channel_stride] +=
            weight * values_.channel[c][point];
      }
    });
  });
  for (int c = 0; c < channels; ++c) values_.channel[c][point] = 0;
}

template <class F>
void TileWorker<F>::scatter(int64_t item, const Box& tile, const View& values, const Image& sums,
                            Range band) {
  const int outermost = s_.coords.rank - 1;
  // Only the exact path knows which points read a non-finite fill, and so have no derivative.
  const bool is_masked = windows_.warp.along >= 0 && s_.non_finite_fill;
  const auto scatter_with = [&](bool has_patch) {
    if (has_patch &&
        (windows_.blank_source(false) != 0 || !patch_.touches(windows_.patch, outermost, band)))
      return;
    for_channel_groups([&](Range group) {
      const Image planes = starting_at(sums, item, group.begin);
      const auto channels = static_cast<int>(length_of(group));
      const auto exactly = [&](int point) { scatter_exactly(point, planes, channels, band); };
      read_span(values, windows_.span(item), group, Block<F>{values_.channel[0], kTileRow, 1});
      if (!has_patch || is_masked) {
        for (int point = 0; point < windows_.count; ++point) exactly(point);
        return;
      }
      windows_.beyond_extent.for_each({0, windows_.count}, exactly);
      for_non_finite_points(channels, exactly);
      patch_.clear(windows_.patch, channels);
      windows_.find_starts({1, patch_.row_stride, patch_.slice_stride});
      scatter_windows(windows_, values_, patch_);
      patch_.add_to(planes, outermost, band);
    });
  };
  windows_.cover(item, tile, [&] { scatter_with(true); }, [&] { scatter_with(false); });
}

template class TileWorker<float>;
template class TileWorker<double>;

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
