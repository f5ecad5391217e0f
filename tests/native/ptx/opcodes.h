// The spelling of instructions.
#pragma once

#include "program.h"

namespace ptx {

// An instruction without its operands, from a name such as "cvt.rn.f32.s32".
Instruction decode_opcode(std::string_view opcode);

// The type that a word such as "f32" names. It has no bits if the word names none.
Type type_named(std::string_view word);

// The pieces of `text` between any of the `separators`, without the empty ones.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

}  // namespace ptx
