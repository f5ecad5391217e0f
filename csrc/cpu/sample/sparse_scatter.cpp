// The half-precision gradient of a few points on a large image. Its sums must be float32, and a
// float32 copy of the image would be nearly all zeros. So they are kept in a hash table by pixel.
#include "cpu/loops/loose.h"
#include "cpu/plan/threads.h"
#include "cpu/plan/walk.h"
#include "cpu/sample/backward_passes.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

constexpr int64_t kChannelsPerTask = 16;

int64_t terms_per_image(const Sampling& s) {
  return s.batch / s.image_batch * s.coords.points * power(s.filter.taps, s.coords.rank);
}

class SumsByPixel {
 public:
  // `slots` is a power of two, and more than the pixels that get a sum.
  SumsByPixel(int64_t* offsets, float* sums, int64_t slots, int64_t channels)
      : offsets_(offsets), sums_(sums), slots_(slots), channels_(channels) {
    std::fill_n(offsets, slots, kUnused);
  }

  float* of(int64_t offset) {
    // Fibonacci hashing spreads the regular offsets of rows and pixels.
    int64_t slot = static_cast<int64_t>(offset * 0x9e3779b97f4a7c15U >> 24U) & (slots_ - 1);
    while (offsets_[slot] != offset && offsets_[slot] != kUnused) slot = (slot + 1) & (slots_ - 1);
    float* sums = sums_ + slot * channels_;
    if (std::exchange(offsets_[slot], offset) == kUnused) std::fill_n(sums, channels_, 0.0F);
    return sums;
  }

  void write(const Image& image) const {
    for (int64_t slot = 0; slot < slots_; ++slot) {
      for (int64_t c = 0; offsets_[slot] != kUnused && c < channels_; ++c) {
        write_float(image.data, image.dtype, offsets_[slot] + c * image.channel_stride,
                    sums_[slot * channels_ + c]);
      }
    }
  }

 private:
  static constexpr int64_t kUnused = -1;
  int64_t* offsets_;
  float* sums_;
  int64_t slots_, channels_;
};

class SparseScatter {
 public:
  SparseScatter(const Sampling& s, const Backward& b) : s_(s), b_(b), locator_(s), loose_(s) {}

  void add(const Span& span, Range channels, SumsByPixel& table) {
    const int64_t width = length_of(channels);
    PointSet all;
    for (int i = 0; i < span.count; ++i) all.add(i);
    locator_.read(span, kTilePoints);
    locator_.find_positions();
    loose_.locate(locator_, span, all, false);
    read_span(b_.grad_output, span, channels, Block<float>{values_, 1, width});
    loose_.for_vectors(b_.grad_input, whole_band(s_), [&](const int32_t* points, const auto& taps) {
      for (int j = 0; j < taps.lanes; ++j) {
        for (int tap = 0; tap < taps.count; ++tap) {
          if (!taps.is_read(tap, j)) continue;
          float* sums = table.of(taps.offset[tap][j]);
          for (int64_t c = 0; c < width; ++c) {
            sums[c] = mul_add(taps.weight[tap][j], values_[points[j] * width + c], sums[c]);
          }
        }
      }
    });
  }

 private:
  const Sampling& s_;
  const Backward& b_;
  Locator<float> locator_;
  LoosePoints<float> loose_;
  float values_[kTileRow * kChannelsPerTask];
};

}  // namespace

bool is_for_sparse_scatter(const Sampling& s, const Image& grad_input) {
  return element_bytes(grad_input.dtype) == 2 && 16 * terms_per_image(s) < pixel_count(s);
}

void sparse_scatter(const Sampling& s, const Backward& b, Runtime& runtime) {
  GRIDWARP_PATH("backward: sums in a hash table");
  const int64_t values = s.image_batch * s.channels * pixel_count(s);
  parallel_ranges(runtime, workers_for(runtime, values / 32), values, [&](Range range) {
    memset(static_cast<uint16_t*>(b.grad_input.data) + range.begin, 0, 2 * length_of(range));
  });

  const int64_t width = smaller(s.channels, kChannelsPerTask);
  const int64_t sets = ceil_div(s.channels, width);
  const int64_t tasks = s.image_batch * sets;
  const auto slots =
      static_cast<int64_t>(std::bit_ceil(3 * static_cast<uint64_t>(terms_per_image(s)) / 2 + 1));
  const auto workers =
      static_cast<int>(smaller<int64_t>(workers_for(runtime, 8 * sample_count(s)), tasks));
  auto* offsets = scratch_array<int64_t>(runtime, workers * slots);
  auto* sums = scratch_array<float>(runtime, workers * slots * width);
  const Walk walk(s.coords, s.batch, kTilePoints);
  parallel_ranges_by_worker(runtime, workers, tasks, [&](Range range, int64_t worker) {
    auto& scatter = make_for_thread<SparseScatter>(s, b);
    for (int64_t task = range.begin; task < range.end; ++task) {
      const Range items = share(s.batch, task / sets, s.image_batch);
      const Range channels{task % sets * width, smaller((task % sets + 1) * width, s.channels)};
      SumsByPixel table(offsets + worker * slots, sums + worker * slots * width, slots,
                        length_of(channels));
      for (int64_t item = items.begin; item < items.end; ++item) {
        for (int64_t tile = 0; tile < walk.tiles(); ++tile) {
          scatter.add(walk.span(item, tile), channels, table);
        }
      }
      table.write(starting_at(b.grad_input, task / sets, channels.begin));
    }
  });
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
