// uint8 images, in integer lanes. Both passes run their vectors across the taps' direction, so
// neither the ratio nor the channels matter to them. For that, the pass along the width transposes
// a strip of rows, one for each byte of a vector. Its rows then wait in a ring for the second pass.
#include <algorithm>

#include "cpu/operators.h"
#include "cpu/plan/threads.h"
#include "cpu/resize/byte_table.h"
#include "cpu/simd/prefetch.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

constexpr int kStripRows = kWidth<Bytes>;

// A plane is an image of its own, and so is an item whose channels are interleaved.
struct ByteJob {
  ByteJob(const Resizing& r, const Image& from, const Image& to, int64_t channels, Runtime& runtime)
      : r(r),
        from(from),
        to(to),
        planes(channels / r.inner),
        parts(to.stride[0] == r.inner ? 1 : r.inner),
        columns({r, 0}, runtime),
        rows({r, 1}, runtime),
        read_rows(scratch_array<int32_t>(
            runtime, smaller(r.input_size[1], 2 * rows.pairs * r.output_size[1]))) {
    // From here on, `rows` counts only the rows that are read.
    int32_t end = 0;
    for (Run* run = rows.runs; run < rows.runs + r.output_size[1]; ++run) {
      for (end = larger(end, run->first); end < run->end(); ++end) read_rows[height++] = end;
      run->first = static_cast<int32_t>(height - (end - run->first));
    }
  }

  uint8_t* row_of(const Image& image, int64_t plane, int64_t row) const {
    return static_cast<uint8_t*>(image.data) + index_of(image, plane / planes, plane % planes) +
           row * image.stride[1];
  }

  const Resizing& r;
  const Image &from, &to;
  int64_t planes;  // per item
  int64_t parts;   // how many planes of the result an image gives
  ByteTable columns, rows;
  int32_t* read_rows;
  int64_t height = 0;  // how many of those there are
};

// One thread's buffers. It takes a segment of the result's columns at a time.
class ByteResizer {
 public:
  ByteResizer(const ByteJob& job, Runtime& runtime)
      : job_(job),
        inner_(job.r.inner),
        segment_(segment_length(job)),
        part_pitch_(segment_ * inner_ / job.parts),
        // An odd number of cache lines spreads the rows of a strip over the cache.
        pitch_((ceil_div(segment_ * inner_ + kStripRows, kCacheLine) | 1) * kCacheLine),
        ring_rows_(2 * job.rows.pairs + kStripRows),
        room_(larger<int64_t>(kLeastRoom, 8 * job.columns.pairs * inner_)) {
    const int64_t vectors = room_ + kBlockBytes * (2 + inner_);
    strip_ = static_cast<Bytes*>(runtime.scratch(vectors * sizeof(Bytes) + ring_rows_ * pitch_ +
                                                 2 * job.rows.pairs * sizeof(uint8_t*)));
    blended_ = strip_ + room_ + 2 * kBlockBytes;
    ring_ = reinterpret_cast<uint8_t*>(strip_ + vectors);
    taps_ = reinterpret_cast<const uint8_t**>(ring_ + ring_rows_ * pitch_);
    strip_ += kBlockBytes;
  }

  // `lines` counts the result's rows through all images.
  void resize(Range lines) {
    const int64_t width = job_.r.output_size[0];
    const int64_t height = job_.r.output_size[1];
    if (copies_axis(job_.r, 0) && job_.parts == 1 && width * inner_ >= kStripRows) {
      return resize_height(lines);
    }
    const Run last = job_.rows.runs[(lines.end - 1) % height];
    const int64_t end_row = (lines.end - 1) / height * job_.height + last.end();
    for (int64_t x = 0; x < width; x += segment_) {
      const Range outputs{x, smaller(x + segment_, width)};
      int64_t plane = lines.begin / height;
      int64_t y = lines.begin % height;
      for (int64_t line = lines.begin, filled = 0; line < lines.end; ++line) {
        const Run run = job_.rows.runs[y];
        const int64_t first = plane * job_.height + run.first;
        for (filled = larger(filled, first); filled < first + run.count; filled += kStripRows) {
          fill_ring({filled, end_row}, outputs);
        }
        for (int64_t k = 0, slot = first % ring_rows_; k < 2 * job_.rows.pairs; ++k) {
          taps_[k] = ring_ + slot * pitch_;
          if (k + 1 < run.count && ++slot == ring_rows_) slot = 0;
        }
        blend_rows(y, outputs, job_.row_of(job_.to, plane, y));
        if (++y == height) y = 0, ++plane;
      }
    }
  }

