// A PTX interpreter, which tests the code that nvcc emits on a machine without a GPU. It gets
// its launches from tests/mock_gpu.
//
//   parser.cpp      turns the launched kernel's text into the Program below
//   block.cpp       gives turns to the threads of each block, and completes barriers and shuffles
//   thread.cpp      runs one thread, and refuses to compute with a value that was never set
//   memory.cpp      checks bounds and alignment
//   arithmetic.cpp  says what each instruction computes
//
// It knows only the instructions that our kernels have needed, and names any other that it meets.
// It says nothing of ptxas, the driver, real concurrency or time.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace ptx {

// The kernel did something wrong, or something that the interpreter does not know.
struct Fault : std::runtime_error {
  using runtime_error::runtime_error;
};

// clang-format off
enum class Op : uint8_t {
  // Computed from the sources alone.
  abs, add, bit_and, bit_not, bit_or, bit_xor, copysign, cvt, div, ex2, mad, max, min, mul, neg, rcp,
  rem, setp, shl, shr, sqrt, sub,
  // These only move values.
  mov, selp, ld, st,
  // These involve other threads, or the order of instructions.
  atom, shfl, vote, bar, bra, call, ret,
};
// clang-format on

struct Type {
  enum Kind : uint8_t { unsigned_integer, signed_integer, ieee, bfloat };
  Kind kind = unsigned_integer;
  int bits = 0;  // 1 for a predicate

  int bytes() const { return bits / 8; }
  bool is_float() const { return kind == ieee || kind == bfloat; }
};

enum class Rounding : uint8_t { nearest, zero, down, up };
enum class Product : uint8_t { low, high, wide };
enum class Shuffle : uint8_t { up, down, butterfly, index };

// A comparison is the set of outcomes for which it holds.
enum Outcome : uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

// The first registers of every program.
enum Special : uint8_t { kZero, kThreadX, kBlockX, kBlockY, kGridX, kSpecialCount };

// A register plus a constant, which covers registers, literals, labels and addresses.
struct Operand {
  int reg = kZero;
  uint64_t constant = 0;
};

struct Instruction {
  Op op = Op::mov;
  Type type, source_type;  // they differ only for cvt
  Rounding rounding = Rounding::nearest;
  bool to_whole_number = false;
  Product product = Product::low;
  Shuffle shuffle = Shuffle::index;
  Op atomic_op = Op::add;
  int outcomes = 0;
  int guard = kZero;  // it runs if this predicate equals `guard_value`
  bool guard_value = false;
  std::vector<int> results;
  std::vector<Operand> sources;  // an address comes first
  std::string_view text;
};

// Each space other than the global one has its own window of addresses, so an address says where
// it points, and converting it between spaces changes nothing.
constexpr uint64_t kWindowBytes = 1 << 28;
constexpr uint64_t kArgumentWindow = 1 * kWindowBytes;
constexpr uint64_t kSharedWindow = 2 * kWindowBytes;
constexpr uint64_t kLocalWindow = 3 * kWindowBytes;

// A kernel, followed by the functions that it calls. None is recursive, so all of them share one
// set of registers and one local memory, which also holds the arguments of calls.
struct Program {
  std::vector<Instruction> code;
  int registers = kSpecialCount;
  uint64_t argument_bytes = 0, shared_bytes = 0, local_bytes = 0;
};

// The program points into `module`, the text of a PTX file.
Program parse_kernel(std::string_view module, std::string_view name);

}  // namespace ptx
