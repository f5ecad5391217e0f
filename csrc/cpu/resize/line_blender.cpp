// Takes lines through the two steps, in buffers that stay in the cache.
#include "cpu/resize/line_blender.h"

#include <algorithm>
#include <bit>

#include "cpu/tile/block.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

template <class F>
Order order_of(const Resizing& r, const LineSources<F>& sources) {
  if (copies_axis(r, 0)) return Order::lines_only;
  if (r.filter.taps == 1 && larger(sources.rows.depth(), sources.planes.depth()) > 1)
    return Order::memory;
  return result_lines(r) > source_lines(r) ? Order::cached : Order::lines_first;
}

// With so few terms, repeating a sum costs less than storing it.
template <class F>
bool fits_registers(const Resizing& r, const LineSources<F>& sources, Order order) {
  const int64_t lines = int64_t{sources.rows.depth()} * sources.planes.depth();
  return (order == Order::cached || order == Order::lines_first) && r.dtype == kDTypeOf<F> &&
         r.inner >= kVectorsInRegisters * kLanes<F> && lines <= 2 && r.filter.taps <= 2;
}

template <class F>
int group_of(const Resizing& r, Order order) {
  if (order == Order::lines_only || r.inner >= kLanes<F>) return 1;
  return r.inner == 1 ? 2 * kLanes<F> : kLanes<F>;
}

// The source lines of one line of the result must all fit at once.
template <class F>
int64_t cache_lines_of(const Blending<F>& job) {
  if (job.order != Order::cached || job.in_registers) return 0;
  const int64_t span = larger(job.sources.planes.depth() - 1, 0) * from_size(job.resizing)[1] +
                       job.sources.rows.depth();
  const int64_t groups = ceil_div(span - 1, job.group) + 1;
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(groups)) * job.group;
}

// How long a segment of a line may be, so that all the lines in use stay in the processor's cache.
template <class F>
int64_t segment_values(const Blending<F>& job) {
  constexpr int64_t kLineValues = 8192;
  constexpr int64_t kKeptValues = 65536;
  if (job.in_registers) return kKeptValues;
  return smaller(kLineValues, kKeptValues / larger<int64_t>(2 * job.group, job.cache_lines));
}

}  // namespace

template <class F>
Blending<F>::Blending(const Resizing& r, Runtime& runtime)
    : resizing(r),
      sources(r, runtime),
      order(order_of(r, sources)),
      in_registers(fits_registers(r, sources, order)),
      group(group_of<F>(r, order)),
      cache_lines(cache_lines_of(*this)),
      segments(r, segment_values(*this)) {}

template <class F>
LineBlender<F>::LineBlender(const Blending<F>& job, Runtime& runtime)
    : job_(job),
      blend_stored_(row_blender<F>(job.resizing.dtype)),
      blend_sums_(row_blender<F>(kDTypeOf<F>)),
      table_(job.segments.axis, job.resizing.adjoint, job.segments.longest, runtime) {
  const Segment longest = job.segments.longest;
  const auto padded = [&](int64_t pixels) {
    return (ceil_div(pixels * job.resizing.inner, kFloatsPerCacheLine) + 1) * kFloatsPerCacheLine;
  };
  const int64_t from_line = padded(longest.sources.count);
  const int64_t to_line = padded(longest.results.count);
  const int64_t values =
      (2 * job.group + 1) * from_line + (3 * job.group + job.cache_lines) * to_line;
  const int64_t groups = job.cache_lines / job.group;
  F* next = static_cast<F*>(runtime.scratch(values * sizeof(F) + groups * sizeof(int64_t) +
                                            longest.results.count * sizeof(LinePart)));
  const auto take = [&](int64_t lines, int64_t length) {
    return Buffer{std::exchange(next, next + lines * length), length};
  };
  sources_ = take(job.group, from_line);
  interleaved_ = take(job.group, from_line).data;
  zeros_ = take(1, from_line).data;
  interleaved_sums_ = take(2, job.group * to_line);
  results_ = take(job.group, to_line);
  cache_ = take(job.cache_lines, to_line);
  cached_groups_ = reinterpret_cast<int64_t*>(next);
  parts_ = reinterpret_cast<LinePart*>(cached_groups_ + groups);
  if (job.order == Order::memory) std::fill_n(zeros_, from_line, 0);
}

template <class F>
Run LineBlender<F>::start(int64_t segment, const void* from) {
  std::fill_n(cached_groups_, job_.cache_lines / job_.group, -1);
  from_ = from;
  if (segment == number_) return segment_.results;
  number_ = segment;
  segment_ = job_.segments[segment];
  read_length_ = segment_.sources.count * job_.resizing.inner;
  parts_[0] = {0, read_length_};
  part_count_ = 1;
  if (job_.order == Order::lines_only) return segment_.results;
  table_.fill(segment_);
  if (!job_.resizing.adjoint && !job_.in_registers &&
      segment_.sources.count > segment_.results.count) {
    skip_unread_sources();
  }
  return segment_.results;
}

