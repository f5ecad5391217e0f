// Nearest under an affine matrix, where all outside the image is the fill. Each line of the result
// is then the fill, one run of copied pixels, and the fill again, so no point needs a test.
#include <algorithm>

#include "cpu/locate/affine_lines.h"
#include "cpu/operators.h"
#include "cpu/plan/probe.h"
#include "cpu/plan/reorder.h"
#include "cpu/plan/threads.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// A slanted line touches many pages, so a task goes down its lines one stretch at a time.
constexpr int64_t kTaskLines = 64;
constexpr int64_t kStretch = 512;

// What is copied at once: a whole pixel where its channels lie together, and otherwise one channel.
struct Unit {
  int64_t planes, bytes;
  bool is_fill_read;
};

// The offsets of a run, in bytes.
struct Reads {
  const char* image;
  const int32_t* offsets;
  int64_t count;
  int64_t ahead;        // to where a later line will read
  int32_t last_offset;  // of the pixel that lies last in memory
};

template <int Bytes>
__attribute__((noinline)) void copy_units(const Reads& reads, char* to) {
  constexpr int N = kLanes<int32_t>;
  const auto [image, offsets, count, ahead, last_offset] = reads;
  const char* soon = opaque(displaced(image, ahead));
  int64_t i = 0;
  // Three bytes are copied as four. That must pass the end of neither the run nor the image.
  for (; i + N + (Bytes == 3) <= count; i += N) {
    if (Bytes == 3 && mask_bits(load_bytes<Lanes<int32_t>>(offsets + i) == last_offset) != 0) break;
    prefetch(soon, offsets[i]);
    GRIDWARP_UNROLL
    for (int j = 0; j < N; j += 2) {
      // Loads are the limit, so one brings two offsets.
      constexpr unsigned kMoved = std::bit_ceil(unsigned{Bytes});
      const auto pair = opaque(load_bytes<int64_t>(offsets + i + j));
      memcpy(to + (i + j) * Bytes, image + static_cast<int32_t>(pair), kMoved);
      memcpy(to + (i + j + 1) * Bytes, image + (pair >> 32), kMoved);
    }
  }
  for (; i < count; ++i) memcpy(to + i * Bytes, image + offsets[i], Bytes);
}

template <int R, class Q, bool InPixels>
class RunCopier {
  using V = Register<Q>;
  using Line = AffineLine<R, Q>;

 public:
  RunCopier(const Sampling& s, const Image& input, const View& output, Unit unit)
      : s_(s), input_(input), output_(output), unit_(unit), lattice_(lattice_of<Q>(s.coords)) {
    const int64_t bytes = element_bytes(input.dtype);
    for (int a = 0; a < R; ++a) {
      const Axis<Q> axis = axis_of<Q>(s, a);
      const Q edge = axis.last + Q(0.5);
      const bool has_edge = axis.template anchor_of<1>(edge) == axis.last;
      least_[a] = axis.has_extent ? axis.least : Q(-0.5);
      most_[a] = axis.has_extent ? axis.most : has_edge ? edge : std::nextafter(edge, Q{});
      units_[a] = units_of<Q>(s, a);
      strides_[a] = static_cast<int32_t>(input.stride[a] * bytes);
      last_offset_ += larger(strides_[a], 0) * static_cast<int32_t>(s.size[a] - 1);
    }
    for (int64_t c = 0; c < s.channels; ++c) {
      const uint64_t bits = element_bits(input.dtype, unit.is_fill_read ? fill_of(s, c) : 0);
      char* fills = fills_[c % unit.planes] + c / unit.planes * bytes;
      for (int i = 0; i < kFillUnits; ++i) memcpy(fills + i * unit.bytes, &bits, bytes);
    }
  }

