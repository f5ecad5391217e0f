// A back end sees strides as they are, so most tensors reach it without a copy.
#include "ops/common/tensors.h"

#include <ATen/ops/empty_strided.h>

#include <algorithm>

#include "core/layout.h"
#include "ops/common/checks.h"
#include "ops/common/device_call.h"

namespace gridwarp::ops {
namespace {

// The kernels' structs have no const twin, and a mutable pointer would copy a copy-on-write input.
void* address_of(const Tensor& tensor) {
  return const_cast<void*>(tensor.const_data_ptr());  // NOLINT(*-const-cast)
}

int64_t batch_stride_of(const Tensor& tensor) { return tensor.size(0) > 1 ? tensor.stride(0) : 0; }

// Counts an empty axis as 1, since the strides of an empty tensor must fit too.
void check_fits(Sizes shape, size_t element_bytes) {
  auto bytes = static_cast<int64_t>(element_bytes);
  for (const auto& length : shape) {
    const int64_t factor = std::max<int64_t>(length.maybe_as_int().value_or(1), 1);
    TORCH_CHECK(!__builtin_mul_overflow(bytes, factor, &bytes),
                "gridwarp: the output size is too large: the bytes of a result of shape ", shape,
                " overflow 64 bits");
  }
}

}  // namespace

Shape joined(std::initializer_list<c10::SymInt> front, Sizes back) {
  Shape shape(front);
  shape.append(back.begin(), back.end());
  return shape;
}

Tensor allocate_dense(Sizes shape, const at::TensorOptions& options, bool channels_last,
                      const Tensor& memory) {
  check_fits(shape, options.dtype().itemsize());
  Shape strides(shape.size());
  c10::SymInt next = 1;
  const auto place = [&](size_t dim) {
    strides[dim] = next;
    if (dim > 0) next *= shape[dim].max(1);
  };
  if (channels_last) place(1);
  for (size_t dim = shape.size(); dim-- > 0;) {
    if (dim != 1 || !channels_last) place(dim);
  }
  if (!memory.defined()) return at::empty_strided_symint(shape, strides, options);
  check_dense(memory, "memory");
  TORCH_CHECK(memory.dtype() == options.dtype() && memory.device() == options.device(),
              "gridwarp: memory must have the dtype and device of the result");
  return memory.view_symint(shape).as_strided_symint(shape, strides);
}

bool prepare_result(const Tensor& result, bool has_terms) {
  advise_huge_pages(result);
  if (result.numel() > 0 && !has_terms) result.zero_();
  return result.numel() > 0 && has_terms;
}

// A type that the kernels only copy or wrap around is named by the integer of its size.
DType dtype_of(at::ScalarType type) {
  switch (type) {
    case at::kFloat: return DType::f32;
    case at::kDouble: return DType::f64;
    case at::kHalf: return DType::f16;
    case at::kBFloat16: return DType::bf16;
    case at::kChar: return DType::i8;
    case at::kUInt16: return DType::u16;
    case at::kUInt32: return DType::u32;
    case at::kUInt64: return DType::u64;
    default: break;
  }
  switch (c10::elementSize(type)) {
    case 1: return DType::u8;
    case 2: return DType::i16;
    case 4: return DType::i32;
    default: return DType::i64;
  }
}

Points::Points(const Tensor& tensor, int64_t channel_dim)
    : tensor_(tensor), channel_dim_(channel_dim) {
  if (merge()) return;
  tensor_ = tensor.contiguous();
  merge();
}

View Points::view() const {
  return {address_of(tensor_), dtype_of(tensor_), batch_stride_of(tensor_),
          tensor_.stride(channel_dim_), stride_};
}

bool Points::merge() {
  int64_t count = stride_ = 1;
  for (int64_t dim = tensor_.dim() - 1; dim > 0; --dim) {
    if (dim == channel_dim_ || tensor_.size(dim) == 1) continue;
    if (count == 1) stride_ = tensor_.stride(dim);
    if (tensor_.stride(dim) != stride_ * count) return false;
    count *= tensor_.size(dim);
  }
  return true;
}

Points points_of_coords(const Tensor& coords, Source source) {
  return {coords, source == Source::grid ? coords.dim() - 1 : 1};
}

at::ScalarType sum_type(at::ScalarType input, at::ScalarType result, bool as_scipy) {
  const bool wide = as_scipy || sums_in_double({}, dtype_of(input), dtype_of(result));
  return wide ? at::kDouble : at::kFloat;
}

int64_t margin_of(const Padding& padding, const c10::SymInt& length) {
  return prefilter_margin(padding, TORCH_GUARD_OR_FALSE(length.sym_eq(1)));
}

Strided::Strided(const Tensor& tensor, int64_t flips)
    : data(address_of(tensor)), strides(tensor.strides()) {
  for (int64_t dim = tensor.dim() - 1; dim >= 2 && flips > 0; --dim, flips /= 2) {
    if (flips % 2 == 0) continue;
    data = static_cast<char*>(data) + (tensor.size(dim) - 1) * strides[dim] * tensor.element_size();
    strides[dim] = -strides[dim];
  }
}

Image image_of(const Tensor& tensor, int64_t flips) {
  const Strided strided(tensor, flips);
  Image image{strided.data, dtype_of(tensor), batch_stride_of(tensor), tensor.stride(1), {}};
  std::copy(strided.strides.rbegin(), strided.strides.rend() - 2, image.stride);
  return image;
}

void set_innermost_first(int64_t (&to)[kMaxRank], at::IntArrayRef sizes) {
  std::fill_n(to, kMaxRank, 1);
  std::copy_n(sizes.rbegin(), std::min<size_t>(sizes.size(), kMaxRank), to);
}

Coordinates coordinates_of(const Tensor& coords, const Points& held, int64_t rank,
                           at::IntArrayRef points, const Convention& convention) {
  Coordinates c{convention,
                held.view(),
                static_cast<int>(rank),
                coords.size(0),
                c10::multiply_integers(points),
                {}};
  if (c.source == Source::affine && coords.size(1) > rank) c.source = Source::projective;
  set_innermost_first(c.size, points);
  return c;
}

}  // namespace gridwarp::ops
