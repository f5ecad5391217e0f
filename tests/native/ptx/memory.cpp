#include "memory.h"

#include <cstring>

namespace ptx {

char* GlobalMemory::find(uint64_t address, uint64_t bytes) const {
  if (const auto below = blocks_.lower_bound(address); below != blocks_.end()) {
    const auto& [start, block] = *below;
    if (address - start + bytes <= block.size()) return block.data() + (address - start);
  }
  throw Fault("access outside every tensor");
}

void Window::check_bounds(uint64_t offset, int bytes) const {
  if (offset + bytes > bytes_.size())
    throw Fault("access outside shared, local or argument memory");
}

Value Window::load(uint64_t offset, int bytes) const {
  check_bounds(offset, bytes);
  Value value{0, true};
  for (int i = 0; i < bytes; ++i) {
    value.bits |= uint64_t{static_cast<uint8_t>(bytes_[offset + i])} << (8 * i);
    value.is_set &= bytes_[offset + i] != kUnset;
  }
  return value;
}

void Window::store(uint64_t offset, int bytes, Value value) {
  check_bounds(offset, bytes);
  for (int i = 0; i < bytes; ++i) {
    bytes_[offset + i] = value.is_set ? static_cast<int16_t>(value.bits >> (8 * i) & 0xff) : kUnset;
  }
}

Value Memory::load(uint64_t address, int bytes) const {
  const uint64_t offset = address % kWindowBytes;
  switch (address - offset) {
    case kArgumentWindow: return argument->load(offset, bytes);
    case kSharedWindow: return shared->load(offset, bytes);
    case kLocalWindow: return local.load(offset, bytes);
    default:
      Value value{0, true};
      memcpy(&value.bits, global->find(address, bytes), bytes);
      return value;
  }
}

void Memory::store(uint64_t address, int bytes, Value value) {
  const uint64_t offset = address % kWindowBytes;
  switch (address - offset) {
    case kSharedWindow: return shared->store(offset, bytes, value);
    case kLocalWindow: return local.store(offset, bytes, value);
    default:
      if (!value.is_set) throw Fault("stores an unset register");
      memcpy(global->find(address, bytes), &value.bits, bytes);
  }
}

}  // namespace ptx
