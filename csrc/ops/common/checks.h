// Checks of arguments that several operators share. Each raises an error that names the cause.
#pragma once

#include "ops/primitives.h"

namespace gridwarp::ops {

bool is_float(at::ScalarType type);
void check_float(const Tensor& tensor, const char* name);
void check_same_device(const Tensor& a, const char* a_name, const Tensor& b, const char* b_name);

// Returns the spatial rank of an (N, C, *spatial) tensor.
int64_t check_image(const Tensor& image, const char* name);

// Each spatial axis must have a length from `least` to the stated limit.
void check_axes(Sizes lengths, const char* name, int64_t least);
// The same for the argument `size`, which must have `rank` entries.
void check_size(Sizes size, int64_t rank, int64_t least);

// The batch that two tensors broadcast to.
c10::SymInt common_batch(const Tensor& data, const char* data_name, const Tensor& coords,
                         const char* coords_name);

}  // namespace gridwarp::ops
