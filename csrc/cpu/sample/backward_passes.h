// The backward passes over one wave, whose tensors the loops can use as they are.
#pragma once

#include "core/problem.h"
#include "cpu/tile/span.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

struct WaveTensors : Backward {
  bool adds_to_coords = false;  // their gradient already holds that of earlier channels
};

// Gives only the coordinates' gradient.
template <class F>
void differentiate_pass(const Sampling& s, const WaveTensors& b, Spread spread, Runtime& runtime);

// Gives `grad_input`, which is in F. It gives `grad_coords` too if that is wanted, and each item
// must then have its own coordinates.
template <class F>
void scatter_pass(const Sampling& s, const WaveTensors& b, Spread spread, Runtime& runtime);

// Gives only `grad_input`, in half precision, without a float32 copy of it.
bool is_for_sparse_scatter(const Sampling& s, const Image& grad_input);
void sparse_scatter(const Sampling& s, const Backward& b, Runtime& runtime);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
