// uint8 images with F.interpolate's integer weights. A thread resizes the width of each row that
// its own byte reads, so nothing is stored between the two passes.
#include "core/byte_weights.h"
#include "cuda/divider.h"
#include "cuda/launch.h"
#include "cuda/operators.h"

namespace gridwarp::cuda {
namespace {

struct ByteTable {
  ByteWeights axis;
  int64_t width;
  double* exact;  // `width` for each output, as is `fine`
  int32_t* fine;
  Run* inputs;
  int* bits_given_up;  // from kMostByteShift, so that it can start at zero

  // The rounded sum of an output, where byte(i) gives input i.
  template <class Byte>
  GRIDWARP_DEVICE int32_t blend(int64_t output, const Byte& byte) const {
    const Run run = inputs[output];
    const int shift = kMostByteShift - *bits_given_up;
    int32_t sum = 1 << (shift - 1);
    for (int k = 0; k < run.count; ++k) {
      sum += rounded_weight(fine[output * width + k], shift) * byte(run.first + k);
    }
    return clamp(sum >> shift, 0, UINT8_MAX);
  }
};

GRIDWARP_KERNEL byte_table_kernel(const __grid_constant__ ByteTable table) {
  const int64_t j = thread_number();
  if (j >= table.axis.output_size()) return;
  const auto own = table.axis.weigh(j, table.exact + j * table.width, table.fine + j * table.width);
  table.inputs[j] = own.inputs;
  atomicMax(table.bits_given_up, kMostByteShift - shift_for(own.largest));
}

struct ByteJob {
  ByteTable columns, rows;
  Image from, to;
  Divider<int64_t> inner, width, height, planes;
  int64_t count;
};

GRIDWARP_KERNEL resize_bytes_kernel(const __grid_constant__ ByteJob job) {
  if (thread_number() >= job.count) return;
  const auto [pixel, interleaved] = job.inner.divide(thread_number());
  const auto [line, x] = job.width.divide(pixel);
  const auto [image, y] = job.height.divide(line);
  const auto [item, plane] = job.planes.divide(image);
  const auto* from =
      static_cast<const uint8_t*>(starting_at(job.from, item, plane + interleaved).data);
  auto* to = static_cast<uint8_t*>(starting_at(job.to, item, plane + interleaved).data);
  const auto resized_row = [&, output = x](int64_t row) {
    return job.columns.blend(output, [&](int64_t column) {
      return from[row * job.from.stride[1] + column * job.from.stride[0]];
    });
  };
  to[y * job.to.stride[1] + x * job.to.stride[0]] =
      static_cast<uint8_t>(job.rows.blend(y, resized_row));
}

ByteTable filled_table(const ByteWeights& axis, Runtime& runtime) {
  const int64_t weights = axis.output_size() * axis.width();
  const ByteTable table{axis,
                        axis.width(),
                        scratch_array<double>(runtime, weights),
                        scratch_array<int32_t>(runtime, weights),
                        scratch_array<Run>(runtime, axis.output_size()),
                        scratch_array<int>(runtime, 1)};
  zero(table.bits_given_up, sizeof(int), runtime);
  launch_over(byte_table_kernel, table, axis.output_size(), runtime);
  return table;
}

}  // namespace

void resize_bytes(const Resizing& r, const Image& input, const Image& output, int64_t channels,
                  Runtime& runtime) {
  const ByteJob job{filled_table({r, 0}, runtime),
                    filled_table({r, 1}, runtime),
                    input,
                    output,
                    Divider<int64_t>(r.inner),
                    Divider<int64_t>(r.output_size[0]),
                    Divider<int64_t>(r.output_size[1]),
                    Divider<int64_t>(channels / r.inner),
                    r.outer * r.output_size[1] * r.output_size[0] * r.inner};
  launch_over(resize_bytes_kernel, job, job.count, runtime);
}

}  // namespace gridwarp::cuda
