// Takes the place of three functions of the CUDA runtime, through the linker's --wrap.
//
// GRIDWARP_PTX lists the PTX files, separated by colons. Each launch is counted as a path, under
// its kernel's name. If GRIDWARP_RECORDING names a file, no kernel runs; the memory and the
// launches are written there instead, for tests/support/sass.
#include "runtime.h"

#include <cstring>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <map>

#include "block.h"
#include "core/paths.h"
#include "opcodes.h"

namespace ptx {
namespace {

struct Dim3 {
  unsigned x, y, z;
};

// Values of cudaError_t.
constexpr int kSuccess = 0;
constexpr int kInvalidConfiguration = 9;

std::mt19937 generator;  // NOLINT(bugprone-random-generator-seed): seed() sets it
GlobalMemory global;

// Kernels are registered before main(), and possibly before this file's variables are made.
std::map<const void*, const char*>& kernel_names() {
  static std::map<const void*, const char*> names;
  return names;
}

std::string module_with(const std::string& kernel) {
  for (const auto path : split(getenv("GRIDWARP_PTX"), ":")) {
    std::string text(std::filesystem::file_size(path), ' ');
    std::ifstream(std::string(path)).read(text.data(), std::ssize(text));
    if (text.find(".entry " + kernel + '(') != text.npos) return text;
  }
  throw Fault("no PTX file has this kernel");
}

// Writes a line of `fields` and the `bytes` in hexadecimal, and says whether this is a recording.
template <class... Fields>
bool record(std::span<const char> bytes, const Fields&... fields) {
  const char* path = getenv("GRIDWARP_RECORDING");
  if (path == nullptr) return false;
  std::ofstream file(path, std::ios::app);
  ((file << fields << ' '), ...) << std::hex << std::setfill('0');
  for (const char byte : bytes) file << std::setw(2) << int{static_cast<uint8_t>(byte)};
  file << '\n';
  return true;
}

}  // namespace

void seed(unsigned value) { generator.seed(value); }

void add_memory(std::span<char> block) {
  global.add(block);
  record(block, "memory", reinterpret_cast<uint64_t>(block.data()));
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names
extern "C" {

// The real function has more parameters, which are not needed.
void __wrap___cudaRegisterFunction(void**, const void* kernel, char*, const char* name) {
  kernel_names()[kernel] = name;
}

int __wrap_cudaMemsetAsync(void* data, int value, size_t bytes, void*) {
  const auto address = reinterpret_cast<uint64_t>(data);
  memset(global.find(address, bytes), value, bytes);
  record({}, "memset", address, value, bytes);
  return kSuccess;
}

int __wrap_cudaLaunchKernel(const void* kernel, Dim3 grid, Dim3 block, void** arguments, size_t,
                            void*) {
  if (grid.x == 0 || grid.x > INT32_MAX || grid.y == 0 || grid.y > UINT16_MAX) {
    return kInvalidConfiguration;
  }
  const std::string name = kernel_names().at(kernel);
  gridwarp::count_path(name.c_str());
  try {
    if (grid.z * block.y * block.z != 1) throw Fault("the interpreter lacks these launch axes");
    const std::string module = module_with(name);
    const Program program = parse_kernel(module, name);
    const auto* argument = static_cast<const char*>(arguments[0]);
    if (record({argument, program.argument_bytes}, "launch", name, grid.x, grid.y, block.x)) {
      return kSuccess;
    }
    const Votes votes = run_kernel(program, {grid.x, grid.y, block.x, argument}, global, generator);
    if (votes.passed) gridwarp::count_path((name + ", vote passed").c_str());
    if (votes.failed) gridwarp::count_path((name + ", vote failed").c_str());
  } catch (const Fault& fault) {
    throw Fault(fault.what() + (", in " + name));
  }
  return kSuccess;
}
}
// NOLINTEND(bugprone-reserved-identifier)

}  // namespace ptx
