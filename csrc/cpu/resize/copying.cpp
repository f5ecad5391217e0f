// Nearest: each line of the result is picked from one source line, or repeats the line before it.
#include <span>

#include "cpu/resize/lines.h"
#include "cpu/resize/strategies.h"
#include "cpu/simd/prefetch.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// Reads a vector of four-byte elements at nearly ascending indices from a line of `length`.
template <class V, class T>
GRIDWARP_INLINE V pick_vector(const T* line, [[maybe_unused]] int64_t length,
                              const int32_t* index) {
#ifdef __AVX2__
  // When the indices lie close together, two loads and a permute replace eight loads.
  using Indices = Vec<uint32_t, 8>;
  const Indices relative = load_bytes<Indices>(index) - static_cast<uint32_t>(index[0]);
  if (index[0] + int64_t{16} <= length && mask_bits(relative > 15U) == 0) {
    GRIDWARP_PATH("avx2 resize: permute neighbours");
    const auto from = [&](int offset) GRIDWARP_LAMBDA {
      return _mm256_permutevar8x32_ps(load_bytes<__m256>(line + index[0] + offset),
                                      bit_cast<__m256i>(relative));
    };
    if (mask_bits(relative > 7U) == 0) return bit_cast<V>(from(0));
    return bit_cast<V>(_mm256_blendv_ps(from(0), from(8), bit_cast<__m256>(relative << 28U)));
  }
#endif
  GRIDWARP_PATH("resize: pick one by one");
  return load_pieces<V, sizeof(T)>([&](int i) GRIDWARP_LAMBDA { return line + index[i]; });
}

// to[i] = from[index[i]]. The tensor has `readable` elements from `from` on.
template <class Bits>
GRIDWARP_INLINE void pick_all(const Bits* from, int64_t readable, const int32_t* index,
                              int64_t count, Bits* to) {
  if constexpr (sizeof(Bits) == 4) {
    if (count >= kLanes<Bits>) {
      for (int64_t next = 0; next < count; next += kLanes<Bits>) {
        const int64_t i = smaller(next, count - kLanes<Bits>);
        store_lanes(to + i, pick_vector<Lanes<Bits>>(from, readable, index + i));
      }
      return;
    }
  }
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) to[i] = from[index[i]];
}

void copy_pixels(const char* from, std::span<const int32_t> index, int64_t bytes, char* to) {
  for (const int64_t source : index) {
    const char* pixel = from + source * bytes;
    int64_t i = 0;
    for (; i + kCacheLine <= bytes; i += kCacheLine) {
      prefetch(to + i, 8 * kStreamAhead);
      GRIDWARP_UNROLL
      for (int v = 0; v < kCacheLine; v += kRegisterBytes) {
        store_lanes(to + i + v, load_bytes<Register<int32_t>>(pixel + i + v));
      }
    }
    if (i < bytes) memcpy(to + i, pixel + i, bytes - i);
    to += bytes;
  }
}

// Pixels of this many elements are copied whole.
constexpr int64_t kWidePixel = 8;

bool picks_elements(const Resizing& r, const Segments<float>& segments) {
  return r.inner < kWidePixel && segments.longest.sources.count * r.inner <= INT32_MAX;
}

// One per thread.
template <class Bits>
class alignas(kCacheLine) LineCopier {
 public:
  LineCopier(const Resizing& r, const LineSources<float>& sources, const Segments<float>& segments,
             Runtime& runtime)
      : r_(r),
        sources_(sources),
        segments_(segments),
        per_pixel_(picks_elements(r, segments) ? r.inner : 1),
        index_(scratch_array<int32_t>(runtime, segments.longest.results.count * per_pixel_)) {}

