// One thread of a kernel.
#pragma once

#include "memory.h"

namespace ptx {

class Thread {
 public:
  enum class State : uint8_t { ready, at_barrier, at_exchange, finished };

  // Starts afresh, with nothing set but the Special registers.
  void start(const Program& program, std::span<const uint64_t, kSpecialCount> specials);
  // Runs until the thread ends, or has to wait for others.
  void run(int64_t& instructions_left);

  // What it ran last, or waits at.
  const Instruction& instruction() const { return program_->code[next_ - 1]; }
  Value peek(Operand operand) const;
  // The same, for a value that is used, and so must be set.
  uint64_t read(Operand operand) const;
  void write(int reg, Value value) { registers_[reg] = value; }

  State state = State::finished;
  Memory memory;

 private:
  void execute(const Instruction& instruction);
  void move(const Instruction& instruction);
  void access_memory(const Instruction& instruction);

  const Program* program_ = nullptr;
  std::vector<Value> registers_;
  std::vector<size_t> returns_;
  size_t next_ = 0;
};

}  // namespace ptx
