// The table of this instruction set's operators, which backend.cpp chooses from.
#include "cpu/operators.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

const Backend kBackend{sample, backward,       affine_grid,  affine_grid_adjoint,
                       resize, resize_argmax,  resize_bytes, line_pass,
                       attend, attend_backward};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
