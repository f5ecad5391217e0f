// Note [Ownership]: the scatter needs no atomics and no private copies, because each task owns a
// part of the gradient: an item, or where items are too few, some of its channels and a band of
// its outermost axis. A task visits its tiles in order, so the sums are repeatable.
#include "cpu/backward_passes.h"

#include <numeric>

#include "cpu/backward_tile.h"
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
  // Cubic weights and slopes for a whole tile would fill the first-level cache.
  const int most = s.taps == 4 ? kTilePoints / 2 : kTilePoints;
  const int points =
      smaller(most, readable_points(across_channels ? Across::channels : Across::points));
  const int items = smaller(items_per_tile(s, b.input, points, workers),
                            items_per_tile(s, b.grad_input, points, workers));
  return {s.coords, s.batch, points, spread, items};
}

int64_t sample_count(const Sampling& s) { return s.batch * s.coords.points * (s.channels + 1); }

int64_t coordinate_groups(const Sampling& s, const Walk& walk) {
  return s.coords.batch == 1 ? 1 : walk.groups();
}

MatrixSums* matrix_sums_for(const Sampling& s, const WaveTensors& b, int64_t parts,
                            Runtime& runtime) {
  if (b.grad_coords.data == nullptr || !is_matrix(s.coords.source)) return nullptr;
  return zeroed_matrix_sums(runtime, s.coords.batch * parts);
}

// How each item of the gradient is divided. See Note [Ownership].
struct Ownership {
  int64_t groups, bands, length;
  int64_t units, unit;  // groups are made of units of channels

  int64_t parts() const { return groups * bands; }
  Range band(int64_t part) const { return share(length, part / groups, bands); }
  Range channels(int64_t part) const {
    const Range range = share(units, part % groups, groups);
    return {range.begin * unit, range.end * unit};
  }
  int64_t band_of(int64_t index) const { return ((index + 1) * bands - 1) / length; }

  // The part that also computes a tile's coordinate gradient: each that it reaches takes turns.
  int64_t differentiating_part(int64_t tile, Range reach) const {
    const int64_t first = band_of(reach.begin) * groups;
    return first + tile % ((band_of(reach.end - 1) + 1) * groups - first);
  }
};

Ownership divide(const Sampling& s, const Image& sums, int64_t items, int64_t workers,
                 Spread spread) {
  // Bands cost a second look at the points, which is little where zeroing is most of the work.
  const bool whole_items = is_balanced(items, workers) && (!is_sparse(s) || items > 4 * workers);
  const int64_t parts = whole_items ? 1 : workers / std::gcd(items, workers);
  // Two threads must not share a cache line of a channels-last pixel.
  const int64_t per_line = sums.channel_stride == 1 ? 16 : 1;
  const int64_t most = s.channels % per_line == 0 ? s.channels / per_line : 1;
  // Scattered tiles reach every band, so uneven groups of channels do better.
  const int64_t groups =
      spread == Spread::scattered && most >= parts ? parts : std::gcd(parts, most);
  const int64_t length = whole_band(s).end;
  return {groups, clamp<int64_t>(length / kMaxTaps, 1, parts / groups), length, most,
          s.channels / most};
}

template <class F>
void zero_part(const Sampling& s, const Image& sums, Range items, Range channels, Range rows) {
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
    Locator<F> locator(s);
    for (int64_t i = range.begin; i < range.end; ++i) {
      locator.read(walk.span(i / walk.tiles(), i % walk.tiles()), walk.step());
      reaches[i] = locator.reach();
    }
  });
  return reaches;
}

}  // namespace

template <class F>
void differentiate_only(const Sampling& s, const WaveTensors& b, Spread spread, Runtime& runtime) {
  const Coordinates& c = s.coords;
  const int workers = workers_for(runtime, sample_count(s));
  const Walk walk = walk_for<F>(s, b, spread, workers);
  const int64_t groups = coordinate_groups(s, walk);
  const int64_t parts = smaller(walk.tiles(), ceil_div(int64_t{8} * workers, groups));
  MatrixSums* sums = matrix_sums_for(s, b, parts, runtime);
  parallel_ranges(runtime, workers, groups * parts, [&](Range tasks) {
    TileBackward<F> worker(s, b, spread);
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      const Range tiles = share(walk.tiles(), task % parts, parts);
      for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
        worker.read(walk.span(task / parts, tile), walk.step());
        worker.differentiate(sums == nullptr ? nullptr : sums + task);
      }
    }
  });
  if (sums != nullptr) write_matrix_gradients(c, sums, parts, b.grad_coords);
}

template <class F>
void scatter(const Sampling& s, const WaveTensors& b, Spread spread, Runtime& runtime) {
  const int workers =
      workers_for(runtime, sample_count(s) + s.image_batch * s.channels * pixel_count(s) / 16);
  const Walk walk = walk_for<F>(s, b, spread, workers);
  const bool shared_image = s.image_batch == 1;
  const int64_t images = shared_image ? 1 : walk.groups();
  const Ownership ownership = divide(s, b.grad_input, images, workers, spread);
  const int64_t parts = ownership.parts();
  const Range* reaches = ownership.bands > 1 ? find_reaches<F>(s, walk, runtime) : nullptr;
  MatrixSums* sums = matrix_sums_for(s, b, parts, runtime);
  bool same_windows = b.input.batch_stride == b.grad_input.batch_stride || walk.groups() == s.batch;
  for (int a = 0; a < s.coords.rank; ++a) {
    same_windows &= s.size[a] == 1 || b.input.stride[a] == b.grad_input.stride[a];
  }

  const auto run_task = [&](TileBackward<F>& worker, int64_t image, int64_t part) {
    const Range band = ownership.band(part);
    const Range channels = ownership.channels(part);
    const Window window = window_of(s, b.grad_input, band, spread);
    const Range items = shared_image ? Range{0, 1} : walk.items(image);
    // Rows are zeroed just before their first use, so that they are still in cache.
    int64_t zeroed = band.begin;
    const auto zero_up_to = [&](int64_t end) {
      if (end > zeroed) zero_part<F>(s, b.grad_input, items, channels, {zeroed, end});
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
        const bool differentiates =
            b.grad_coords.data != nullptr && ownership.differentiating_part(number, reach) == part;
        if (differentiates) {
          worker.differentiate(sums == nullptr ? nullptr : sums + group * parts + part);
        }
        const bool within_band = covered.begin >= band.begin && covered.end <= band.end;
        worker.scatter(window, channels, differentiates && same_windows && within_band);
      }
    }
    zero_up_to(band.end);
  };
  parallel_ranges(runtime, workers, images * parts, [&](Range tasks) {
    TileBackward<F> worker(s, b, spread);
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      run_task(worker, task / parts, task % parts);
    }
  });
  if (sums != nullptr) write_matrix_gradients(s.coords, sums, parts, b.grad_coords);
}

template void differentiate_only<float>(const Sampling&, const WaveTensors&, Spread, Runtime&);
template void differentiate_only<double>(const Sampling&, const WaveTensors&, Spread, Runtime&);
template void scatter<float>(const Sampling&, const WaveTensors&, Spread, Runtime&);
template void scatter<double>(const Sampling&, const WaveTensors&, Spread, Runtime&);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
