// Shares the tiles of a backward pass among threads. See Note [Ownership].
#include "cpu/sample/backward_passes.h"

#include "cpu/plan/bins.h"
#include "cpu/plan/ownership.h"
#include "cpu/plan/regions.h"
#include "cpu/plan/walk.h"
#include "cpu/sample/backward_tile.h"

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

double visits_per_tile(const Ownership& ownership, const Range* reaches, int64_t count) {
  constexpr int64_t kSamples = 61;
  int64_t sum = 0;
  for (int64_t k = 0; k < kSamples; ++k)
    sum += ownership.bands_within(reaches[count * k / kSamples]);
  return static_cast<double>(sum) / kSamples;
}

template <class F>
void scatter_bins(const Sampling& s, const WaveTensors& b, const Ownership& ownership, int workers,
                  Runtime& runtime) {
  const Bins bins = sort_into_bins<F>(s, b.grad_output, ownership.sharers, runtime);
  const int64_t sets = ownership.channel_sets;
  parallel_ranges(runtime, workers, s.image_batch * bins.per_image * sets, [&](Range tasks) {
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      const int64_t bin = task / sets;
      const Range channels = ownership.channels(task % sets);
      const Sampling own = bins.sampling(s, bin);
      const WaveTensors tensors{{starting_at(bins.values, 0, 0, bins.starts[bin]),
                                 {},
                                 starting_at(b.grad_input, bin / bins.per_image, 0),
                                 {}}};
      zero_region<F>(own, tensors.grad_input, {0, 1}, channels, bins.band(bin));
      if (own.coords.points == 0) continue;
      const Window window = window_of(own, tensors.grad_input, bins.band(bin), Spread::scattered);
      const Walk walk = walk_for<F>(own, tensors, Spread::scattered, 1);
      auto& worker = make_for_thread<TileBackward<F>>(own, tensors, Spread::scattered);
      for (int64_t tile = 0; tile < walk.tiles(); ++tile) {
        worker.read(walk.span(0, tile), walk.step());
        worker.scatter(window, channels, false);
      }
    }
  });
}

// Whether a tile that was located in the input need not be located again in its gradient.
bool has_same_windows(const Sampling& s, const WaveTensors& b, const Walk& walk) {
  bool same = b.input.batch_stride == b.grad_input.batch_stride || walk.groups() == s.batch;
  for (int a = 0; a < s.coords.rank; ++a) {
    same &= s.size[a] == 1 || b.input.stride[a] == b.grad_input.stride[a];
  }
  return same;
}

// One task. `reaches` is null if every tile may reach every band.
template <class F>
void scatter_region(const Sampling& s, const WaveTensors& b, Spread spread, const Walk& walk,
                    const Ownership& ownership, const Range* reaches, MatrixSums* sums,
                    int64_t image, int64_t region) {
  auto& worker = make_for_thread<TileBackward<F>>(s, b, spread);
  const bool shared_image = s.image_batch == 1;
  const bool same_windows = has_same_windows(s, b, walk);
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
  const int64_t groups = shared_image ? walk.groups() : 1;
  const Range tiles = share(groups * walk.tiles(), ownership.copy(region), ownership.copies);
  for (int64_t i = tiles.begin; i < tiles.end && !is_called_off(s); ++i) {
    const int64_t group = image + i / walk.tiles();
    const int64_t tile = i % walk.tiles();
    const int64_t number = (s.coords.batch == 1 ? 0 : group) * walk.tiles() + tile;
    const Range reach = reaches == nullptr ? whole_band(s) : reaches[number];
    if (reach.end <= band.begin || reach.begin >= band.end) continue;
    // A window that slides away from an edge covers rows that no tap reaches.
    const Range covered{larger<int64_t>(reach.begin - kMaxTaps, 0),
                        smaller(reach.end + kMaxTaps, ownership.length)};
    zero_up_to(smaller(covered.end, band.end));
    worker.read(walk.span(group, tile), walk.step());
    const bool differentiates =
        b.grad_coords.data != nullptr && ownership.differentiates(region, number, reach);
    if (differentiates) {
      worker.differentiate(sums == nullptr ? nullptr : sums + group * ownership.regions() + region);
    }
    const bool within_band = covered.begin >= band.begin && covered.end <= band.end;
    worker.scatter(window, channels, differentiates && same_windows && within_band);
  }
  zero_up_to(band.end);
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
      for (int64_t tile = tiles.begin; tile < tiles.end && !is_called_off(s); ++tile) {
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
  const int64_t images = s.image_batch == 1 ? 1 : walk.groups();
  Ownership ownership = ownership_of(s, b.grad_input, images, workers, spread);
  const Range* reaches = nullptr;
  auto visits = static_cast<double>(ownership.bands);
  if (ownership.bands > 1 && (spread != Spread::scattered || is_sparse(s))) {
    reaches = find_reaches<F>(s, walk, runtime);
    visits = visits_per_tile(ownership, reaches, coordinate_groups(s, walk) * walk.tiles());
  }
  if (is_called_off(s)) return;
  const Sharing sharing = choose_sharing(s, b.grad_input, ownership, visits);
  if (sharing == Sharing::bins) {
    if (b.grad_coords.data != nullptr) {
      differentiate_pass<F>(s, {{b.grad_output, b.input, {}, b.grad_coords}, b.adds_to_coords},
                            spread, runtime);
    }
    return scatter_bins<F>(s, b, ownership, workers, runtime);
  }
  const int64_t values = s.image_batch * s.channels * pixel_count(s);
  F* copies = nullptr;
  if (sharing == Sharing::copies) {
    GRIDWARP_PATH("ownership: copies");
    ownership.copies = ownership.sharers;
    ownership.bands = 1;
    reaches = nullptr;
    copies = scratch_array<F>(runtime, (ownership.copies - 1) * values);
  }
  const int64_t regions = ownership.regions();
  MatrixSums* sums = matrix_sums_for(s, b, regions, runtime);
  parallel_ranges(runtime, workers, images * regions, [&](Range tasks) {
    WaveTensors own = b;
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      const int64_t copy = ownership.copy(task % regions);
      own.grad_input.data = copy == 0 ? b.grad_input.data : copies + (copy - 1) * values;
      scatter_region<F>(s, own, spread, walk, ownership, reaches, sums, task / regions,
                        task % regions);
    }
  });
  if (copies != nullptr) {
    add_copies(static_cast<F*>(b.grad_input.data), copies, ownership.copies - 1, values, runtime);
  }
  if (sums != nullptr) write_matrix_gradients(s.coords, sums, regions, b.grad_coords);
}

template void differentiate_pass<float>(const Sampling&, const WaveTensors&, Spread, Runtime&);
template void differentiate_pass<double>(const Sampling&, const WaveTensors&, Spread, Runtime&);
template void scatter_pass<float>(const Sampling&, const WaveTensors&, Spread, Runtime&);
template void scatter_pass<double>(const Sampling&, const WaveTensors&, Spread, Runtime&);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
