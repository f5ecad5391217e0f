// The checks accept symbolic sizes, since they also run while a program is traced.
#include "ops/common/checks.h"

namespace gridwarp::ops {

bool is_float(at::ScalarType type) {
  return type == at::kFloat || type == at::kDouble || type == at::kHalf || type == at::kBFloat16;
}

void check_float(const Tensor& tensor, const char* name) {
  TORCH_CHECK_TYPE(is_float(tensor.scalar_type()), "gridwarp: ", name,
                   " must be float16, bfloat16, float32 or float64, but got ", tensor.dtype());
}

void check_same_device(const Tensor& a, const char* a_name, const Tensor& b, const char* b_name) {
  TORCH_CHECK(a.device() == b.device(), "gridwarp: ", a_name, " and ", b_name,
              " must be on the same device, but got ", a.device(), " and ", b.device());
}

// A symbolic length is checked when it is known, so that the limit becomes no guard.
void check_axes(Sizes lengths, const char* name, int64_t least) {
  for (const auto& length : lengths) {
    TORCH_SYM_CHECK(length.sym_ge(least), "gridwarp: every spatial axis of ", name,
                    " must have length at least ", least, ", but got ", lengths);
    TORCH_CHECK(length.maybe_as_int().value_or(0) <= kMaxAxisLength, "gridwarp: a spatial axis of ",
                name, " may be at most 2^31 - 1 long, but got ", lengths);
  }
}

void check_size(Sizes size, int64_t rank, int64_t least) {
  TORCH_CHECK(std::ssize(size) == rank, "gridwarp: size must have one entry for each of the ", rank,
              " spatial axes, but got ", size);
  check_axes(size, "size", least);
}

int64_t check_image(const Tensor& image, const char* name) {
  TORCH_CHECK_TYPE(image.layout() == at::kStrided && !image.is_nested(), "gridwarp: ", name,
                   " must be a dense tensor, but got a sparse, nested or opaque one");
  TORCH_CHECK(image.dim() >= 3 && image.dim() <= kMaxRank + 2, "gridwarp: ", name,
              " must have shape (N, C, *spatial) with 1 to 3 spatial axes, but got ",
              image.sym_sizes());
  return image.dim() - 2;
}

c10::SymInt common_batch(const Tensor& data, const char* data_name, const Tensor& coords,
                         const char* coords_name) {
  auto data_batch = data.sym_size(0);
  auto coords_batch = coords.sym_size(0);
  if (TORCH_GUARD_OR_FALSE(coords_batch.sym_eq(1))) return data_batch;
  if (TORCH_GUARD_OR_FALSE(data_batch.sym_eq(1))) return coords_batch;
  TORCH_SYM_CHECK(data_batch.sym_eq(coords_batch), "gridwarp: ", data_name, " and ", coords_name,
                  " must have the same batch size, or one of them 1, but got shapes ",
                  data.sym_sizes(), " and ", coords.sym_sizes());
  return data_batch;
}

}  // namespace gridwarp::ops
