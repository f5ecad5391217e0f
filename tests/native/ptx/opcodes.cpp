#include "opcodes.h"

#include <map>
#include <set>
#include <span>

namespace ptx {
namespace {

template <class T>
using Names = std::map<std::string_view, T>;

const Names<Op> kOps = {
    {"abs", Op::abs},     {"add", Op::add},   {"and", Op::bit_and}, {"atom", Op::atom},
    {"bar", Op::bar},     {"bra", Op::bra},   {"call", Op::call},   {"copysign", Op::copysign},
    {"cvt", Op::cvt},     {"cvta", Op::mov},  {"div", Op::div},     {"ex2", Op::ex2},
    {"fma", Op::mad},     {"ld", Op::ld},     {"mad", Op::mad},     {"max", Op::max},
    {"min", Op::min},     {"mov", Op::mov},   {"mul", Op::mul},     {"neg", Op::neg},
    {"not", Op::bit_not}, {"or", Op::bit_or}, {"rcp", Op::rcp},     {"rem", Op::rem},
    {"ret", Op::ret},     {"selp", Op::selp}, {"setp", Op::setp},   {"shfl", Op::shfl},
    {"shl", Op::shl},     {"shr", Op::shr},   {"st", Op::st},       {"sub", Op::sub},
    {"sqrt", Op::sqrt},   {"vote", Op::vote}, {"xor", Op::bit_xor}};
// With a "u" after its name, a comparison also holds if either number is NaN.
const Names<int> kComparisons = {{"eq", kEqual},      {"ne", kLess | kGreater},
                                 {"lt", kLess},       {"le", kLess | kEqual},
                                 {"gt", kGreater},    {"ge", kGreater | kEqual},
                                 {"nan", kUnordered}, {"num", kLess | kEqual | kGreater}};
const Names<Rounding> kRoundings = {{"rn", Rounding::nearest},
                                    {"rz", Rounding::zero},
                                    {"rm", Rounding::down},
                                    {"rp", Rounding::up}};
const Names<Product> kProducts = {
    {"lo", Product::low}, {"hi", Product::high}, {"wide", Product::wide}};
const Names<Shuffle> kShuffles = {{"up", Shuffle::up},
                                  {"down", Shuffle::down},
                                  {"bfly", Shuffle::butterfly},
                                  {"idx", Shuffle::index}};
// The operands say the same, the word only permits a less exact result, or it is the only kind
// known.
const std::set<std::string_view> kIgnored = {"global", "local", "param", "shared", "to",
                                             "nc",     "v2",    "v4",    "sync",   "uni",
                                             "approx", "ftz",   "all"};

template <class T>
bool look_up(const Names<T>& names, std::string_view word, T& result) {
  const auto found = names.find(word);
  if (found != names.end()) result = found->second;
  return found != names.end();
}

bool apply_modifier(Instruction& instruction, std::string_view word) {
  if (const Type type = type_named(word); type.bits > 0) {
    if (instruction.type.bits == 0) instruction.type = type;
    instruction.source_type = type;
    return true;
  }
  if (word.size() == 3 && word.ends_with('i')) {
    instruction.to_whole_number = look_up(kRoundings, word.substr(0, 2), instruction.rounding);
    if (instruction.to_whole_number) return true;
  }
  if (word.ends_with('u') && look_up(kComparisons, word.substr(0, 2), instruction.outcomes)) {
    instruction.outcomes |= kUnordered;
    return true;
  }
  return kIgnored.contains(word) || look_up(kRoundings, word, instruction.rounding) ||
         look_up(kProducts, word, instruction.product) ||
         look_up(kShuffles, word, instruction.shuffle) ||
         look_up(kComparisons, word, instruction.outcomes) ||
         (instruction.op == Op::atom && look_up(kOps, word, instruction.atomic_op));
}

}  // namespace

Instruction decode_opcode(std::string_view opcode) {
  const auto words = split(opcode, ".");
  Instruction instruction;
  bool known = look_up(kOps, words[0], instruction.op);
  for (const auto word : std::span(words).subspan(1)) known &= apply_modifier(instruction, word);
  if (!known) throw Fault("the interpreter does not know " + std::string(opcode));
  return instruction;
}

Type type_named(std::string_view word) {
  static const Names<Type::Kind> kKinds = {{"b", Type::unsigned_integer},
                                           {"u", Type::unsigned_integer},
                                           {"s", Type::signed_integer},
                                           {"f", Type::ieee},
                                           {"bf", Type::bfloat}};
  static const Names<int> kWidths = {{"8", 8}, {"16", 16}, {"32", 32}, {"64", 64}};
  if (word == "pred") return {Type::unsigned_integer, 1};
  const size_t digits = word.find_first_of("1368");
  Type type;
  if (digits != word.npos && look_up(kKinds, word.substr(0, digits), type.kind)) {
    look_up(kWidths, word.substr(digits), type.bits);
  }
  return type;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (size_t start = text.find_first_not_of(separators); start != text.npos;) {
    const size_t end = text.find_first_of(separators, start);
    pieces.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return pieces;
}

}  // namespace ptx
