// The ways to resize, one in each file of this folder.
#pragma once

#include "core/problem.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// Nearest, for any dtype.
void resize_by_copying(const Resizing& r, Runtime& runtime);
// Every other filter, and every adjoint for floats.
void resize_by_blending(const Resizing& r, Runtime& runtime);
// A faster way to blend, for the calls that has_few_lines() accepts.
bool has_few_lines(const Resizing& r);
void resize_few_lines(const Resizing& r, Runtime& runtime);
// The adjoint of nearest for integers, which wrap around.
void resize_by_summing(const Resizing& r, Runtime& runtime);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
