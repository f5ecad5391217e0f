// Deformable attention and its backward pass: what each thread works on, and where it reads or
// sums.
#include "cpu/attention/head_waves.h"
#include "cpu/attention/tap_loops.h"
#include "cpu/operators.h"
#include "cpu/tile/thread_memory.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// Calls body(part) for consecutive parts of a range, of at most `most` each.
template <class Body>
void in_parts(Range range, int64_t most, const Body& body) {
  for (int64_t i = range.begin; i < range.end; i += most)
    body(Range{i, smaller(i + most, range.end)});
}

template <class F>
Block<F> channels_of(QueryTile<F>& tile, Range channels) {
  return {tile.channels, 1, length_of(channels)};
}

template <class F>
void read_gradient(const Attention& a, const AttentionBackward& b, Range channels,
                   QueryTile<F>& tile) {
  read_block(part_of_head(a, b.grad_output, tile.head, tile.queries.begin, channels.begin),
             channels_of(tile, channels), length_of(channels), length_of(tile.queries));
}

template <class F>
bool worth_copying(const Attention& a) {
  if (a.value.column_stride != 1 && a.channels > 1) return true;
  // The copy of a lone head of half values would be twice their size.
  return has_dense_taps(a) && head_count(a) > 1 &&
         (a.value.row_stride > a.channels || a.value.dtype != kDTypeOf<F>);
}

// Calls work(tile, pixels) for each tile of queries, with the pixels of its head.
template <class F, class Work>
void for_query_tiles(const Attention& a, HeadWaves<F>& waves, Runtime& runtime, const Work& work) {
  const int64_t tiles = ceil_div(a.queries, kTileQueries);
  const auto run = [&](Range heads, F* copies, int workers) {
    parallel_ranges(runtime, workers, length_of(heads) * tiles, [&](Range range) {
      auto& tile = make_for_thread<QueryTile<F>>();
      for (int64_t i = range.begin; i < range.end; ++i) {
        const int64_t first = i % tiles * kTileQueries;
        tile.head = heads.begin + i / tiles;
        tile.queries = {first, smaller(first + kTileQueries, a.queries)};
        work(tile, copies == nullptr
                       ? part_of_head(a, a.value, tile.head)
                       : view_of<F>({copies + i / tiles * a.pixels * a.channels, 1, a.channels}));
      }
    });
  };
  if (!worth_copying<F>(a)) {
    GRIDWARP_PATH("attention: values read in place");
    return run({0, head_count(a)}, nullptr, workers_for(runtime, a));
  }
  waves.for_each([&](Range heads, F* copies, int workers) {
    GRIDWARP_PATH("attention: values read from a copy");
    parallel_ranges(runtime, workers, a.pixels, [&](Range pixels) {
      for (int64_t k = 0; k < length_of(heads); ++k) {
        read_block<F>(part_of_head(a, a.value, heads.begin + k, pixels.begin),
                      {copies + (k * a.pixels + pixels.begin) * a.channels, 1, a.channels},
                      a.channels, length_of(pixels));
      }
    });
    run(heads, copies, workers);
  });
}

template <class F>
void attend_in(const Attention& a, const HeadView& output, Runtime& runtime) {
  HeadWaves<F> waves(a, runtime);
  for_query_tiles(a, waves, runtime, [&](QueryTile<F>& tile, const View& pixels) {
    in_parts({0, a.channels}, kChannelsPerPass, [&](Range channels) {
      in_parts({0, a.points}, kPointsPerPass, [&](Range points) {
        if (points.begin > 0) GRIDWARP_PATH("attention: several passes over points");
        locate(a, points, tile);
        gather_taps(starting_at(pixels, 0, channels.begin, 0), length_of(channels),
                    points.begin == 0, tile);
      });
      write_block(channels_of(tile, channels),
                  part_of_head(a, output, tile.head, tile.queries.begin, channels.begin),
                  length_of(channels), length_of(tile.queries));
    });
  });
}

template <class F>
void differentiate_points(const Attention& a, const AttentionBackward& b, HeadWaves<F>& waves,
                          Runtime& runtime) {
  for_query_tiles(a, waves, runtime, [&](QueryTile<F>& tile, const View& pixels) {
    in_parts({0, a.points}, kPointsPerPass, [&](Range points) {
      locate(a, points, tile);
      in_parts({0, a.channels}, kChannelsPerPass, [&](Range channels) {
        if (channels.begin > 0) GRIDWARP_PATH("attention: several passes over channels");
        read_gradient(a, b, channels, tile);
        dot_taps(starting_at(pixels, 0, channels.begin, 0), length_of(channels),
                 channels.begin == 0, tile);
      });
      write_point_gradients(a, b, tile);
    });
  });
}

// The part of the values' gradient that one task owns, so that no atomics are needed. Each element
// gets its terms in the order of the queries, however the parts are cut.
struct Region {
  int64_t head;
  Range pixels, points, channels;
};

