// Runs kernels in the PTX interpreter. GRIDWARP_PTX lists their files, separated by colons.
#include <filesystem>
#include <fstream>
#include <tuple>
#include <unordered_map>

#include "mock_gpu/runtime/shared.h"
#include "native/ptx/block.h"
#include "native/ptx/opcodes.h"

namespace mock_gpu {
namespace {

struct Kernel {
  const char* name;
  const void* fat_binary;
};
// By the address of the function that stands for each on the host.
using Kernels = std::unordered_map<const void*, Kernel>;

std::map<std::string_view, std::string> modules;
std::map<std::string, ptx::Program> programs;
std::map<std::string, int64_t> counts;
std::mt19937 generator;  // NOLINT(bugprone-random-generator-seed): tests must repeat
int64_t instructions_left = INT64_MAX;
Launcher other_launcher = nullptr;
bool forgets_streams = false;
// What stands between <<< and >>>.
thread_local std::tuple<dim3, dim3, size_t, cudaStream_t> configuration;

const ptx::Program& program_of(const std::string& kernel) {
  if (programs.contains(kernel)) return programs[kernel];
  for (const auto path : ptx::split(getenv("GRIDWARP_PTX"), ":")) {
    std::string& text = modules[path];
    if (text.empty()) {
      text.resize(std::filesystem::file_size(path));
      std::ifstream(std::string(path)).read(text.data(), std::ssize(text));
    }
    if (text.find(".entry " + kernel + '(') == text.npos) continue;
    return programs[kernel] = ptx::parse_kernel(text, kernel);
  }
  throw ptx::Fault("no PTX file has " + kernel);
}

void interpret(const std::string& kernel, const ptx::Launch& launch, int device) try {
  ++counts[kernel];
  const ptx::Votes votes =
      ptx::run_kernel(programs[kernel], launch, memory_of(device), generator, instructions_left);
  if (votes.passed) ++counts[kernel + ", vote passed"];
  if (votes.failed) ++counts[kernel + ", vote failed"];
} catch (const ptx::Fault& fault) {
  throw ptx::Fault(instructions_left < 0 ? "too large for the mock GPU"
                                         : fault.what() + (", in " + kernel));
}

}  // namespace

void seed(unsigned value) { generator.seed(value); }
const std::map<std::string, int64_t>& launch_counts() { return counts; }

extern "C" {

void mock_gpu_limit_instructions(int64_t count) { instructions_left = count; }
void mock_gpu_set_launcher(Launcher launcher) { other_launcher = launcher; }
void mock_gpu_forget_streams(bool forgets) { forgets_streams = forgets; }

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments, size_t,
                             cudaStream_t stream) try {
  if (grid.x == 0 || grid.x > INT32_MAX || grid.y == 0 || grid.y > UINT16_MAX) {
    return fail(cudaErrorInvalidConfiguration, "the grid is empty or too long");
  }
  const Kernel kernel = lasting<Kernels>().at(function);
  if (other_launcher != nullptr) {
    const unsigned shape[] = {grid.x, grid.y, grid.z, block.x, block.y, block.z};
    other_launcher(kernel.name, kernel.fat_binary, shape, arguments);
    return cudaSuccess;
  }
  const auto turn = take_turn();
  const std::string argument(static_cast<const char*>(arguments[0]),
                             program_of(kernel.name).argument_bytes);
  if (grid.z * block.y * block.z != 1) throw ptx::Fault("the interpreter lacks these launch axes");
  return enqueue(forgets_streams ? nullptr : stream, [=, device = current_device()] {
    interpret(kernel.name, {grid.x, grid.y, block.x, argument.data()}, device);
  });
} catch (const ptx::Fault& fault) {
  return fail(cudaErrorInvalidPtx, fault.what());
}

// The code that nvcc writes calls the rest. Parameters at the end that are not needed are left out.
// NOLINTBEGIN(bugprone-reserved-identifier)

struct FatBinaryWrapper {
  int magic, version;
  const void* fat_binary;
};

const void* __cudaRegisterFatBinary(const FatBinaryWrapper* wrapper) { return wrapper->fat_binary; }
void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}
void __cudaRegisterVar() {}
bool __cudaInitModule() { return true; }

void __cudaRegisterFunction(const void* fat_binary, const void* function, char*, const char* name) {
  lasting<Kernels>()[function] = {name, fat_binary};
}

cudaError_t __cudaGetKernel(const void** kernel, const void* function) {
  return answer(kernel, function);
}

cudaError_t __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  return answer(&configuration, std::tuple(grid, block, shared, stream));
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared,
                                       cudaStream_t* stream) {
  std::tie(*grid, *block, *shared, *stream) = configuration;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}
// NOLINTEND(bugprone-reserved-identifier)
}

}  // namespace mock_gpu
