// Shares the tiles of a backward pass among threads. See Note [Ownership].
#include "cpu/backward_passes.h"

#include "cpu/backward_tile.h"
#include "cpu/plan/ownership.h"
#include "cpu/plan/walk.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

template <class F>
Walk walk_for(const Sampling& s, const WaveTensors& b, Spread spread, int workers) {
  const bool across_channels = (b.grad_coords.data != nullptr &&
                                choose_differentiate<F>(s, b.input).across == Across::channels) ||
                               (b.grad_input.data != nullptr &&
                                choose_scatter<F>(s, b.grad_input).across == Across::channels);
  // The weights and slopes of a wide filter for a whole tile would fill the first-level cache.
  const int most = s.filter.taps > 2 ? kTilePoints / 2 : kTilePoints;
  const int points =
      smaller(most, readable_points(across_channels ? Across::channels : Across::points));
  const int items = smaller(items_per_tile(s, b.input, points, workers),
                            items_per_tile(s, b.grad_input, points, workers));
  return {s.coords, s.batch, points, spread, items};
}

int64_t coordinate_groups(const Sampling& s, const Walk& walk) {
  return s.coords.batch == 1 ? 1 : walk.groups();
}

MatrixSums* matrix_sums_for(const Sampling& s, const WaveTensors& b, int64_t per_item,
                            Runtime& runtime) {
  if (b.grad_coords.data == nullptr || !is_matrix(s.coords.source)) return nullptr;
  return zeroed_matrix_sums(runtime, s.coords.batch * per_item);
}

template <class F>
void zero_region(const Sampling& s, const Image& sums, Range items, Range channels, Range rows) {
  const int64_t row_pixels = pixel_count(s) / whole_band(s).end;
  const int64_t count = channels.end - channels.begin;
  const int64_t pixels = (rows.end - rows.begin) * row_pixels;
  auto block =
      block_of<F>(starting_at(as_view(sums), items.begin, channels.begin, rows.begin * row_pixels));
  if (sums.batch_stride == count * pixels) {
    memset(block.data, 0, (items.end - items.begin) * count * pixels * sizeof(F));
    return;
  }
  for (int64_t item = items.begin; item < items.end; ++item, block.data += sums.batch_stride) {
    if (block.point_stride == 1) {
      for (int64_t c = 0; c < count; ++c) memset(block.at(c, 0), 0, pixels * sizeof(F));
    } else if (count == s.channels) {
      memset(block.data, 0, pixels * count * sizeof(F));
    } else {
      for (int64_t i = 0; i < pixels; ++i) memset(block.at(0, i), 0, count * sizeof(F));
    }
  }
}

// Which rows each tile reaches, so that a band passes over the tiles that miss it.
template <class F>
const Range* find_reaches(const Sampling& s, const Walk& walk, Runtime& runtime) {
  const int64_t count = coordinate_groups(s, walk) * walk.tiles();
  auto* reaches = scratch_array<Range>(runtime, count);
  const int workers = workers_for(runtime, s.coords.batch * s.coords.points);
  parallel_ranges(runtime, workers, count, [&](Range range) {
    auto& locator = make_for_thread<Locator<F>>(s);
    for (int64_t i = range.begin; i < range.end; ++i) {
      locator.read(walk.span(i / walk.tiles(), i % walk.tiles()), walk.step());
      reaches[i] = locator.reach();
    }
  });
  return reaches;
}

}  // namespace

template <class F>
void differentiate_pass(const Sampling& s, const WaveTensors& b, Spread spread, Runtime& runtime) {
  const Coordinates& c = s.coords;
  const int workers = workers_for(runtime, sample_count(s));
  const Walk walk = walk_for<F>(s, b, spread, workers);
  const int64_t groups = coordinate_groups(s, walk);
  const int64_t shares = smaller(walk.tiles(), ceil_div(int64_t{8} * workers, groups));
  MatrixSums* sums = matrix_sums_for(s, b, shares, runtime);
  parallel_ranges(runtime, workers, groups * shares, [&](Range tasks) {
    auto& worker = make_for_thread<TileBackward<F>>(s, b, spread);
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      const Range tiles = share(walk.tiles(), task % shares, shares);
      for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
        worker.read(walk.span(task / shares, tile), walk.step());
        worker.differentiate(sums == nullptr ? nullptr : sums + task);
      }
    }
  });
  if (sums != nullptr) write_matrix_gradients(c, sums, shares, b.grad_coords);
}