  void copy(int64_t item, Range lines) const {
    const Coordinates& c = s_.coords;
    const Matrix<Q> matrix = read_matrix<Q>(c, item);
    const auto line_at = [&](int64_t line) {
      const Pack<int64_t, kMaxRank> index{0, R == 2 ? line : line % c.size[1],
                                          R == 2 ? 0 : line / c.size[1]};
      return Line(matrix, lattice_, index, InPixels);
    };
    Range runs[kTaskLines];
    for (int64_t y = lines.begin; y < lines.end; ++y)
      runs[y - lines.begin] = run_of(line_at(y), matrix);
    for (int64_t x = 0; x < c.size[0]; x += kStretch) {
      const int64_t end = smaller(x + kStretch, c.size[0]);
      for (int64_t y = lines.begin; y < lines.end; ++y) {
        const Range whole = runs[y - lines.begin];
        const Range run{clamp(whole.begin, x, end), clamp(whole.end, x, end)};
        const View line = starting_at(output_, item, 0, y * c.size[0]);
        fill({x, run.begin}, line);
        copy_run(line_at(y), item, run, line);
        fill({run.end, end}, line);
      }
    }
  }

 private:
  static GRIDWARP_INLINE Pack<V, R> pixels(const Line& line, const Pack<Units<Q>, R>& units,
                                           V columns) {
    auto p = line.coordinates(columns, InPixels);
    GRIDWARP_UNROLL
    for (int a = 0; a < R && !InPixels; ++a) p[a] = units[a].to_pixel(p[a]);
    return p;
  }

  // Two searches, with a guess in each lane: for the columns before the run, and those not after
  // it.
  Range run_of(const Line line, const Matrix<Q>& matrix) const {
    const int64_t width = s_.coords.size[0];
    int64_t counts[2] = {};
    for (int64_t unknown = width; unknown > 0; --unknown) {
      unknown = ceil_div(unknown, kWidth<V>);
      const V guesses = (lane_numbers<V>() + 1) * static_cast<Q>(unknown) - 1;
      GRIDWARP_UNROLL
      for (int end = 0; end < 2; ++end) {
        const auto p = pixels(line, units_, guesses + static_cast<Q>(counts[end]));
        MaskOf<V> beyond{};
        GRIDWARP_UNROLL
        for (int a = 0; a < R; ++a) {
          beyond |= (matrix.entry[a][0] < 0) == (end == 0) ? p[a] > most_[a] : p[a] < least_[a];
        }
        counts[end] += unknown * std::popcount(mask_bits(end == 0 ? beyond : ~beyond));
      }
    }
    return {smaller(counts[0], width), smaller(larger(counts[0], counts[1]), width)};
  }

  __attribute__((noinline)) void find_offsets(const Line line, Range run, int32_t* offsets) const {
    using Offsets = Vec<uint32_t, kWidth<V>>;
    const auto find = [&, units = units_, strides = strides_](bool rounds_up,
                                                              bool steps_by_one) GRIDWARP_LAMBDA {
      V columns = lane_numbers<V>() + static_cast<Q>(run.begin);
      for (int64_t i = 0; i < length_of(run); i += kWidth<V>, columns += kWidth<V>) {
        const auto p = pixels(line, units, columns);
        Offsets sum{};
        GRIDWARP_UNROLL
        for (int a = 0; a < R; ++a) {
          const auto index =
              bit_cast<Offsets>(round_to_ints(rounds_up ? round_half_up(p[a]) : p[a]));
          sum += a == 0 && steps_by_one ? index : index * static_cast<uint32_t>(strides[a]);
        }
        store_lanes(offsets + i, sum);
      }
    };
    s_.rounds_up ? find(true, false) : strides_[0] == 1 ? find(false, true) : find(false, false);
  }

  void copy_run(const Line& line, int64_t item, Range run, const View& output) const {
    alignas(kCacheLine) int32_t offsets[kStretch];
    find_offsets(line, run, offsets);
    for (int64_t plane = 0; plane < unit_.planes; ++plane) {
      const Reads reads{static_cast<const char*>(starting_at(input_, item, plane).data), offsets,
                        length_of(run), int64_t{6} * strides_[1], last_offset_};
      char* to = static_cast<char*>(starting_at(output, 0, plane, run.begin).data);
      with_constant<1, 2, 3, 4, 8>("pixel size", static_cast<int>(unit_.bytes),
                                   [&](auto bytes) { copy_units<bytes>(reads, to); });
    }
  }

