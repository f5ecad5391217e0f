// mode="label", for the samplers and for resize. They differ only in where the voters come from.
#pragma once

#include "core/problem.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

void sample_labels(const Sampling& s, const Image& input, const View& output, Runtime& runtime);
void resize_labels(const Resizing& r, Runtime& runtime);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