// Shrinking without antialiasing leaves gaps. They are cut out of the lines, and out of the table.
template <class F>
void LineBlender<F>::skip_unread_sources() {
  constexpr int64_t kLeastGap = 4;
  const int64_t inner = job_.resizing.inner;
  int32_t end = 0;
  int32_t skipped = 0;
  LinePart* part = parts_;
  for (Terms<F>& terms : table_) {
    if ((terms.first - end) * inner >= kLeastGap) {
      GRIDWARP_PATH("resize: skip unread sources");
      skipped += terms.first - end;
      (++part)->first = terms.first * inner;
    }
    end = terms.end();
    part->count = end * inner - part->first;
    terms.first -= skipped;
  }
  part_count_ = part + 1 - parts_;
  read_length_ -= skipped * inner;
}

template <class F>
GRIDWARP_INLINE const void* LineBlender<F>::stored(int64_t source) const {
  const Resizing& r = job_.resizing;
  const int64_t* size = from_size(r);
  int64_t index = source * size[0] * r.inner;
  if (const Image* image = job_.image) {
    const int64_t plane = source / size[1] / size[2];
    index = index_of(*image, plane / job_.planes_per_item, plane % job_.planes_per_item) +
            source / size[1] % size[2] * image->stride[2] + source % size[1] * image->stride[1];
  }
  return static_cast<const char*>(from_) +
         (index + segment_.sources.first * r.inner) * element_bytes(r.dtype);
}

// What the table reads of a source line, in F.
template <class F>
const F* LineBlender<F>::widened(int64_t source, int slot) const {
  if (job_.resizing.dtype == kDTypeOf<F> && part_count_ == 1) {
    return static_cast<const F*>(stored(source));
  }
  Rows<F> rows;
  rows.line[0] = stored(source);
  rows.weight[0] = 1;
  rows.count = 1;
  rows.length = segment_.sources.count * job_.resizing.inner;
  blend_stored_(rows, {parts_, part_count_}, sources_[slot], false);
  return sources_[slot];
}

// Sums line_of(source) over the sources of a line.
template <class F>
template <class LineOf>
GRIDWARP_INLINE void LineBlender<F>::blend_sources(LineCursor line, RowBlender<F> blend_rows,
                                                   std::span<const LinePart> parts, int64_t length,
                                                   const LineOf& line_of, F* to) const {
  Rows<F> rows;
  rows.count = 0;
  rows.length = length;
  bool adds = false;
  job_.sources.for_each(line, [&](int64_t source, F weight) GRIDWARP_LAMBDA {
    if (rows.count == Rows<F>::kMost) {
      GRIDWARP_PATH("resize: very many lines");
      blend_rows(rows, parts, to, std::exchange(adds, true));
      rows.count = 0;
    }
    rows.line[rows.count] = line_of(source);
    rows.weight[rows.count++] = weight;
  });
  const Terms<F>& down = job_.sources.rows[line.y];
  const Terms<F>& across = job_.sources.planes[line.z];
  rows.nests = down.count == 2 && across.count == 2 && !job_.resizing.adjoint;
  if (rows.nests) std::copy_n(across.weights, 2, std::copy_n(down.weights, 2, rows.weight));
  blend_rows(rows, parts, to, adds);
}

// What the table reads of the sum of a line's sources.
template <class F>
const F* LineBlender<F>::blended(LineCursor line, int slot) const {
  const Terms<F>& down = job_.sources.rows[line.y];
  const Terms<F>& across = job_.sources.planes[line.z];
  if (down.count == 1 && across.count == 1 && down.weights[0] * across.weights[0] == 1) {
    return widened(job_.sources.first_source(line), slot);
  }
  blend_sources(
      line, blend_stored_, {parts_, part_count_}, segment_.sources.count * job_.resizing.inner,
      [&](int64_t source) GRIDWARP_LAMBDA { return stored(source); }, sources_[slot]);
  return sources_[slot];
}

// Resizes source(k, step) into to[k] for `count` lines, and sums over the steps.
template <class F>
template <class Source>
void LineBlender<F>::resize_group(int count, int64_t steps, const Source& source,
                                  F* const* to) const {
  const int64_t inner = job_.resizing.inner;
  const auto before = [&](int64_t step) {
    return step > 0 ? interleaved_sums_[1 - step % 2] : nullptr;
  };
  if (job_.group == 1) {
    GRIDWARP_PATH("resize: wide pixels");
    for (int64_t step = 0; step < steps; ++step) {
      F* sums = step + 1 == steps ? to[0] : interleaved_sums_[step % 2];
      blend_pixels(table_, source(0, step), inner, before(step), sums);
    }
    return;
  }
  GRIDWARP_PATH("resize: interleaved lines");
  // The last line fills up the last vector.
  const int lanes = static_cast<int>(ceil_div(count, kLanes<F>)) * kLanes<F>;
  const F* lines[Blending<F>::kLargestGroup];
  for (int64_t step = 0; step < steps; ++step) {
    for (int k = 0; k < lanes; ++k) lines[k] = k < count ? source(k, step) : lines[k - 1];
    interleave_lines(lines, lanes, read_length_, interleaved_);
    blend_pixels(table_, interleaved_, inner * lanes, before(step), interleaved_sums_[step % 2]);
  }
  separate_lines(before(steps), lanes, segment_.results.count * inner, to, count);
}