  void fill(Range columns, const View& line) const {
    for (int64_t x = columns.begin; x < columns.end; x += kFillUnits) {
      for (int64_t plane = 0; plane < unit_.planes; ++plane) {
        memcpy(starting_at(line, 0, plane, x).data, fills_[plane],
               smaller<int64_t>(kFillUnits, columns.end - x) * unit_.bytes);
      }
    }
  }

  static constexpr int kFillUnits = 128;

  const Sampling& s_;
  const Image& input_;
  const View& output_;
  Unit unit_;
  Lattice<Q> lattice_;
  Pack<Units<Q>, R> units_;
  Q least_[R], most_[R];      // the positions that read a pixel
  Pack<int32_t, R> strides_;  // in bytes
  int32_t last_offset_ = 0;   // of the pixel that lies last in memory
  char fills_[4][kFillUnits * sizeof(uint64_t)];
};

template <int R, class Q, bool InPixels>
void copy_runs(const Sampling& s, const Image& input, const View& output, Unit unit,
               Runtime& runtime) {
  GRIDWARP_PATH("nearest: affine runs");
  const RunCopier<R, Q, InPixels> copier(s, input, output, unit);
  const int64_t lines = s.coords.points / s.coords.size[0];
  const int64_t tasks = ceil_div(lines, kTaskLines);
  parallel_ranges(runtime, workers_for(runtime, sample_count(s) / 4), s.batch * tasks,
                  [&](Range range) {
                    for (int64_t task = range.begin; task < range.end; ++task) {
                      copier.copy(task / tasks, share(lines, task % tasks, tasks));
                    }
                  });
}

bool has_plain_outside(const Sampling& s) {
  const auto is_plain = [&](const Padding& padding) {
    if (s.extent != Extent::all) return s.extent == Extent::centers || !padding.repeats();
    return padding.rule == Padding::drop && padding.fills == s.padding[0].fills;
  };
  return std::all_of(s.padding, s.padding + s.coords.rank, is_plain) &&
         *std::min_element(s.size, s.size + s.coords.rank) > 1;
}

// A NaN position would break the order of a line's points.
bool has_finite_positions(const Coordinates& c) {
  for (int64_t item = 0; item < c.batch; ++item) {
    for (const auto& row : read_matrix<double>(c, item).entry) {
      if (!std::ranges::all_of(row, [](double entry) { return std::abs(entry) < 1e20; }))
        return false;
    }
  }
  return true;
}

}  // namespace

bool copy_affine_runs(const Sampling& s, const Image& input, const View& output, Runtime& runtime) {
  const int64_t bytes = element_bytes(input.dtype);
  const bool is_whole = input.channel_stride == 1 && output.channel_stride == 1;
  const Unit unit{is_whole ? 1 : s.channels, is_whole ? s.channels * bytes : bytes,
                  s.extent != Extent::all || s.padding[0].fills};
  const bool suits = can_step_lines(s) && s.watch == nullptr && s.channels <= 4 &&
                     (unit.bytes <= 4 || unit.bytes == 8) &&
                     output.point_stride * bytes == unit.bytes && fastest_axis(s, input) == 0 &&
                     plane_extent(s, input) * bytes <= INT32_MAX && has_plain_outside(s) &&
                     has_finite_positions(s.coords) && estimate_spread(s) != Spread::steep;
  if (!suits) return false;
  with_constant<2, 3>("rank", s.coords.rank, [&]<int R>(Constant<R>) {
    const bool in_pixels = s.coords.pixel_units;
    const auto copy = has_double_coordinates(s.coords)
                          ? in_pixels ? copy_runs<R, double, true> : copy_runs<R, double, false>
                      : in_pixels ? copy_runs<R, float, true>
                                  : copy_runs<R, float, false>;
    copy(s, input, output, unit, runtime);
  });
  return true;
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
