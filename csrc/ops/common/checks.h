// Checks of arguments that several operators share. Each raises an error that names the cause.
#pragma once

#include "ops/common/primitives.h"

namespace gridwarp::ops {

// As Python prints it, such as "torch.uint16".
std::string dtype_name(at::ScalarType type);
inline std::string dtype_name(const Tensor& tensor) { return dtype_name(tensor.scalar_type()); }

// Refuses sparse, nested and quantized tensors, and those whose memory was freed or shrunk. It
// must come before anything reads the tensor, torch's own operators included.
void check_dense(const Tensor& tensor, const char* name);

bool is_float(at::ScalarType type);
// Includes check_dense(), as check_image() does.
void check_float(const Tensor& tensor, const char* name);
// Refuses a type that the kernels cannot read or write with this filter, or with its vote.
void check_data_type(at::ScalarType type, const Filter& filter, bool votes = false);
void check_flips(const Tensor& input, int64_t flips);
void check_same_device(const Tensor& a, const char* a_name, const Tensor& b, const char* b_name);

// Returns the spatial rank of an (N, C, *spatial) tensor.
int64_t check_image(const Tensor& image, const char* name);

// An image without its batch or channel axis looks like one of a lower rank. This blames the image
// if another argument is plainly meant for more spatial axes.
void check_no_axis_missing(const Tensor& image, int64_t implied_rank, const char* implied_by);

// Advice on a missing batch axis, to end an error message with.
const char* batch_axis_hint(bool seems_missing);

// Each spatial axis must have a length from `least` to the stated limit.
void check_axes(Sizes lengths, const char* name, int64_t least);
// The same for the argument `size`, which must have `rank` entries.
void check_size(Sizes size, int64_t rank, int64_t least);

// The batch that two tensors broadcast to.
c10::SymInt common_batch(const Tensor& data, const char* data_name, const Tensor& coords,
                         const char* coords_name);

// `options` is a ParsedSampling or a ParsedResize.
void check_can_antialias(const auto& options) {
  TORCH_CHECK_VALUE(!options.antialias || (options.filter.has_profile() && !options.votes),
                    "gridwarp: antialias needs a linear, cubic or Lanczos mode, but got '",
                    options.votes ? "label" : options.filter.name, "'");
}

}  // namespace gridwarp::ops