// `sums` begins at the region's first pixel and channel.
template <class F>
void scatter_region(const Attention& a, const AttentionBackward& b, const Region& region,
                    const View& sums) {
  auto& tile = make_for_thread<QueryTile<F>>();
  tile.head = region.head;
  in_parts({0, a.queries}, kTileQueries, [&](Range queries) {
    tile.queries = queries;
    in_parts(region.points, kPointsPerPass, [&](Range points) {
      locate(a, points, tile);
      in_parts(region.channels, kChannelsPerPass, [&](Range channels) {
        read_gradient(a, b, channels, tile);
        scatter_taps(starting_at(sums, 0, channels.begin - region.channels.begin, 0),
                     region.pixels.begin, length_of(channels), tile);
      });
    });
  });
}

// Calls body(Region) in parallel. Heads are cut only to keep the workers busy: into levels, and
// then into channels, each part of which must locate the points again.
template <class Body>
void for_regions(const Attention& a, Range heads, int workers, Runtime& runtime, const Body& body) {
  const int64_t levels = is_balanced(length_of(heads), workers) ? 1 : a.level_count;
  const int64_t lines = ceil_div(a.channels, kFloatsPerCacheLine);
  const int64_t cuts = clamp<int64_t>(workers / (length_of(heads) * levels), 1, lines);
  if (levels > 1) GRIDWARP_PATH("attention: a gradient cut into levels");
  if (cuts > 1) GRIDWARP_PATH("attention: a gradient cut into channels");
  parallel_ranges(runtime, workers, length_of(heads) * levels * cuts, [&](Range range) {
    for (int64_t i = range.begin; i < range.end; ++i) {
      const Level* level = a.levels + i / cuts % levels;
      const bool is_last = level == a.levels + levels - 1;
      const Range own = share(lines, i % cuts, cuts);
      body(Region{
          heads.begin + i / cuts / levels,
          {level->first_pixel, is_last ? a.pixels : level[1].first_pixel},
          {level == a.levels ? 0 : level[-1].end_point, is_last ? a.points : level->end_point},
          {own.begin * kFloatsPerCacheLine, smaller(own.end * kFloatsPerCacheLine, a.channels)}});
    }
  });
}

template <class F>
void scatter_values(const Attention& a, const AttentionBackward& b, HeadWaves<F>& waves,
                    Runtime& runtime) {
  const auto place_of = [&](const Region& region) {
    return part_of_head(a, b.grad_value, region.head, region.pixels.begin, region.channels.begin);
  };
  if (b.grad_value.dtype == kDTypeOf<F> && (!has_dense_taps(a) || a.heads == 1)) {
    GRIDWARP_PATH("attention: a gradient summed in place");
    const int64_t count = head_count(a) * a.pixels * a.channels;
    parallel_ranges(runtime, workers_for(runtime, count / 8), count, [&](Range range) {
      memset(static_cast<F*>(b.grad_value.data) + range.begin, 0, length_of(range) * sizeof(F));
    });
    return for_regions(
        a, {0, head_count(a)}, workers_for(runtime, a), runtime,
        [&](const Region& region) { scatter_region<F>(a, b, region, place_of(region)); });
  }
  waves.for_each([&](Range heads, F* copies, int workers) {
    GRIDWARP_PATH("attention: a gradient summed in a copy");
    for_regions(a, heads, workers, runtime, [&](const Region& region) {
      const int64_t channels = length_of(region.channels);
      const int64_t before = (region.head - heads.begin) * a.channels + region.channels.begin;
      const Block<F> sums{copies + before * a.pixels + region.pixels.begin * channels, 1, channels};
      memset(sums.data, 0, length_of(region.pixels) * channels * sizeof(F));
      scatter_region<F>(a, b, region, view_of(sums));
      write_block(sums, place_of(region), channels, length_of(region.pixels));
    });
  });
}

template <class F>
void attend_backward_in(const Attention& a, const AttentionBackward& b, Runtime& runtime) {
  HeadWaves<F> waves(a, runtime);
  if (b.grad_locations.data != nullptr || b.grad_weights.data != nullptr)
    differentiate_points(a, b, waves, runtime);
  if (b.grad_value.data != nullptr) scatter_values(a, b, waves, runtime);
}

}  // namespace

void attend(const Attention& a, const HeadView& output, Runtime& runtime) {
  assert(is_valid(a));
  a.value.dtype == DType::f64 ? attend_in<double>(a, output, runtime)
                              : attend_in<float>(a, output, runtime);
}

void attend_backward(const Attention& a, const AttentionBackward& b, Runtime& runtime) {
  assert(is_valid(a));
  a.value.dtype == DType::f64 ? attend_backward_in<double>(a, b, runtime)
                              : attend_backward_in<float>(a, b, runtime);
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
