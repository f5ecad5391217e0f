// A counting sort. Within a bin the points keep their order, so the sums are repeatable.
#include "cpu/plan/bins.h"

#include "cpu/locate/locate.h"
#include "cpu/tile/block.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// The bins of a point's lowest and highest tap.
struct BinPair {
  uint16_t low, high;
};
constexpr int64_t kMostBins = 4096;
constexpr int kChannelsAtOnce = 16;

// Consecutive points of one item, which one task counts and later moves.
struct Chunks {
  int64_t points, per_item;

  template <class Body>
  void for_tiles(int64_t chunk, const Body& body) const {
    const Range tiles = share(ceil_div(points, kTilePoints), chunk % per_item, per_item);
    for (int64_t first = tiles.begin * kTilePoints; first < tiles.end * kTilePoints;
         first += kTilePoints) {
      body(Span{chunk / per_item, first,
                static_cast<int>(smaller<int64_t>(kTilePoints, points - first)), 1});
    }
  }
};

void count_tile(const Sampling& s, const Bins& bins, const int32_t* rows, int count, BinPair* pairs,
                int64_t* counts) {
  using V = Lanes<int32_t>;
  const Range around = rows_around(0, s.filter);
  const auto last = static_cast<int32_t>(bins.length - 1);
  const V last_bin = V{} + static_cast<int32_t>(bins.per_image - 1);
  const bool wraps = s.padding[s.coords.rank - 1].wraps;
  const int shift = bins.shift;
  alignas(kCacheLine) int32_t found[kTileRow];
  for (int i = 0; i < count; i += kWidth<V>) {
    const V row = smaller(larger(load<V>(rows + i), V{}), V{} + last);  // spare lanes hold anything
    const V below = row + static_cast<int32_t>(around.begin);
    const V room = last - row;
    const auto above = static_cast<int32_t>(around.end - 1);
    const V low = below < 0 ? (wraps ? last_bin : V{}) : smaller(below >> shift, last_bin);
    V high = smaller((row + smaller(room, V{} + above)) >> shift, last_bin);
    if (wraps) high = room < above ? V{} : high;
    store_lanes(found + i, low | high << 16);
  }
  for (int i = 0; i < count; ++i) {
    const BinPair pair = pairs[i] = std::bit_cast<BinPair>(found[i]);
    ++counts[pair.low];
    counts[pair.high] += pair.low != pair.high;
  }
}

template <class F, class P>
struct TileMover {
  // Copies `count` columns of each point to both of its places.
  template <class T>
  GRIDWARP_INLINE void move(const T* rows, auto count, int points, T* list, int64_t stride) const {
    const auto put = [&](int point, int64_t place) GRIDWARP_LAMBDA {
      T* to = list + place * stride;
      prefetch_many(to, kCacheLine / sizeof(T));
      const int columns = count;
#pragma GCC unroll 3
      for (int c = 0; c < columns; ++c) to[c] = rows[c * kTileRow + point];
    };
    for (int i = 0; i < points; ++i) put(i, low[i]);
    for (int k = 0; k < doubled; ++k) put(doubled_point[k], high[k]);
  }

  void run(const Sampling& s, const Span& span, const View& from, const BinPair* pairs,
           int64_t* next, const Bins& bins) {
    int twice = 0;
    for (int i = 0; i < span.count; ++i) {
      const BinPair pair = pairs[i];
      low[i] = next[pair.low]++;
      doubled_point[twice] = i;
      twice += pair.low != pair.high;
    }
    for (int k = 0; k < twice; ++k) high[k] = next[pairs[doubled_point[k]].high]++;
    doubled = twice;
    const int rank = s.coords.rank;
    read_positions(s.coords, lattice_of<P>(s.coords), span, positions);
    with_rank(rank, [&]<int R>(Constant<R> axes) {
      move(&positions.axis[0][0], axes, span.count, static_cast<P*>(bins.coordinates.data), R);
    });
    for (int64_t c = 0; c < s.channels; c += kChannelsAtOnce) {
      const int64_t end = smaller(c + kChannelsAtOnce, s.channels);
      read_span(from, span, {c, end}, Block<F>{values, kTileRow, 1});
      F* list = static_cast<F*>(bins.values.data) + c;
      s.channels == 1 ? move(values, Constant<1>{}, span.count, list, 1)
                      : move(values, static_cast<int>(end - c), span.count, list, s.channels);
    }
  }

