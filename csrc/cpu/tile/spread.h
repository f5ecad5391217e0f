// How consecutive points move through the image. It steers the choice of path, never the result.
#pragma once

#include <cstdint>

namespace gridwarp {

enum class Spread : uint8_t { along_rows, slanted, scattered };

}  // namespace gridwarp
