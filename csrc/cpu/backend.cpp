// Knows which instruction sets were built, and asks the processor which of them it runs.
#include "cpu/backend.h"

#include <atomic>
#include <stdexcept>
#include <string>
#include <vector>

namespace gridwarp {
namespace portable {
extern const Backend kBackend;
}
namespace avx2 {
extern const Backend kBackend;
}

namespace {

struct InstructionSet {
  std::string name;
  const Backend* backend;
};

// From the slowest to the fastest.
const std::vector<InstructionSet>& available() {
  static const auto sets = [] {
    std::vector<InstructionSet> found{{"portable", &portable::kBackend}};
#ifdef GRIDWARP_WITH_AVX2
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi2")) {
      found.push_back({"avx2", &avx2::kBackend});
    }
#endif
    return found;
  }();
  return sets;
}

std::atomic<const InstructionSet*>& chosen() {
  static std::atomic<const InstructionSet*> choice = &available().back();
  return choice;
}

}  // namespace

const Backend& cpu_backend() { return *chosen().load()->backend; }

const char* available_instruction_set(size_t number) {
  return number < available().size() ? available()[number].name.c_str() : nullptr;
}

const char* instruction_set() { return chosen().load()->name.c_str(); }

void set_instruction_set(const char* given) {
  const std::string name = given;
  std::string names;
  for (const auto& set : available()) {
    if (set.name == name) return chosen().store(&set);
    names += (names.empty() ? "'" : ", '") + set.name + "'";
  }
  throw std::invalid_argument("gridwarp: instruction set '" + name +
                              "' is not available on this machine; expected one of " + names);
}

}  // namespace gridwarp
