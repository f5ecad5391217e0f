// What tests can ask of the mock beyond CUDA's functions. controls.py calls those with C linkage.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

namespace mock_gpu {

// Lets kernels reach a block of the host's memory, at its own address.
void share_memory(std::span<char> block);

// Seeds the order of blocks and threads.
void seed(unsigned value);

// How often each kernel ran, by its name. One with a vote also counts as "<name>, vote passed",
// "<name>, vote failed", or both.
const std::map<std::string, int64_t>& launch_counts();

// Runs a launch in place of the interpreter. `shape` is the grid's three lengths, then the block's.
using Launcher = void (*)(const char* kernel, const void* fat_binary, const unsigned* shape,
                          void** arguments);

extern "C" {

void mock_gpu_set_processors(int count);
void* mock_gpu_host_address(const void* address);

bool mock_gpu_is_capturing(void* stream);
void mock_gpu_enqueue(void* stream, void (*work)());

// Once the interpreter has run so many more instructions, every launch fails.
void mock_gpu_limit_instructions(int64_t count);
void mock_gpu_set_launcher(Launcher launcher);
// A fault to plant: kernels go to the default stream, as if the glue had not passed on its own.
void mock_gpu_forget_streams(bool forgets);
}

}  // namespace mock_gpu
