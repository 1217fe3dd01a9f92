#include "runtime/base/program.h"

#include <algorithm>

#include "runtime/base/messages.h"

namespace meshc::runtime {

bool Program::has_base() const { return std::ranges::any_of(variables, &Variable::is_base); }

const Function* find_function(const Program& program, std::string_view name) {
  const auto found = std::ranges::find(program.functions, name, &Function::name);
  return found == program.functions.end() ? nullptr : &*found;
}

const Function& function_named(const Program& program, std::string_view name) {
  const Function* function = find_function(program, name);
  if (function == nullptr) fail("this build of {} has no function '{}'", program.model, name);
  return *function;
}

const Output* find_output(const Function& function, Output::Kind kind) {
  const auto found = std::ranges::find(function.outputs, kind, &Output::kind);
  return found == function.outputs.end() ? nullptr : &*found;
}

std::vector<Output> outputs_of(const Function& function, Output::Kind kind) {
  std::vector<Output> outputs = function.outputs;
  std::erase_if(outputs, [&](const Output& output) { return output.kind != kind; });
  return outputs;
}

int example_rank(const Function& function) {
  int rank = 0;
  for (const Input& input : function.inputs) rank = std::max(rank, input.example_rank);
  return rank;
}

}  // namespace meshc::runtime
