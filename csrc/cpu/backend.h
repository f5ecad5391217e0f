// The run-time choice among the CPU kernels.
#pragma once

#include <string>
#include <vector>

#include "core/problem.h"

namespace gridwarp {

#pragma GCC visibility push(default)

const Backend& cpu_backend();

// Those that this build has and this processor runs.
std::vector<std::string> available_instruction_sets();
std::string instruction_set();
// Throws std::invalid_argument for one that is not available.
void set_instruction_set(const std::string& name);

#pragma GCC visibility pop

}  // namespace gridwarp
