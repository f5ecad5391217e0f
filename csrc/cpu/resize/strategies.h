// The ways to resize, one in each file of this folder.
#pragma once

#include "core/problem.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// Nearest, for any dtype.
void resize_by_copying(const Resizing& r, Runtime& runtime);
// Every other filter, and every adjoint for floats.
void resize_by_blending(const Resizing& r, Runtime& runtime);
// The adjoint of nearest for integers, which wrap around, and the calls that it is faster for.
void resize_directly(const Resizing& r, Runtime& runtime);
bool is_faster_directly(const Resizing& r);
void resize_long_means(const Resizing& r, Runtime& runtime);
bool has_long_means(const Resizing& r);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
