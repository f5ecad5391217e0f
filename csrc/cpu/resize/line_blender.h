// Blending in two steps: along the innermost axis, and across the lines of the other axes.
//
// The step along the axis needs pixels of at least a vector. So narrower ones are resized a group
// of lines at a time, interleaved as if the lines were further channels.
#pragma once

#include "cpu/resize/lines.h"
#include "cpu/resize/sums.h"
#include "cpu/simd/simd.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// The step along the innermost axis is the dear one, so it runs on whichever side has fewer lines.
// The choice depends on sizes alone, as it changes the rounding.
enum class Order : uint8_t {
  lines_only,   // that axis does not change
  lines_first,  // blend the source lines, and resize their sum
  cached,       // resize each source line once, and keep it for the next lines of the result
  memory,       // the adjoint of nearest, which adds its terms in memory order as TensorFlow does
};

// What all threads share.
template <class F>
struct Blending {
  static constexpr int kLargestGroup = 16;

  Blending(const Resizing& r, Runtime& runtime);

  Resizing resizing;
  LineSources<F> sources;
  Order order;
  bool in_registers;    // both steps at once, with the same sums
  int group;            // lines that are resized together; a power of two
  int64_t cache_lines;  // a power of two
  Segments<F> segments;
  // Takes the place of `from` where the source lines are not evenly spaced.
  const Image* image = nullptr;
  int64_t planes_per_item = 1;
};

// One per thread.
template <class F>
class alignas(kCacheLine) LineBlender {
 public:
  LineBlender(const Blending<F>& job, Runtime& runtime);

  // Turns to a segment of the data at `from`, and returns its results.
  Run start(int64_t segment, const void* from);
  // Writes that segment of each line in the data's dtype, the lines `stride` elements apart.
  void blend(Range lines, void* to, int64_t stride);
  // Blends a segment of some lines into its place in the whole result.
  void blend_segment(int64_t segment, Range lines, const void* from, void* to);

 private:
  // Lines in F, with room for a partial vector.
  struct Buffer {
    F* data;
    int64_t stride;
    F* operator[](int64_t line) const { return data + line * stride; }
  };

  void skip_unread_sources();
  const void* stored(int64_t source) const;
  const F* widened(int64_t source, int slot) const;
  const F* cached(int64_t source);
  template <class LineOf>
  void blend_sources(LineCursor line, RowBlender<F> blend_rows, std::span<const LinePart> parts,
                     int64_t length, const LineOf& line_of, F* to) const;
  const F* blended(LineCursor line, int slot) const;
  template <class Source>
  void resize_group(int count, int64_t steps, const Source& source, F* const* to) const;
  void blend_group(const LineCursor* lines, int count, F* const* to);

  const Blending<F>& job_;
  RowBlender<F> blend_stored_, blend_sums_;
  Table<F> table_;
  int64_t number_ = -1;  // of the segment
  Segment segment_{};
  const void* from_ = nullptr;
  // The parts of a source line that the table reads, and their total length.
  LinePart* parts_;
  size_t part_count_ = 0;
  int64_t read_length_ = 0;
  int64_t* cached_groups_;  // which group of source lines each part of the cache holds
  Buffer sources_, results_, cache_, interleaved_sums_;
  F* interleaved_;
  F* zeros_;
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
