#include "arithmetic.h"

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>

#include "core/element.h"

namespace ptx {
namespace {

using Wide = __int128;  // holds every integer of 64 bits, signed or not

[[noreturn]] void unknown() { throw Fault("the interpreter does not know this instruction"); }

uint64_t low_bits(int count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

Wide as_integer(Type type, uint64_t bits) {
  bits = extend(type, bits);
  return type.kind == Type::signed_integer ? Wide{static_cast<int64_t>(bits)} : Wide{bits};
}

double as_double(Type type, uint64_t bits) {
  using gridwarp::widen;
  const auto low = static_cast<uint16_t>(bits);
  if (type.kind == Type::bfloat) return widen<float>(gridwarp::BFloat16{low});
  if (type.bits == 16) return widen<float>(gridwarp::Half{low});
  if (type.bits == 32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  return std::bit_cast<double>(bits);
}

// Rounds a float, a double or an integer to nearest.
template <class T>
uint64_t float_bits(Type type, T value) {
  using gridwarp::narrow;
  if (type.kind == Type::bfloat) return narrow<gridwarp::BFloat16>(static_cast<float>(value)).bits;
  if (type.bits == 16) return narrow<gridwarp::Half>(static_cast<float>(value)).bits;
  if (type.bits == 32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  return std::bit_cast<uint64_t>(static_cast<double>(value));
}

template <class T>
uint64_t compare(int outcomes, T a, T b) {
  const Outcome outcome = a < b ? kLess : a > b ? kGreater : a == b ? kEqual : kUnordered;
  return (outcomes & outcome) != 0 ? 1 : 0;
}

double whole_number(double value, Rounding rounding) {
  switch (rounding) {
    case Rounding::zero: return std::trunc(value);
    case Rounding::down: return std::floor(value);
    case Rounding::up: return std::ceil(value);
    default: return std::rint(value);
  }
}

uint64_t convert(const Instruction& cvt, uint64_t bits) {
  if (!cvt.to_whole_number && cvt.rounding != Rounding::nearest) unknown();
  if (!cvt.source_type.is_float()) {
    const Wide value = as_integer(cvt.source_type, bits);
    return cvt.type.is_float() ? float_bits(cvt.type, value) : static_cast<uint64_t>(value);
  }
  double value = as_double(cvt.source_type, bits);
  if (cvt.to_whole_number) value = whole_number(value, cvt.rounding);
  if (cvt.type.is_float()) return float_bits(cvt.type, value);
  // Conversions to integers saturate, and give zero for NaN.
  const bool is_signed = cvt.type.kind == Type::signed_integer;
  const Wide highest = low_bits(cvt.type.bits - (is_signed ? 1 : 0));
  const auto whole = static_cast<Wide>(std::isnan(value) ? 0 : std::clamp(value, -0x1p65, 0x1p65));
  return static_cast<uint64_t>(std::clamp(whole, is_signed ? -highest - 1 : 0, highest));
}

template <class F>
F float_result(Op op, F a, F b, F c) {
  switch (op) {
    case Op::abs: return std::fabs(a);
    case Op::add: return a + b;
    case Op::copysign: return std::copysign(b, a);
    case Op::div: return a / b;
    case Op::ex2: return std::exp2(a);
    case Op::mad: return std::fma(a, b, c);
    case Op::max: return std::fmax(a, b);
    case Op::min: return std::fmin(a, b);
    case Op::mul: return a * b;
    case Op::neg: return -a;
    case Op::rcp: return 1 / a;
    case Op::sqrt: return std::sqrt(a);
    case Op::sub: return a - b;
    default: unknown();
  }
}

template <class F, class Bits>
uint64_t compute_float(Op op, const Instruction& instruction, const Sources& sources) {
  const auto source = [&](int i) { return std::bit_cast<F>(static_cast<Bits>(sources[i])); };
  if (op == Op::setp) return compare(instruction.outcomes, source(0), source(1));
  if (instruction.rounding == Rounding::nearest) {
    return std::bit_cast<Bits>(float_result(op, source(0), source(1), source(2)));
  }
  constexpr int kModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  // Without `volatile`, the compiler may compute the result outside the changed mode.
  std::fesetround(kModes[static_cast<int>(instruction.rounding)]);
  const volatile F first = source(0);
  const volatile F result = float_result<F>(op, first, source(1), source(2));
  std::fesetround(FE_TONEAREST);
  return std::bit_cast<Bits>(F{result});
}

uint64_t multiply(const Instruction& instruction, Wide a, Wide b) {
  const auto product = static_cast<unsigned __int128>(a) * b;
  return instruction.product == Product::high ? product >> instruction.type.bits : product;
}

uint64_t compute_integer(Op op, const Instruction& instruction, const Sources& sources) {
  const Type type = instruction.type;
  const Wide a = as_integer(type, sources[0]);
  const Wide b = as_integer(type, sources[1]);
  // A shift is counted in 32 bits, whatever the type.
  const uint32_t shift = std::min<uint32_t>(sources[1], type.bits);
  if ((op == Op::div || op == Op::rem) && b == 0) throw Fault("division by zero");
  switch (op) {
    case Op::abs: return a < 0 ? -a : a;
    case Op::add: return a + b;
    case Op::bit_and: return a & b;
    case Op::bit_not: return ~a;
    case Op::bit_or: return a | b;
    case Op::bit_xor: return a ^ b;
    case Op::div: return a / b;
    case Op::mad: return multiply(instruction, a, b) + sources[2];
    case Op::max: return std::max(a, b);
    case Op::min: return std::min(a, b);
    case Op::mul: return multiply(instruction, a, b);
    case Op::neg: return -a;
    case Op::rem: return a % b;
    case Op::setp: return compare(instruction.outcomes, a, b);
    case Op::shl: return a << shift;
    case Op::shr: return a >> shift;
    case Op::sub: return a - b;
    default: unknown();
  }
}

}  // namespace

uint64_t extend(Type type, uint64_t bits) {
  const uint64_t mask = low_bits(type.bits);
  const bool negative = type.kind == Type::signed_integer && (bits & mask) > mask >> 1;
  return negative ? bits | ~mask : bits & mask;
}

uint64_t compute(Op op, const Instruction& instruction, const Sources& sources) {
  const Type type = instruction.type;
  if (op == Op::cvt) return extend(type, convert(instruction, sources[0]));
  if (type.is_float()) {
    if (type.bits == 16) unknown();
    return type.bits == 32 ? compute_float<float, uint32_t>(op, instruction, sources)
                           : compute_float<double, uint64_t>(op, instruction, sources);
  }
  const int bits = instruction.product == Product::wide ? 2 * type.bits : type.bits;
  return extend({type.kind, bits}, compute_integer(op, instruction, sources));
}

}  // namespace ptx
