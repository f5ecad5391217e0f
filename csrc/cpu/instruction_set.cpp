#include "cpu/instruction_set.h"

#include <atomic>
#include <stdexcept>

namespace gridwarp {
namespace portable {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}

namespace {

struct InstructionSet {
  std::string name;
  const Kernels* kernels;
  bool automatic;  // only for kernels that have passed the tests on such a processor
};

const std::vector<InstructionSet>& available() {
  static const auto sets = [] {
    std::vector<InstructionSet> found{{"portable", &portable::kKernels, true}};
#ifdef GRIDWARP_WITH_AVX2
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi2")) {
      found.push_back({"avx2", &avx2::kKernels, true});
    }
#endif
#ifdef GRIDWARP_WITH_AVX512
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl")) {
      found.push_back({"avx512", &avx512::kKernels, false});
    }
#endif
    return found;
  }();
  return sets;
}

std::atomic<const InstructionSet*>& chosen() {
  static std::atomic<const InstructionSet*> choice = [] {
    const InstructionSet* best = &available().back();
    while (!best->automatic) --best;
    return best;
  }();
  return choice;
}

}  // namespace

const Kernels& cpu_kernels() { return *chosen().load()->kernels; }

std::vector<std::string> available_instruction_sets() {
  std::vector<std::string> names;
  for (const auto& set : available()) names.push_back(set.name);
  return names;
}

std::string instruction_set() { return chosen().load()->name; }

void set_instruction_set(const std::string& name) {
  std::string names;
  for (const auto& set : available()) {
    if (set.name == name) return chosen().store(&set);
    names += (names.empty() ? "'" : ", '") + set.name + "'";
  }
  throw std::invalid_argument("gridwarp: instruction set '" + name +
                              "' is not available on this machine; expected one of " + names);
}

}  // namespace gridwarp
