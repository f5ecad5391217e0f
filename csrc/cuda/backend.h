// The CUDA back end.
#pragma once

#include <string>

#include "core/problem.h"

namespace gridwarp::cuda {

extern const Backend kBackend;

// The first call of every operator, and so the one that reports a driver that is too old.
int processor_count(int device);

// Overrides the choice of kernel wherever the data allows, for tests and for tuning. `layout` is
// "auto", "scalar", "vector" or "wide"; `chunks` is the number of channel chunks and of batches of
// lines, or 0 for auto.
__attribute__((visibility("default"))) void force_variant(const std::string& layout, int chunks);

}  // namespace gridwarp::cuda
