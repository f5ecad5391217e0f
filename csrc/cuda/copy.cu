// Copies of an image that change its layout or its type.
#include <cassert>

#include "cuda/launch.h"
#include "cuda/operators.h"

namespace gridwarp::cuda {
namespace {

// `from` is contiguous along its points and `to` along its channels; swapping the two names gives
// the opposite direction.
struct CopyJob {
  View from, to;
  int64_t channels, points;
};

constexpr int kConvertedPerThread = 8;

struct ConvertJob {
  const void* from;
  void* to;
  int64_t count;
};

template <class S>
GRIDWARP_KERNEL convert_kernel(const __grid_constant__ ConvertJob job) {
  const int64_t first = int64_t{blockIdx.x} * kBlockThreads * kConvertedPerThread + threadIdx.x;
  const auto left = static_cast<int>(smaller<int64_t>(job.count - first, INT32_MAX));
  const float* from = static_cast<const float*>(job.from) + first;
  S* to = static_cast<S*>(job.to) + first;
  Pack<float, kConvertedPerThread> values{};
  GRIDWARP_UNROLL
  for (int i = 0; i < kConvertedPerThread; ++i) {
    if (i * kBlockThreads < left) values[i] = from[i * kBlockThreads];
  }
  GRIDWARP_UNROLL
  for (int i = 0; i < kConvertedPerThread; ++i) {
    if (i * kBlockThreads < left) to[i * kBlockThreads] = narrow<S>(values[i]);
  }
}

constexpr int kSide = kWarpThreads;

// One block per square tile, so that both the reads and the writes of a warp are contiguous.
GRIDWARP_KERNEL transpose_kernel(const __grid_constant__ CopyJob job) {
  __shared__ float tile[kSide][kSide + 1];  // the spare column spreads a column over all banks
  const auto across = static_cast<unsigned>(ceil_div(job.points, kSide));
  const auto down = static_cast<unsigned>(ceil_div(job.channels, kSide));
  const int64_t point = int64_t{blockIdx.x % across} * kSide;
  const int64_t channel = int64_t{blockIdx.x / across % down} * kSide;
  const int64_t item = blockIdx.x / across / down;
  const unsigned lane = threadIdx.x % kSide;
  for (unsigned row = threadIdx.x / kSide; row < kSide; row += kBlockThreads / kSide) {
    if (channel + row >= job.channels || point + lane >= job.points) continue;
    tile[row][lane] = read_float<float>(job.from.data, job.from.dtype,
                                        index_of(job.from, item, channel + row, point + lane));
  }
  __syncthreads();
  for (unsigned row = threadIdx.x / kSide; row < kSide; row += kBlockThreads / kSide) {
    if (channel + lane >= job.channels || point + row >= job.points) continue;
    write_float(job.to.data, job.to.dtype, index_of(job.to, item, channel + lane, point + row),
                tile[lane][row]);
  }
}

View swapped(const View& view) {
  return {view.data, view.dtype, view.batch_stride, view.point_stride, view.channel_stride};
}

}  // namespace

void convert_sums(const void* from, void* to, DType dtype, int64_t count, Runtime& runtime) {
  assert(element_bytes(dtype) == 2);
  launch_over(dtype == DType::f16 ? convert_kernel<Half> : convert_kernel<BFloat16>,
              ConvertJob{from, to, count}, ceil_div(count, kConvertedPerThread), runtime);
}

void copy_image(const Sampling& s, const Image& from, const Image& to, Runtime& runtime) {
  CopyJob job{as_view(from), as_view(to), s.channels, pixel_count(s)};
  if (from.stride[0] == to.stride[0]) {
    assert(from.dtype == DType::f32);
    return convert_sums(from.data, to.data, to.dtype, s.image_batch * s.channels * job.points,
                        runtime);
  }
  if (from.stride[0] != 1) job = {swapped(job.from), swapped(job.to), job.points, job.channels};
  const int64_t tiles = ceil_div(job.channels, kSide) * ceil_div(job.points, kSide);
  launch(transpose_kernel, job, s.image_batch * tiles, 1, runtime);
}

Image channels_last_copy(const Sampling& s, const Image& image, Runtime& runtime) {
  const int64_t bytes = s.image_batch * s.channels * pixel_count(s) * element_bytes(image.dtype);
  const Image copy = dense_image(s, runtime.scratch(bytes), image.dtype, true);
  copy_image(s, image, copy, runtime);
  return copy;
}

}  // namespace gridwarp::cuda
