// The forward pass: locates each tile, then gathers or copies its channels.
#include "cpu/locate/locate.h"
#include "cpu/loops/loops.h"
#include "cpu/loops/loose.h"
#include "cpu/operators.h"
#include "cpu/plan/probe.h"
#include "cpu/plan/reorder.h"
#include "cpu/plan/repack.h"
#include "cpu/plan/walk.h"
#include "cpu/simd/memory.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

template <class F>
struct TileBuffers {
  explicit TileBuffers(const Sampling& s) : locator(s), loose(s) {}
  Locator<F> locator;
  LoosePoints<F> loose;
  Staging<F> staging;
  Tile<F> tile;
};

// On a walk through slices every point of a run has its own cache lines. This asks for those that
// the first and the last run will need a few rows further on.
template <class F>
void prefetch_columns(const Sampling& s, const Image& input, const Span& span,
                      const Tile<F>& tile) {
  const int64_t bytes = element_bytes(input.dtype);
  const int length = points_per_run(span);
  const int64_t last_tap = (s.filter.taps - 1) * input.stride[2];
  const char* ahead = displaced(static_cast<const char*>(starting_at(input, span.item, 0).data),
                                (s.filter.taps + 1) * input.stride[1] * bytes);
  for (int i = 0; i < length; ++i) {
    prefetch(ahead, tile.offset[i] * bytes);
    prefetch(ahead, (tile.offset[span.count - length + i] + last_tap) * bytes);
  }
}

// Calls body(span, TileBuffers) for every tile.
template <class F, class Body>
void for_located_tiles(const Sampling& s, const Image& input, const Window& window, Across across,
                       Spread spread, Runtime& runtime, const Body& body) {
  const int workers = workers_for(runtime, sample_count(s));
  const Coordinates& c = s.coords;
  const int64_t slice = c.size[0] * c.size[1];
  const bool through_slices = fastest_axis(s, input) == 2 && across == Across::points &&
                              spread != Spread::scattered && slice > kTilePoints &&
                              c.points > slice;
  // Only a single run can be staged in pieces.
  const int most = spread == Spread::steep ? readable_points(across) : kTilePoints;
  const Walk walk = through_slices
                        ? Walk::through_slices(c, s.batch)
                        : Walk(c, s.batch, points_per_tile(s, most, workers), spread,
                               items_per_tile(s, input, readable_points(across), workers));
  parallel_ranges(runtime, workers, walk.groups() * walk.tiles(), [&](Range range) {
    auto& buffers = make_for_thread<TileBuffers<F>>(s);
    for (int64_t i = range.begin; i < range.end && !is_called_off(s); ++i) {
      const Span span = walk.span(i / walk.tiles(), i % walk.tiles());
      buffers.locator.read(span, walk.step());
      buffers.locator.locate(window, false, buffers.tile);
      if (through_slices) prefetch_columns(s, input, span, buffers.tile);
      body(span, buffers);
    }
  });
}

template <class F>
void add_fill_to_part(const Sampling& s, const Tile<F>& tile, const Part<F>& part, Across across) {
  using V = Lanes<F>;
  PointSet outside = tile.edge;
  outside.add(tile.skipped);
  const auto fill = [&](int c) {
    return static_cast<F>(s.fill[(part.first_channel + c) * s.fill_stride]);
  };
  if (across == Across::channels) {
    GRIDWARP_PATH("fill: across channels");
    outside.for_each(part.points, [&](int i) {
      F* sums = part.values.at(0, i - part.points.begin);
      for (int c = 0; c < part.channels; ++c)
        sums[c] = add_fill(sums[c], tile.fill_weight[i], fill(c));
    });
    return;
  }
  GRIDWARP_PATH("fill: across points");
  for (int i = 0; i < tile.count; i += kLanes<F>) {
    if (outside.lanes<V>(i) == 0) continue;
    for (int c = 0; c < part.channels; ++c) {
      F* sums = part.values.at(c, i);
      store(sums, add_fill(load<V>(sums), load<V>(tile.fill_weight + i), broadcast<V>(fill(c))));
    }
  }
}

// With the fill's weight w, this turns a blend with the fill f into (blend with zero - f) * (1 - w)
// + f.
template <class F>
void fill_again(const Sampling& s, const Tile<F>& tile, const Part<F>& part) {
  GRIDWARP_PATH("fill: twice");
  tile.edge.for_each(part.points, [&](int i) {
    const F weight = tile.fill_weight[i];
    for (int c = 0; c < part.channels; ++c) {
      F& value = *part.values.at(c, i - part.points.begin);
      value = (1 - weight) * value +
              weight * weight * static_cast<F>(fill_of(s, part.first_channel + c));
    }
  });
}

template <class F>
void copy_loose(const Image& input, const View& output, const Span& span, TileBuffers<F>& buffers) {
  if (buffers.loose.locate(buffers.locator, span, buffers.tile.loose, false)) {
    buffers.loose.copy(input, output);
  }
}

