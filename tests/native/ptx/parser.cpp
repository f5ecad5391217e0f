// From the text of a kernel, and of the functions that it calls, to a Program.
#include <map>
#include <span>
#include <unordered_map>

#include "opcodes.h"

namespace ptx {
namespace {

using Text = std::string_view;

constexpr Text kBlank = " \t\n";
constexpr Text kPunctuation = " \t\n,(){}[]|";

// Removes `count` characters from the front of `text`, and returns them.
Text take(Text& text, size_t count) {
  const Text front = text.substr(0, count);
  text.remove_prefix(front.size());
  return front;
}

// Removes the next label or statement from `body`. It is empty at the end.
Text take_statement(Text& body) {
  while (true) {
    // Braces between statements only limit the scope of names, which the latest declaration has.
    take(body, body.find_first_not_of(" \t\n;{}"));
    if (!body.starts_with("//")) break;
    take(body, body.find('\n'));
  }
  return take(body, body.starts_with('$') ? body.find(':') + 1 : body.find(';'));
}

uint64_t number(Text text) {
  const bool float_bits = text.starts_with("0f") || text.starts_with("0d");
  return std::stoull(std::string(text.substr(float_bits ? 2 : 0)), nullptr, float_bits ? 16 : 0);
}

struct Variable {
  uint64_t address = 0, bytes = 0;
};

struct Function {
  Text body;
  std::vector<Variable> parameters;  // the result comes first
  std::unordered_map<Text, Variable> variables;
  std::unordered_map<Text, int> registers = {
      {"%tid.x", kThreadX}, {"%ctaid.x", kBlockX}, {"%ctaid.y", kBlockY}, {"%nctaid.x", kGridX}};
};

class Parser {
 public:
  explicit Parser(Text module) : module_(module) {}

  Program parse(Text kernel) {
    function_named(kernel);
    // Parsing a body may add to the list.
    for (size_t i = 0; i < names_.size(); ++i) parse_body(names_[i]);
    for (const auto& [index, label] : jumps_) {
      program_.code[index].sources.push_back({kZero, labels_.at(label)});
    }
    return std::move(program_);
  }

 private:
  // A function's first mention gives its parameters their places, and queues its body.
  Function& function_named(Text name) {
    if (functions_.contains(name)) return functions_[name];
    Function& function = functions_[name];
    names_.push_back(name);
    const size_t at = module_.find(' ' + std::string(name) + '(');
    if (at == Text::npos) throw Fault("the PTX does not define " + std::string(name));
    const size_t start = module_.rfind('\n', at);
    const size_t open = module_.find("\n{", at);
    function.body = module_.substr(open, module_.find("\n\n}\n", open) - open);
    const Text header = module_.substr(start, open - start);
    const bool is_kernel = names_.size() == 1;
    for (Text piece : split(header, "(),")) {
      take(piece, piece.find_first_not_of(kBlank));
      if (!piece.starts_with(".param")) continue;
      function.parameters.push_back(
          is_kernel ? declare(function, piece, kArgumentWindow, program_.argument_bytes)
                    : declare(function, piece, kLocalWindow, program_.local_bytes));
    }
    return function;
  }

  // A declaration reads like ".local .align 8 .b8 name[24]".
  static Variable declare(Function& function, Text declaration, uint64_t window, uint64_t& used) {
    constexpr uint64_t kAlignment = 16;
    auto words = split(declaration, kPunctuation);
    uint64_t count = 1;
    if (declaration.find('[') != Text::npos) {
      count = number(words.back());
      words.pop_back();
    }
    const uint64_t start = (used + kAlignment - 1) / kAlignment * kAlignment;
    const uint64_t bytes = count * type_named(words[words.size() - 2].substr(1)).bytes();
    used = start + bytes;
    return function.variables[words.back()] = {window + start, bytes};
  }

  // Shared memory that several kernels use is declared outside them.
  void declare_outer(Function& function, Text name) {
    const size_t at = module_.find(' ' + std::string(name) + '[');
    Text rest = module_.substr(module_.rfind('\n', at));
    const Text declaration = take_statement(rest);
    if (!declaration.starts_with(".shared")) {
      throw Fault("the interpreter does not know the variable " + std::string(name));
    }
    declare(function, declaration, kSharedWindow, program_.shared_bytes);
  }