template <class F>
void scatter_pass(const Sampling& s, const WaveTensors& b, Spread spread, Runtime& runtime) {
  assert(b.grad_input.dtype == kDTypeOf<F> && is_flat(s, b.grad_input));
  assert(b.grad_coords.data == nullptr || s.coords.batch == s.batch);
  const int workers =
      workers_for(runtime, sample_count(s) + s.image_batch * s.channels * pixel_count(s) / 16);
  const Walk walk = walk_for<F>(s, b, spread, workers);
  const bool shared_image = s.image_batch == 1;
  const int64_t images = shared_image ? 1 : walk.groups();
  const Ownership ownership = ownership_of(s, b.grad_input, images, workers, spread);
  const int64_t regions = ownership.regions();
  const Range* reaches = ownership.bands > 1 ? find_reaches<F>(s, walk, runtime) : nullptr;
  MatrixSums* sums = matrix_sums_for(s, b, regions, runtime);
  // Whether a tile that was located in the input need not be located again in its gradient.
  bool same_windows = b.input.batch_stride == b.grad_input.batch_stride || walk.groups() == s.batch;
  for (int a = 0; a < s.coords.rank; ++a) {
    same_windows &= s.size[a] == 1 || b.input.stride[a] == b.grad_input.stride[a];
  }

  const auto run_task = [&](TileBackward<F>& worker, int64_t image, int64_t region) {
    const Range band = ownership.band(region);
    const Range channels = ownership.channels(region);
    const Window window = window_of(s, b.grad_input, band, spread);
    const Range items = shared_image ? Range{0, 1} : walk.items(image);
    // Rows are zeroed just before their first use, so that they are still in cache.
    int64_t zeroed = band.begin;
    const auto zero_up_to = [&](int64_t end) {
      if (end > zeroed) zero_region<F>(s, b.grad_input, items, channels, {zeroed, end});
      zeroed = larger(zeroed, end);
    };
    for (int64_t group = image; group < (shared_image ? walk.groups() : image + 1); ++group) {
      for (int64_t tile = 0; tile < walk.tiles(); ++tile) {
        const int64_t number = (s.coords.batch == 1 ? 0 : group) * walk.tiles() + tile;
        const Range reach = reaches == nullptr ? band : reaches[number];
        if (reach.end <= band.begin || reach.begin >= band.end) continue;
        // A window that slides away from an edge covers rows that no tap reaches.
        const Range covered{larger<int64_t>(reach.begin - kMaxTaps, 0),
                            smaller(reach.end + kMaxTaps, ownership.length)};
        zero_up_to(smaller(covered.end, band.end));
        worker.read(walk.span(group, tile), walk.step());
        const bool differentiates = b.grad_coords.data != nullptr &&
                                    ownership.differentiating_region(number, reach) == region;
        if (differentiates) {
          worker.differentiate(sums == nullptr ? nullptr : sums + group * regions + region);
        }
        const bool within_band = covered.begin >= band.begin && covered.end <= band.end;
        worker.scatter(window, channels, differentiates && same_windows && within_band);
      }
    }
    zero_up_to(band.end);
  };
  parallel_ranges(runtime, workers, images * regions, [&](Range tasks) {
    auto& worker = make_for_thread<TileBackward<F>>(s, b, spread);
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      run_task(worker, task / regions, task % regions);
    }
  });
  if (sums != nullptr) write_matrix_gradients(s.coords, sums, regions, b.grad_coords);
}

template void differentiate_pass<float>(const Sampling&, const WaveTensors&, Spread, Runtime&);
template void differentiate_pass<double>(const Sampling&, const WaveTensors&, Spread, Runtime&);
template void scatter_pass<float>(const Sampling&, const WaveTensors&, Spread, Runtime&);
template void scatter_pass<double>(const Sampling&, const WaveTensors&, Spread, Runtime&);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
