// The checks accept symbolic sizes, since they also run while a program is traced.
#include "ops/common/checks.h"

#include <ATen/EmptyTensor.h>

namespace gridwarp::ops {

namespace {

// Tensors that only stand for others, as under a tracer or a transform, have no memory to check.
bool has_own_memory(const Tensor& tensor) {
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  return tensor.has_storage() && !impl.has_symbolic_sizes_strides() &&
         tensor.storage().device_type() != c10::DeviceType::Meta &&
         !tensor.key_set().has(c10::DispatchKey::Functionalize);
}

}  // namespace

std::string dtype_name(at::ScalarType type) {
  return c10::str("torch.", c10::getDtypeNames(type).first);
}

void check_dense(const Tensor& tensor, const char* name) {
  TORCH_CHECK_TYPE(!tensor.is_nested(), "gridwarp: ", name,
                   " must be a dense tensor, but got a nested one");
  TORCH_CHECK_TYPE(!tensor.is_quantized(), "gridwarp: ", name,
                   " must be a dense tensor, but got a quantized one; dequantize it first");
  TORCH_CHECK_TYPE(tensor.layout() == at::kStrided, "gridwarp: ", name,
                   " must be a dense tensor, but got ",
                   tensor.is_mkldnn() ? "an mkldnn" : "a sparse", " one; call to_dense() first");
  if (!has_own_memory(tensor) || tensor.numel() == 0) return;
  const size_t needed =
      tensor.is_contiguous()
          ? (tensor.storage_offset() + tensor.numel()) * tensor.itemsize()
          : at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.itemsize(),
                                             tensor.storage_offset());
  TORCH_CHECK(tensor.storage().nbytes() >= needed, "gridwarp: ", name, " needs ", needed,
              " bytes, but its storage has only ", tensor.storage().nbytes(),
              "; it was freed or resized");
}

bool is_float(at::ScalarType type) {
  return type == at::kFloat || type == at::kDouble || type == at::kHalf || type == at::kBFloat16;
}

void check_float(const Tensor& tensor, const char* name) {
  check_dense(tensor, name);
  TORCH_CHECK_TYPE(is_float(tensor.scalar_type()), "gridwarp: ", name,
                   " must be float16, bfloat16, float32 or float64, but got ", dtype_name(tensor));
}

void check_data_type(at::ScalarType type, const Filter& filter, bool votes) {
  const bool integral = at::isIntegralType(type, /*includeBool=*/true);
  TORCH_CHECK_TYPE(integral || !votes,
                   "gridwarp: mode='label' needs an integer or bool input, but got ",
                   dtype_name(type));
  TORCH_CHECK_TYPE(is_float(type) || integral,
                   "gridwarp: input must be float16, bfloat16, float32, float64, complex, bool or "
                   "an integer of 8 to 64 bits, but got ",
                   dtype_name(type));
  TORCH_CHECK_TYPE(type != at::kBool || filter.taps == 1 || votes,
                   "gridwarp: a bool input cannot be interpolated; use mode='nearest' or 'label'");
  TORCH_CHECK_VALUE(filter.taps == 2 || !votes, "gridwarp: options asks for a vote of ",
                    filter.name, " taps");
}

void check_flips(const Tensor& input, int64_t flips) {
  TORCH_CHECK_VALUE(flips == 0 || (!input.is_cuda() && !input.requires_grad()),
                    "gridwarp: options reverses an axis, which is only for NumPy's arrays");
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
  check_dense(image, name);
  TORCH_CHECK(image.dim() >= 3 && image.dim() <= kMaxRank + 2, "gridwarp: ", name,
              " must have shape (N, C, *spatial) with 1 to 3 spatial axes, but got ",
              image.sym_sizes(),
              image.dim() < 3 ? "; add its batch and channel axes with unsqueeze" : "");
  return image.dim() - 2;
}

void check_no_axis_missing(const Tensor& image, int64_t implied_rank, const char* implied_by) {
  constexpr const char* kShapes[] = {"(N, C, W)", "(N, C, H, W)", "(N, C, D, H, W)"};
  TORCH_CHECK(implied_rank <= image.dim() - 2 || implied_rank > kMaxRank, "gridwarp: ", implied_by,
              " is for ", implied_rank, "-D data, so input must have shape ",
              kShapes[implied_rank - 1], ", but got ", image.sym_sizes(),
              "; if it lacks its batch or channel axis, add that with unsqueeze");
}

const char* batch_axis_hint(bool seems_missing) {
  return seems_missing ? "; if the batch axis is missing, add it with unsqueeze(0)" : "";
}

c10::SymInt common_batch(const Tensor& data, const char* data_name, const Tensor& coords,
                         const char* coords_name) {
  auto data_batch = data.sym_size(0);
  auto coords_batch = coords.sym_size(0);
  if (TORCH_GUARD_OR_FALSE(coords_batch.sym_eq(1))) return data_batch;
  if (TORCH_GUARD_OR_FALSE(data_batch.sym_eq(1))) return coords_batch;
  TORCH_SYM_CHECK(data_batch.sym_eq(coords_batch), "gridwarp: ", data_name, " and ", coords_name,
                  " must have the same batch size, or one of them 1, but got shapes ",
                  data.sym_sizes(), " and ", coords.sym_sizes(),
                  batch_axis_hint(coords.dim() != data.dim()));
  return data_batch;
}

}  // namespace gridwarp::ops