  void parse_body(Text name) {
    Function& function = functions_[name];
    labels_[name] = program_.code.size();
    for (Text body = function.body, text; !(text = take_statement(body)).empty();) {
      if (text.starts_with('$')) {
        labels_[text.substr(0, text.size() - 1)] = program_.code.size();
      } else if (text.starts_with(".shared")) {
        declare(function, text, kSharedWindow, program_.shared_bytes);
      } else if (text.starts_with(".local") || text.starts_with(".param")) {
        declare(function, text, kLocalWindow, program_.local_bytes);
      } else if (!text.starts_with(".reg") && !text.starts_with(".pragma")) {
        parse_instruction(function, text);
      }
    }
  }

  void parse_instruction(Function& function, Text text) {
    Text rest = text;
    const Text guard = rest.starts_with('@') ? take(rest, rest.find(' ') + 1) : "";
    Instruction instruction = decode_opcode(take(rest, rest.find_first_of(kBlank)));
    instruction.text = text;
    if (!guard.empty()) {
      instruction.guard = register_named(function, split(guard, "@! ")[0]);
      instruction.guard_value = !guard.starts_with("@!");
    }
    const auto words = split(rest, kPunctuation);
    if (instruction.op == Op::call) return parse_call(function, instruction, words);
    if (instruction.op == Op::bra) return add_jump(instruction, words[0]);

    // Unless it is an address, the first operand is the result, or a list like "{a, b}" or "a|b".
    size_t results = 0;
    take(rest, rest.find_first_not_of(kBlank));
    if (!rest.starts_with('[') && instruction.op != Op::bar) {
      results =
          split(take(rest, rest.find(rest.starts_with('{') ? '}' : ',')), kPunctuation).size();
    }
    for (size_t i = 0; i < words.size(); ++i) {
      if (i < results) {
        instruction.results.push_back(register_named(function, words[i]));
      } else {
        instruction.sources.push_back(operand(function, words[i]));
      }
    }
    program_.code.push_back(std::move(instruction));
  }

  // The words are the variable for the result, if any, the callee, and the arguments' variables.
  // The call becomes copies of the arguments, a jump that remembers its origin, and a copy back.
  void parse_call(Function& caller, const Instruction& call, std::vector<Text> words) {
    const size_t results = caller.variables.contains(words[0]) ? 1 : 0;
    const Text name = words[results];
    words.erase(words.begin() + static_cast<int>(results));
    const auto parameters = function_named(name).parameters;
    for (size_t i = results; i < words.size(); ++i) {
      add_copy(call, caller.variables.at(words[i]), parameters[i]);
    }
    add_jump(call, name);
    if (results > 0) add_copy(call, parameters[0], caller.variables.at(words[0]));
  }

  void add_copy(const Instruction& call, Variable from, Variable to) {
    const int temporary = program_.registers++;
    Instruction load = call;
    load.op = Op::ld;
    load.type = load.source_type = type_named("b8");
    Instruction store = load;
    store.op = Op::st;
    load.results = {temporary};
    for (uint64_t i = 0; i < from.bytes; ++i) {
      load.sources = {{kZero, from.address + i}};
      store.sources = {{kZero, to.address + i}, {temporary, 0}};
      program_.code.insert(program_.code.end(), {load, store});
    }
  }

  void add_jump(const Instruction& instruction, Text label) {
    jumps_.emplace_back(program_.code.size(), label);
    program_.code.push_back(instruction);
  }

  int register_named(Function& function, Text name) {
    const auto [entry, is_new] = function.registers.try_emplace(name, program_.registers);
    program_.registers += is_new ? 1 : 0;
    return entry->second;
  }

  // A number, or a register or variable with an optional "+number".
  Operand operand(Function& function, Text word) {
    if (word.starts_with('-') || isdigit(word[0]) != 0) return {kZero, number(word)};
    const Text name = take(word, word.find('+'));
    const uint64_t offset = word.empty() ? 0 : number(word.substr(1));
    if (name.starts_with("_Z") && !function.variables.contains(name)) declare_outer(function, name);
    const auto variable = function.variables.find(name);
    if (variable != function.variables.end()) return {kZero, variable->second.address + offset};
    return {register_named(function, name), offset};
  }

  Text module_;
  Program program_;
  std::map<Text, Function> functions_;
  std::vector<Text> names_;  // of the functions, in the order of their code
  std::unordered_map<Text, uint64_t> labels_;
  std::vector<std::pair<size_t, Text>> jumps_;
};

}  // namespace

Program parse_kernel(Text module, Text name) { return Parser(module).parse(name); }

}  // namespace ptx