 private:
  // The columns of a strip that are held at once. They fill about half of the first-level cache.
  static constexpr int64_t kLeastRoom = 512;

  static int64_t segment_length(const ByteJob& job) {
    constexpr int64_t kRingBytes = 256 << 10;
    const int64_t width = job.r.output_size[0];
    const int64_t fitting = kRingBytes / (2 * job.rows.pairs + kStripRows) / job.r.inner;
    const int64_t segments = ceil_div(width, larger<int64_t>(fitting, kBlockBytes));
    return ceil_div(ceil_div(width, segments), kBlockBytes) * kBlockBytes;
  }

  void resize_height(Range lines) {
    GRIDWARP_PATH("resize bytes: the height alone");
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      const auto [plane, y] = std::div(line, job_.r.output_size[1]);
      const Run run = job_.rows.runs[y];
      const uint8_t* first = job_.row_of(job_.from, plane, job_.read_rows[run.first]);
      for (int k = 0; k < 2 * job_.rows.pairs; ++k) {
        taps_[k] = first + smaller(k, run.count - 1) * job_.from.stride[1];
      }
      blend_rows(y, {0, job_.r.output_size[0]}, job_.row_of(job_.to, plane, y));
    }
  }

  // Resizes the width of a strip from the start of `rows`, whose last row repeats if need be.
  void fill_ring(Range rows, Range outputs) {
    const int64_t row_bytes = job_.r.input_size[0] * inner_;
    uint8_t short_rows[kStripRows][kBlockBytes]{};
    int64_t plane = rows.begin / job_.height;
    int64_t row = rows.begin % job_.height;
    const uint8_t* image = job_.row_of(job_.from, plane, 0);
    for (int64_t i = 0, slot = rows.begin % ring_rows_; i < kStripRows; ++i) {
      sources_[i] = image + job_.read_rows[row] * job_.from.stride[1];
      if (row_bytes < kBlockBytes) {
        GRIDWARP_PATH("resize bytes: rows shorter than a block");
        sources_[i] = static_cast<uint8_t*>(memcpy(short_rows[i], sources_[i], row_bytes));
      }
      targets_[i] = ring_ + slot * pitch_;
      if (++slot == ring_rows_) slot = 0;
      if (rows.begin + i + 1 < rows.end && ++row == job_.height) {
        row = 0;
        image = job_.row_of(job_.from, ++plane, 0);
      }
    }
    job_.columns.with_blend([&](const auto& blend) { blend_columns(blend, outputs); });
  }

  void blend_columns(const auto blend, Range outputs) {
    const Run* runs = job_.columns.runs;
    const int64_t window = 2 * job_.columns.pairs * inner_;
    const int64_t inner = inner_;
    const int64_t last_block = larger<int64_t>(job_.r.input_size[0] * inner - kBlockBytes, 0);
    const bool separates = job_.parts > 1;
    const int64_t pixel_step = separates ? 1 : inner;
    const int64_t channel_step = separates ? kBlockBytes : 1;
    // The strip holds the rows' bytes from `origin` to `end`, but for gaps that no output reads.
    int64_t origin = runs[outputs.begin].first * inner;
    int64_t end = origin;
    for (int64_t first = outputs.begin; first < outputs.end; first += kBlockBytes) {
      Bytes* blended = blended_;
      for (int64_t x = first; x < smaller(first + kBlockBytes, outputs.end); ++x) {
        const int64_t begin = runs[x].first * inner;
        if (begin + window - origin > room_) origin = end = begin;
        for (end = larger(end, begin); end < runs[x].end() * inner; end += kBlockBytes) {
          end = smaller(end, last_block);
          transpose_sources(end, strip_ + (end - origin));
        }
        const Bytes* taps = strip_ + (begin - origin);
        for (int64_t c = 0; c < inner; ++c) {
          blended[c * channel_step] =
              blend(x, [&](int k) GRIDWARP_LAMBDA { return taps[k * inner + c]; });
        }
        blended += pixel_step;
      }
      for (int64_t block = 0; block < inner; ++block) {
        transpose_results(
            blended_ + block * kBlockBytes,
            (first - outputs.begin) * pixel_step + block * (separates ? part_pitch_ : kBlockBytes));
      }
    }
  }

  __attribute__((noinline)) void transpose_sources(int64_t offset, Bytes* columns) {
    // Four blocks make a cache line, so each call asks ahead for a quarter of the rows.
    turn_ = (turn_ + 1) % 4;
    GRIDWARP_UNROLL
    for (int i = 0; i < kStripRows; i += 4) prefetch(sources_[turn_ + i], offset + 4 * kCacheLine);
    transpose_blocks(
        [&](int i) GRIDWARP_LAMBDA {
          return load_pieces<Bytes, kBlockBytes>(
              [&](int half) GRIDWARP_LAMBDA { return sources_[half * kBlockBytes + i] + offset; });
        },
        [&](int j, Bytes column) GRIDWARP_LAMBDA { columns[j] = column; });
  }

  __attribute__((noinline)) void transpose_results(const Bytes* columns, int64_t offset) const {
    transpose_blocks([&](int j) GRIDWARP_LAMBDA { return columns[j]; },
                     [&](int i, Bytes rows) GRIDWARP_LAMBDA {
                       const auto words = bit_cast<Register<uint32_t>>(rows);
                       store_lanes(targets_[i] + offset, slice<0, 4>(words));
                       if constexpr (kStripRows > kBlockBytes) {
                         store_lanes(targets_[kStripRows - kBlockBytes + i] + offset,
                                     slice<kWidth<Register<uint32_t>> - 4, 4>(words));
                       }
                     });
  }

  // From the rows in `taps_` to row y of the result, which starts at `row`.
  void blend_rows(int64_t y, Range outputs, uint8_t* row) const {
    const int64_t pixel_bytes = inner_ / job_.parts;
    const int64_t bytes = (outputs.end - outputs.begin) * pixel_bytes;
    const uint8_t* const* taps = taps_;
    job_.rows.with_blend([&](const auto blend) {
      for (int64_t part = 0; part < job_.parts; ++part) {
        const int64_t start = part * part_pitch_;
        const auto blended = [&](int64_t at) GRIDWARP_LAMBDA {
          return blend(
              y, [&](int k) GRIDWARP_LAMBDA { return load_bytes<Bytes>(taps[k] + start + at); });
        };
        uint8_t* to = row + part * job_.to.channel_stride + outputs.begin * pixel_bytes;
        if (bytes < kStripRows) {
          GRIDWARP_PATH("resize bytes: results shorter than a vector");
          const Bytes all = blended(0);
          memcpy(to, &all, bytes);
          continue;
        }
        for (int64_t next = 0; next < bytes; next += kStripRows) {
          const int64_t at = smaller(next, bytes - kStripRows);
          store_lanes(to + at, bit_cast<Register<uint32_t>>(blended(at)));
        }
      }
    });
  }

  const ByteJob& job_;
  int64_t inner_, segment_, part_pitch_, pitch_, ring_rows_, room_;
  Bytes* strip_;
  Bytes* blended_;  // the columns of 16 outputs
  uint8_t* ring_;
  const uint8_t** taps_;
  const uint8_t* sources_[kStripRows];
  uint8_t* targets_[kStripRows];
  int turn_ = 0;
};

}  // namespace

void resize_bytes(const Resizing& r, const Image& input, const Image& output, int64_t channels,
                  Runtime& runtime) {
  assert(is_valid(r) && r.rank == 2 && r.dtype == DType::u8 && r.inner <= kMostInterleavedBytes);
  const ByteJob job(r, input, output, channels, runtime);
  const int64_t rows = r.outer * job.height;
  const int64_t lines = r.outer * r.output_size[1];
  const int64_t bytes = (rows * r.input_size[0] + lines * r.output_size[0]) * r.inner;
  // Where two threads' shares meet, both resize the same rows. So each gets one share.
  const auto workers = static_cast<int>(smaller<int64_t>(
      workers_for(runtime, bytes / 16), smaller(lines, ceil_div(rows, kStripRows))));
  auto* resizers = scratch_array<ByteResizer>(runtime, workers);
  for (int w = 0; w < workers; ++w) new (resizers + w) ByteResizer(job, runtime);
  parallel_ranges(runtime, workers, workers, [&](Range numbers) {
    for (int64_t w = numbers.begin; w < numbers.end; ++w) {
      resizers[w].resize(share(lines, w, workers));
    }
  });
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
