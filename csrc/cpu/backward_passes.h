// The backward passes over tensors that the kernels can use as they are.
#pragma once

#include "cpu/plan/spread.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

struct WaveTensors : Backward {
  bool adds_to_coords = false;  // their gradient already holds that of earlier channels
};

template <class F>
void differentiate_only(const Sampling& s, const WaveTensors& b, Spread spread, Runtime& runtime);

// `grad_input` is in F. Also differentiates, if asked to; each item must then have its own
// coordinates.
template <class F>
void scatter(const Sampling& s, const WaveTensors& b, Spread spread, Runtime& runtime);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
