// Runs a kernel's blocks, warps and lanes in a shuffled order.
#pragma once

#include <random>

#include "memory.h"

namespace ptx {

struct Launch {
  unsigned blocks_x, blocks_y, threads;
  const char* argument;  // the kernel's only one
};

// Whether any warp's vote came out each way. That chooses between two copies of a kernel's body.
struct Votes {
  bool passed = false, failed = false;
};

// It counts `instructions_left` down, and throws when that is below zero.
Votes run_kernel(const Program& program, const Launch& launch, const GlobalMemory& global,
                 std::mt19937& generator, int64_t& instructions_left);

}  // namespace ptx
