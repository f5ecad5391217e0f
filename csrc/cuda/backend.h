// The CUDA back end, or absent.cpp in its place. See Note [The boundary] in core/problem.h.
#pragma once

#include "core/problem.h"

namespace gridwarp::cuda {

#pragma GCC visibility push(default)

const Backend& backend();

// nvcc's version. It is null in a build without CUDA, where the other three throw.
const char* version();

// The first call of every operator, and so the one that reports a driver that is too old.
int processor_count(int device);

// Overrides the choice of kernel wherever the data allows, for tests and for tuning. `layout` is
// "auto", "scalar", "vector" or "wide"; `chunks` is the number of channel chunks and of batches of
// lines, or 0 for auto.
void force_variant(const char* layout, int chunks);

#pragma GCC visibility pop

}  // namespace gridwarp::cuda
