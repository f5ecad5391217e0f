// Brings uint8 images into a layout that the back ends read in place, as nearly all are.
#include "ops/resize/bytes.h"

#include "core/byte_weights.h"
#include "ops/common/device_call.h"
#include "ops/common/tensors.h"

namespace gridwarp::ops {

bool suits_byte_weights(const Resizing& r) {
  // The tables hold whole axes. And the roundings of more weights can add up to a level.
  constexpr int64_t kLongestAxis = 1 << 18;
  constexpr int64_t kWidestWindow = 16384;
  bool suits = r.dtype == DType::u8 && r.rank == 2 && r.filter.has_profile() && !r.votes;
  for (int a = 0; suits && a < r.rank; ++a) {
    suits = std::max(r.input_size[a], r.output_size[a]) <= kLongestAxis &&
            ByteWeights(r, a).width() <= kWidestWindow;
  }
  return suits;
}

void resize_with_byte_weights(Resizing r, const Tensor& input, const Tensor& result) {
  if (input.sizes() == result.sizes()) return void(result.copy_(input));
  const int64_t channels = input.size(1);
  const bool is_interleaved =
      channels <= kMostInterleavedBytes && input.stride(1) == 1 && input.stride(3) == channels;
  r.inner = is_interleaved ? channels : 1;
  r.outer = input.size(0) * channels / r.inner;
  // An axis that keeps its length is copied, whatever its scale factor.
  for (int a = 0; a < r.rank; ++a) {
    if (r.input_size[a] == r.output_size[a]) r.scale_factor[a] = 0;
  }
  const Tensor from = input.stride(3) == r.inner ? input : input.contiguous();
  const Tensor to = is_interleaved || result.stride(3) == 1
                        ? result
                        : allocate_dense(result.sym_sizes(), result.options(), false);
  DeviceCall device(input.device());
  device.backend().resize_bytes(r, image_of(from), image_of(to), channels, device);
  if (!to.is_same(result)) result.copy_(to);
}

}  // namespace gridwarp::ops
