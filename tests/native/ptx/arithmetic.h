// What the instructions that only compute give.
#pragma once

#include <array>

#include "program.h"

namespace ptx {

using Sources = std::array<uint64_t, 4>;

// The low bits that `type` has, extended as its sign says.
uint64_t extend(Type type, uint64_t bits);

// `op` stands in for the instruction's own, so that an atomic can compute its update.
uint64_t compute(Op op, const Instruction& instruction, const Sources& sources);

}  // namespace ptx
