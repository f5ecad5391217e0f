// Warnings. Under torch.ops, torch prints its own to stderr, out of reach of Python's filters.
#pragma once

#include <c10/util/Exception.h>

namespace gridwarp::ops {

// The Python module replaces it as it loads.
inline void (*warn)(const std::string&) = [](const std::string& message) { TORCH_WARN(message); };

}  // namespace gridwarp::ops
