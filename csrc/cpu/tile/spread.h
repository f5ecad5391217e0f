// How consecutive points move through the image. It steers the choice of path, never the result.
#pragma once

#include <cstdint>

namespace gridwarp {

// A steep line crosses most rows, and the next line of the output lies beside it.
enum class Spread : uint8_t { along_rows, slanted, steep, scattered };

}  // namespace gridwarp
