// The warnings of a program without Python.
#include "ops/common/warning.h"

#include <c10/util/Exception.h>

namespace gridwarp::ops {

Warn warn = [](const std::string& message) { TORCH_WARN(message); };

}  // namespace gridwarp::ops
