// The run-time choice among the CPU kernels. See Note [The boundary] in core/problem.h.
#pragma once

#include "core/problem.h"

namespace gridwarp {

#pragma GCC visibility push(default)

const Backend& cpu_backend();

// Counts through those that this build has and this processor runs, and is null past the last.
const char* available_instruction_set(size_t number);
const char* instruction_set();
// Throws std::invalid_argument for one that is not available.
void set_instruction_set(const char* name);

#pragma GCC visibility pop

}  // namespace gridwarp