  void copy(int64_t segment, Range lines) {
    if (segment != number_) start(segment);
    const int64_t from_line = r_.input_size[0] * r_.inner;
    const int64_t to_line = r_.output_size[0] * r_.inner;
    const int64_t length = segment_.results.count * r_.inner;
    const Bits* end = static_cast<const Bits*>(r_.from) + source_lines(r_) * from_line;
    Bits* to =
        static_cast<Bits*>(r_.to) + lines.begin * to_line + segment_.results.first * r_.inner;
    const Bits* previous = nullptr;
    LineCursor line = sources_.at(lines.begin);
    for (int64_t left = length_of(lines); left > 0; --left, sources_.advance(line), to += to_line) {
      const Bits* from = static_cast<const Bits*>(r_.from) +
                         sources_.first_source(line) * from_line +
                         segment_.sources.first * r_.inner;
      const bool repeats = from == previous && r_.inner < kWidePixel;
      if (repeats || copies_axis(r_, 0)) {
        GRIDWARP_PATH("resize: repeat a line");
        memcpy(to, repeats ? to - to_line : from, length * sizeof(Bits));
      } else if (per_pixel_ == r_.inner) {
        GRIDWARP_PATH("resize: pick elements");
        pick_all(from, end - from, index_, length, to);
      } else {
        GRIDWARP_PATH("resize: copy whole pixels");
        copy_pixels(reinterpret_cast<const char*>(from), {index_, index_ + segment_.results.count},
                    r_.inner * sizeof(Bits), reinterpret_cast<char*>(to));
      }
      previous = from;
    }
  }

 private:
  void start(int64_t number) {
    number_ = number;
    segment_ = segments_[number];
    if (copies_axis(r_, 0)) return;
    const AxisWeights<float> axis = segments_.axis;
    const Segment segment = segment_;
    const auto per_pixel = static_cast<int32_t>(per_pixel_);
    int32_t* index = index_;
    for (int32_t x = segment.results.first; x < segment.results.end(); ++x) {
      const int32_t source = axis.inputs_of(1, x).first - segment.sources.first;
      for (int32_t c = 0; c < per_pixel; ++c) *index++ = source * per_pixel + c;
    }
  }

  const Resizing& r_;
  const LineSources<float>& sources_;
  const Segments<float>& segments_;
  int64_t per_pixel_;  // entries of the index
  int32_t* index_;
  int64_t number_ = -1;
  Segment segment_{};
};

// Lines of a few values cost more to find than to copy, so one index covers a whole item.
template <class Bits>
void copy_items(const Resizing& r, const LineSources<float>& sources, Runtime& runtime) {
  GRIDWARP_PATH("resize: pick whole items");
  const int64_t from_values = source_lines(r) / r.outer * r.input_size[0] * r.inner;
  const int64_t to_values = result_lines(r) / r.outer * r.output_size[0] * r.inner;
  const Table<float> columns(r, 0, runtime);
  auto* index = scratch_array<int32_t>(runtime, to_values);
  int32_t* entry = index;
  for (LineCursor line{}; line.volume == 0; sources.advance(line)) {
    for (const Run& column : columns) {
      const int64_t pixel = sources.first_source(line) * r.input_size[0] + column.first;
      for (int64_t c = 0; c < r.inner; ++c) *entry++ = static_cast<int32_t>(pixel * r.inner + c);
    }
  }
  parallel_ranges(runtime, workers_for(runtime, r.outer * to_values / 2), r.outer,
                  [&](Range items) {
                    for (int64_t item = items.begin; item < items.end; ++item) {
                      pick_all(static_cast<const Bits*>(r.from) + item * from_values,
                               (r.outer - item) * from_values, index, to_values,
                               static_cast<Bits*>(r.to) + item * to_values);
                    }
                  });
}

bool has_small_items(const Resizing& r) {
  constexpr int64_t kLongestLine = 32;
  constexpr int64_t kLeastItems = 8;
  constexpr int64_t kMostValues = 65536;
  const int64_t most_lines = larger(source_lines(r), result_lines(r)) / r.outer;
  return r.outer >= kLeastItems && r.inner < kWidePixel &&
         r.output_size[0] * r.inner <= kLongestLine &&
         most_lines * larger(r.input_size[0], r.output_size[0]) * r.inner <= kMostValues;
}

template <class Bits>
void copy_lines(const Resizing& r, Runtime& runtime) {
  const LineSources<float> sources(r, runtime);
  if (has_small_items(r)) return copy_items<Bits>(r, sources, runtime);
  // This bounds the index.
  constexpr int64_t kEntries = 8192;
  const Segments<float> segments(r, r.inner < kWidePixel ? kEntries : kEntries * r.inner);
  Workers<LineCopier<Bits>>(r, runtime, r, sources, segments)
      .share_lines(segments.count, result_lines(r), 1,
                   [](LineCopier<Bits>& copier, int64_t segment, Range lines) {
                     copier.copy(segment, lines);
                   });
}

}  // namespace

void resize_by_copying(const Resizing& r, Runtime& runtime) {
  with_bits(r.dtype, [&]<class Bits>(Bits) { copy_lines<Bits>(r, runtime); });
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
