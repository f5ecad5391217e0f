// Transposes a square at a time in a buffer, so that both images are accessed in long runs.
#include "cpu/plan/reorder.h"

#include "cpu/loops/loops.h"
#include "cpu/plan/threads.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// Both buffers fit the second-level cache.
template <class F>
struct Squares {
  static constexpr int64_t kSide = sizeof(F) == 4 ? 256 : 160;
  static constexpr int64_t kPitch = kSide + kLanes<F>;
  alignas(kCacheLine) F stored[kSide * kPitch];
  F transposed[kSide * kPitch];
};

template <class F>
void transpose_image(const Sampling& s, const Image& from, const Image& to, Runtime& runtime) {
  constexpr int64_t kPitch = Squares<F>::kPitch;
  const int fast = fastest_axis(s, from);
  const int third = 3 - fast;
  const int64_t across = ceil_div(s.size[0], Squares<F>::kSide);
  const int64_t down = ceil_div(s.size[fast], Squares<F>::kSide);
  const int64_t planes = s.image_batch * s.channels;
  const int workers = workers_for(runtime, planes * pixel_count(s) / 4);
  parallel_ranges(runtime, workers, planes * down * across * s.size[third], [&](Range range) {
    auto& [stored, transposed] = make_for_thread<Squares<F>>();
    for (int64_t task = range.begin; task < range.end; ++task) {
      const int64_t number = task / s.size[third];
      const int64_t plane = number / across / down;
      const Range columns = share(s.size[0], number % across, across);
      const Range rows = share(s.size[fast], number / across % down, down);
      const auto square = [&](const Image& image, int outer, int inner) {
        const int64_t* stride = image.stride;
        const int64_t corner = index_of(image, plane / s.channels, plane % s.channels) +
                               columns.begin * stride[0] + rows.begin * stride[fast] +
                               task % s.size[third] * stride[third];
        return starting_at(View{image.data, image.dtype, 1, stride[outer], stride[inner]}, corner,
                           0, 0);
      };
      const int64_t width = columns.end - columns.begin;
      const int64_t height = rows.end - rows.begin;
      read_block<F>(square(from, 0, fast), {stored, kPitch, 1}, width, height);
      write_block<F>({stored, kPitch, 1}, view_of<F>({transposed, 1, kPitch}), width, height);
      write_block<F>({transposed, kPitch, 1}, square(to, fast, 0), height, width);
    }
  });
}

bool worth_reordering(const Sampling& s, const Image& image) {
  const int fast = fastest_axis(s, image);
  // compat.scipy promises not to, as its arrays may be mapped files that are larger than memory.
  if (fast == 0 || s.as_scipy || has_channel_vectors<float>(s, image)) return false;
  const bool has_runs = smaller(s.size[0], s.size[fast]) >= kLanes<float> && image.stride[0] != 0;
  return has_runs &&
         2 * s.batch * s.coords.points * s.filter.taps >= s.image_batch * pixel_count(s);
}

}  // namespace

Image in_fast_order(const Sampling& s, const Image& image, Runtime& runtime) {
  if (!worth_reordering(s, image)) return image;
  GRIDWARP_PATH("reorder: a copy in C order");
  const int bytes = element_bytes(image.dtype);
  void* memory = runtime.scratch(s.image_batch * s.channels * pixel_count(s) * bytes);
  // Any bits come through a block unchanged as these types.
  Image from = image;
  from.dtype = bytes == 1   ? DType::u8
               : bytes == 2 ? DType::u16
               : bytes == 4 ? DType::f32
                            : DType::f64;
  const auto transpose = bytes == 8 ? transpose_image<double> : transpose_image<float>;
  transpose(s, from, dense_image(s, memory, from.dtype, false), runtime);
  return dense_image(s, memory, image.dtype, false);
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
