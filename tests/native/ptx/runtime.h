// What the test driver tells the interpreter.
#pragma once

#include <span>

namespace ptx {

// Seeds the order of blocks and threads.
void seed(unsigned value);

// Lets kernels reach `block`, which already has its content.
void add_memory(std::span<char> block);

}  // namespace ptx
