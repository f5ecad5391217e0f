// The memory that a thread can reach, with every access checked.
#pragma once

#include <map>
#include <span>

#include "program.h"

namespace ptx {

// The content of a register, or of a few bytes. One that nothing has written may be moved around,
// as compilers do with the padding of a struct, but not used.
struct Value {
  uint64_t bits = 0;
  bool is_set = false;
};

// The tensors and scratch memory of a device.
class GlobalMemory {
 public:
  // Kernels reach `block` at `address`.
  void add(uint64_t address, std::span<char> block) { blocks_[address] = block; }
  void remove(uint64_t address) { blocks_.erase(address); }
  // The host's pointer to a range, which must lie within one block.
  char* find(uint64_t address, uint64_t bytes) const;

 private:
  std::map<uint64_t, std::span<char>, std::greater<>> blocks_;
};

// Shared or local memory, or the kernel's argument. It knows which bytes have been written.
class Window {
 public:
  void reset(uint64_t bytes) { bytes_.assign(bytes, kUnset); }
  Value load(uint64_t offset, int bytes) const;
  void store(uint64_t offset, int bytes, Value value);

 private:
  static constexpr int16_t kUnset = -1;

  void check_bounds(uint64_t offset, int bytes) const;

  std::vector<int16_t> bytes_;
};

struct Memory {
  const GlobalMemory* global = nullptr;
  const Window* argument = nullptr;
  Window* shared = nullptr;
  Window local;

  Value load(uint64_t address, int bytes) const;
  void store(uint64_t address, int bytes, Value value);
};

}  // namespace ptx
