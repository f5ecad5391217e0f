#include "thread.h"

#include "arithmetic.h"

namespace ptx {
namespace {

// The hardware's atomic addition takes a subnormal float32 for zero.
uint64_t as_atomics_see(Type type, uint64_t bits) {
  constexpr uint64_t kSign = 0x80000000, kExponent = 0x7f800000;
  return type.is_float() && type.bits == 32 && (bits & kExponent) == 0 ? bits & kSign : bits;
}

}  // namespace

void Thread::start(const Program& program, std::span<const uint64_t, kSpecialCount> specials) {
  program_ = &program;
  registers_.assign(program.registers, {});
  for (int i = 0; i < kSpecialCount; ++i) registers_[i] = {specials[i], true};
  memory.local.reset(program.local_bytes);
  next_ = 0;
  state = State::ready;
}

void Thread::run(int64_t& instructions_left) try {
  while (state == State::ready) {
    const Instruction& instruction = program_->code.at(next_++);
    if (--instructions_left < 0) throw Fault("too many instructions");
    if ((read({instruction.guard, 0}) != 0) == instruction.guard_value) execute(instruction);
  }
} catch (const Fault& fault) {
  throw Fault(fault.what() + (" at `" + std::string(instruction().text) + "`"));
}

Value Thread::peek(Operand operand) const {
  const Value value = registers_[operand.reg];
  return {value.bits + operand.constant, value.is_set};
}

uint64_t Thread::read(Operand operand) const {
  const Value value = peek(operand);
  if (!value.is_set) throw Fault("reads an unset register");
  return value.bits;
}

void Thread::execute(const Instruction& instruction) {
  const auto& sources = instruction.sources;
  switch (instruction.op) {
    case Op::mov: return move(instruction);
    case Op::selp:
      return write(instruction.results[0], peek(sources[read(sources[2]) != 0 ? 0 : 1]));
    case Op::ld:
    case Op::st:
    case Op::atom: return access_memory(instruction);
    case Op::shfl:
    case Op::vote: state = State::at_exchange; return;
    case Op::bar: state = State::at_barrier; return;
    case Op::call: returns_.push_back(next_); [[fallthrough]];
    case Op::bra: next_ = read(sources[0]); return;
    case Op::ret:
      if (returns_.empty()) {
        state = State::finished;
      } else {
        next_ = returns_.back();
        returns_.pop_back();
      }
      return;
    default:
      Sources values{};
      for (size_t i = 0; i < sources.size(); ++i) values.at(i) = read(sources[i]);
      write(instruction.results[0], {compute(instruction.op, instruction, values), true});
  }
}

// Several sources are packed into one value, and several results are the pieces of one.
void Thread::move(const Instruction& instruction) {
  const auto piece_of = [&](size_t pieces) {
    return Type{Type::unsigned_integer, instruction.type.bits / static_cast<int>(pieces)};
  };
  Value whole{0, true};
  int shift = 0;
  for (const Type piece = piece_of(instruction.sources.size());
       const Operand source : instruction.sources) {
    whole.bits |= extend(piece, peek(source).bits) << shift;
    whole.is_set &= peek(source).is_set;
    shift += piece.bits;
  }
  shift = 0;
  for (const Type piece = piece_of(instruction.results.size());
       const int result : instruction.results) {
    write(result, {extend(piece, whole.bits >> shift), whole.is_set});
    shift += piece.bits;
  }
}

// One thread runs at a time, so a load and a store make an atomic update.
void Thread::access_memory(const Instruction& instruction) {
  const auto& sources = instruction.sources;
  const int bytes = instruction.type.bytes();
  const size_t count = instruction.op == Op::ld ? instruction.results.size() : sources.size() - 1;
  uint64_t address = read(sources[0]);
  if (address % (count * bytes) != 0) throw Fault("misaligned access");
  for (size_t i = 0; i < count; ++i, address += bytes) {
    if (instruction.op == Op::st) {
      memory.store(address, bytes, peek(sources[1 + i]));
      continue;
    }
    const Value old = memory.load(address, bytes);
    if (instruction.op == Op::atom) {
      const auto flushed = [&](uint64_t bits) { return as_atomics_see(instruction.type, bits); };
      const uint64_t sum = compute(instruction.atomic_op, instruction,
                                   {flushed(old.bits), flushed(read(sources[1 + i]))});
      memory.store(address, bytes, {flushed(sum), old.is_set});
    }
    write(instruction.results[i], {extend(instruction.type, old.bits), old.is_set});
  }
}

}  // namespace ptx