  Positions<P> positions;
  F values[kChannelsAtOnce * kTileRow];
  int64_t low[kTilePoints], high[kTilePoints];
  int32_t doubled_point[kTileRow];
  int doubled;
};

}  // namespace

Sampling Bins::sampling(const Sampling& whole, int64_t bin) const {
  Sampling s = whole;
  Coordinates& c = s.coords;
  s.batch = s.image_batch = c.batch = c.size[1] = c.size[2] = 1;
  c.points = c.size[0] = starts[bin + 1] - starts[bin];
  c.source = Source::grid;
  c.tensor_order = false;
  c.view = starting_at(coordinates, 0, 0, starts[bin]);
  return s;
}

template <class F>
Bins sort_into_bins(const Sampling& s, const View& values, int64_t tasks, Runtime& runtime) {
  GRIDWARP_PATH("ownership: bins");
  const Coordinates& c = s.coords;
  Bins bins{};
  bins.length = whole_band(s).end;
  // A bin has more rows than a point has taps, so a point reaches two bins at most.
  bins.shift = s.filter.taps <= 2 ? 2 : std::bit_width(unsigned{kMaxTaps});
  while ((bins.length >> bins.shift) > smaller(3 * tasks, kMostBins)) ++bins.shift;
  bins.per_image = larger<int64_t>(bins.length >> bins.shift, 1);

  const int workers = workers_for(runtime, sample_count(s));
  const Chunks chunks{c.points,
                      smaller(ceil_div(c.points, kTilePoints), ceil_div(workers, s.batch))};
  const int64_t chunk_count = s.batch * chunks.per_item;
  // Tasks do not share a cache line of these.
  const int64_t row = ceil_div(bins.per_image, 8) * 8;
  auto* places = scratch_array<int64_t>(runtime, chunk_count * row);
  auto* pairs = scratch_array<BinPair>(runtime, s.batch * c.points);
  const auto pairs_of = [&](const Span& span) { return pairs + span.item * c.points + span.first; };
  parallel_ranges(runtime, workers, chunk_count, [&](Range range) {
    auto& locator = make_for_thread<Locator<F>>(s);
    for (int64_t chunk = range.begin; chunk < range.end; ++chunk) {
      std::fill_n(places + chunk * row, row, 0);
      chunks.for_tiles(chunk, [&](const Span& span) {
        locator.read(span, kTilePoints);
        count_tile(s, bins, locator.rows(), span.count, pairs_of(span), places + chunk * row);
      });
    }
  });

  const int64_t bin_count = s.image_batch * bins.per_image;
  const int64_t chunks_per_image = chunk_count / s.image_batch;
  auto* starts = scratch_array<int64_t>(runtime, bin_count + 1);
  int64_t total = 0;
  for (int64_t bin = 0; bin < bin_count; ++bin) {
    starts[bin] = total;
    int64_t* place = places + bin / bins.per_image * chunks_per_image * row + bin % bins.per_image;
    for (int64_t k = 0; k < chunks_per_image; ++k, place += row)
      total += std::exchange(*place, int64_t{total});
  }
  starts[bin_count] = total;
  bins.starts = starts;

  const auto move_points = [&]<class P>(P) {
    bins.coordinates = {scratch_array<P>(runtime, total * c.rank), kDTypeOf<P>, 0, 1, c.rank};
    bins.values = {scratch_array<F>(runtime, total * s.channels), kDTypeOf<F>, 0, 1, s.channels};
    parallel_ranges(runtime, workers, chunk_count, [&](Range range) {
      auto& mover = make_for_thread<TileMover<F, P>>();
      for (int64_t chunk = range.begin; chunk < range.end; ++chunk) {
        chunks.for_tiles(chunk, [&](const Span& span) {
          mover.run(s, span, values, pairs_of(span), places + chunk * row, bins);
        });
      }
    });
  };
  has_double_coordinates(c) ? move_points(double{}) : move_points(float{});
  return bins;
}

template Bins sort_into_bins<float>(const Sampling&, const View&, int64_t, Runtime&);
template Bins sort_into_bins<double>(const Sampling&, const View&, int64_t, Runtime&);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
