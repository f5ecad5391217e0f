// Warnings. Under torch.ops, torch prints its own to stderr, out of reach of Python's filters.
#pragma once

#include <string>

namespace gridwarp::ops {

using Warn = void (*)(const std::string& message);

// TORCH_WARN, until the Python module replaces it as it loads.
extern Warn warn;

}  // namespace gridwarp::ops