void round_part_away(const Part<double>& part, Across across, double carry) {
  const int64_t points = part.points.end - part.points.begin;
  if (across == Across::channels)
    return round_run_away(part.values.data, points * part.channels, carry);
  for (int c = 0; c < part.channels; ++c) round_run_away(part.values.at(c, 0), points, carry);
}

template <class F>
void sample_in_place(const Sampling& s, const Image& input, const View& output, Spread spread,
                     Runtime& runtime) {
  const Window window = window_of(s, input, whole_band(s), spread);
  const Gather<F> gather = choose_gather<F>(s, input);
  const auto sample_tile = [&](const Span& span, TileBuffers<F>& buffers) {
    const Tile<F>& tile = buffers.tile;
    const auto sample_part = [&](const Part<F>& part) GRIDWARP_LAMBDA {
      const TileWork<F> work(tile, window, input, span.item, part);
      gather.run(work);
      PointSet redo;
      // An unused slot of a window may have brought in inf or NaN. See Note [Windows].
      if (is_floating(input.dtype)) find_non_finite(tile.edge, part, gather.across, redo);
      if (!redo.empty()) redo = without_certain_nans(s, input.dtype, work, redo);
      redo.add(tile.loose.within(part.points));
      if (s.fill != nullptr) add_fill_to_part(s, tile, part, gather.across);
      if (s.filter.taps > 1 && buffers.loose.locate(buffers.locator, span, redo, false)) {
        buffers.loose.gather(input, part, tile.loose);
      }
      if (s.fills_twice && s.fill != nullptr) fill_again(s, tile, part);
      if constexpr (std::is_same_v<F, double>) {
        if (rounds_away(s, output.dtype)) round_part_away(part, gather.across, s.carry);
      }
    };
    buffers.staging.write(output, span, {0, s.channels}, gather.across, sample_part);
    if (s.filter.taps == 1) copy_loose(input, output, span, buffers);
  };
  for_located_tiles<F>(s, input, window, gather.across, spread, runtime, sample_tile);
}

template <class F>
void sample_staged(const Sampling& s, const Image& input, const View& output, Runtime& runtime) {
  const Spread spread = estimate_spread(s);
  // The docs promise that the kernels never copy an integer image to floats.
  if (!is_floating(input.dtype) || !worth_repacking<F>(s, input, spread, 0.7)) {
    return sample_in_place<F>(s, input, output, spread, runtime);
  }
  const Waves<F> waves(
      s, runtime, output.point_stride == 1 ? Split::items_and_channels : Split::items, 1, false);
  F* scratch = scratch_array<F>(runtime, waves.scratch_values());
  waves.for_each(scratch, runtime, [&](const Wave<F>& wave) {
    const Image copy = repack(wave.sampling, starting_at(input, wave.item, wave.channel),
                              wave.scratch, wave.runtime);
    sample_in_place<F>(wave.sampling, copy, starting_at(output, wave.item, wave.channel, 0), spread,
                       wave.runtime);
  });
}

// Every point is loose, as those loops read any dtype.
void sample_converting_taps(const Sampling& s, const Image& input, const View& output,
                            Runtime& runtime) {
  const Spread spread = estimate_spread(s);
  Window window = window_of(s, input, whole_band(s), spread);
  window.addressable = false;
  const auto sample_tile = [&](const Span& span, TileBuffers<double>& buffers) {
    buffers.loose.locate(buffers.locator, span, buffers.tile.loose, false);
    const auto sample_part = [&](const Part<double>& part) {
      buffers.loose.gather(input, part, buffers.tile.loose);
      if (rounds_away(s, output.dtype)) round_part_away(part, Across::points, s.carry);
    };
    buffers.staging.write(output, span, {0, s.channels}, Across::points, sample_part);
  };
  for_located_tiles<double>(s, input, window, Across::points, spread, runtime, sample_tile);
}

void sample_nearest(const Sampling& s, const Image& input, const View& output, Runtime& runtime) {
  const Spread spread = estimate_spread(s);
  const Window window = window_of(s, input, whole_band(s), spread);
  const auto copy_tile = [&](const Span& span, TileBuffers<float>& buffers) {
    copy_nearest(s, buffers.tile, window, input, output, span);
    copy_loose(input, output, span, buffers);
  };
  for_located_tiles<float>(s, input, window, Across::points, spread, runtime, copy_tile);
}

}  // namespace

void sample(const Sampling& s, const Image& given, const View& output, Runtime& runtime) {
  assert(is_valid(s));
  if (s.converts_taps) return sample_converting_taps(s, given, output, runtime);
  assert(given.dtype == output.dtype || (s.filter.taps > 1 && !s.votes));
  if (s.antialias) return sample_antialiased(s, given, output, runtime);
  const Image input = in_fast_order(s, given, runtime);
  if (s.votes) return sample_labels(s, input, output, runtime);
  if (s.filter.taps == 1 && copy_affine_runs(s, input, output, runtime)) return;
  if (s.filter.taps == 1 && input.dtype != DType::f32)
    return sample_nearest(s, input, output, runtime);
  if (sums_in_double(s, input.dtype, output.dtype)) {
    return sample_staged<double>(s, input, output, runtime);
  }
  sample_staged<float>(s, input, output, runtime);
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