// A source line, resized.
template <class F>
GRIDWARP_INLINE const F* LineBlender<F>::cached(int64_t source) {
  const int64_t first = source & -int64_t{job_.group};
  const int64_t slot = first & (job_.cache_lines - 1);
  int64_t& held = cached_groups_[slot >> std::countr_zero<unsigned>(job_.group)];
  if (held != first) {
    held = first;
    const auto count =
        static_cast<int>(smaller<int64_t>(job_.group, source_lines(job_.resizing) - first));
    F* to[Blending<F>::kLargestGroup];
    for (int k = 0; k < count; ++k) to[k] = cache_[slot + k];
    resize_group(count, 1, [&](int k, int64_t) { return widened(first + k, k); }, to);
  }
  return cache_[slot + source - first];
}

template <class F>
void LineBlender<F>::blend_group(const LineCursor* lines, int count, F* const* to) {
  const LinePart whole{0, segment_.results.count * job_.resizing.inner};
  const LineSources<F>& sources = job_.sources;
  if (job_.in_registers) {
    GRIDWARP_PATH("resize: both steps in registers");
    Rows<F> rows;
    rows.count = 0;
    sources.for_each(lines[0], [&](int64_t source, F weight) GRIDWARP_LAMBDA {
      rows.line[rows.count] = stored(source);
      rows.weight[rows.count++] = weight;
    });
    return blend_in_registers(rows, table_, job_.resizing.inner, job_.order == Order::lines_first,
                              to[0]);
  }
  switch (job_.order) {
    case Order::lines_only:
      GRIDWARP_PATH("resize: lines only");
      return blend_sources(
          lines[0], blend_stored_, {&whole, 1}, whole.count,
          [&](int64_t source) GRIDWARP_LAMBDA { return stored(source); }, to[0]);
    case Order::lines_first:
      GRIDWARP_PATH("resize: lines first");
      return resize_group(count, 1, [&](int k, int64_t) { return blended(lines[k], k); }, to);
    case Order::cached:
      GRIDWARP_PATH("resize: cached lines");
      for (int k = 0; k < count; ++k) {
        blend_sources(
            lines[k], blend_sums_, {&whole, 1}, whole.count,
            [&](int64_t source) GRIDWARP_LAMBDA { return cached(source); }, to[k]);
      }
      return;
    case Order::memory: {
      GRIDWARP_PATH("resize: in memory order");
      const auto height = [&](int k) { return int64_t{sources.rows[lines[k].y].count}; };
      const auto terms = [&](int k) { return height(k) * sources.planes[lines[k].z].count; };
      int64_t steps = 1;
      for (int k = 0; k < count; ++k) steps = larger(steps, terms(k));
      const auto source = [&](int k, int64_t step) -> const F* {
        if (step >= terms(k)) return zeros_;
        const int64_t plane = step < height(k) ? 0 : step / height(k);
        return widened(sources.first_source(lines[k]) + step +
                           plane * (from_size(job_.resizing)[1] - height(k)),
                       k);
      };
      return resize_group(count, steps, source, to);
    }
  }
}

template <class F>
void LineBlender<F>::blend(Range lines, void* to, int64_t stride) {
  const Resizing& r = job_.resizing;
  const bool converts = r.dtype != kDTypeOf<F>;
  const View results{to, r.dtype, 0, stride, 1};
  LineCursor next = job_.sources.at(lines.begin);
  for (int64_t done = 0; done < length_of(lines); done += job_.group) {
    const auto count = static_cast<int>(smaller<int64_t>(job_.group, length_of(lines) - done));
    LineCursor group[Blending<F>::kLargestGroup];
    F* sums[Blending<F>::kLargestGroup];
    for (int k = 0; k < count; ++k, job_.sources.advance(next)) {
      group[k] = next;
      sums[k] = converts ? results_[k] : static_cast<F*>(to) + (done + k) * stride;
    }
    blend_group(group, count, sums);
    if (converts) {
      write_block(Block<F>{results_.data, results_.stride, 1}, starting_at(results, 0, done, 0),
                  count, segment_.results.count * r.inner);
    }
  }
}

template <class F>
void LineBlender<F>::blend_segment(int64_t segment, Range lines, const void* from, void* to) {
  const Resizing& r = job_.resizing;
  const View results{to, r.dtype, 0, to_size(r)[0] * r.inner, r.inner};
  const int64_t first = start(segment, from).first;
  blend(lines, starting_at(results, 0, lines.begin, first).data, results.channel_stride);
}

template struct Blending<float>;
template struct Blending<double>;
template class LineBlender<float>;
template class LineBlender<double>;

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
