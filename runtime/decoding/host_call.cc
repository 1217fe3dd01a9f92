#include "runtime/decoding/host_call.h"

#include <algorithm>

#include "runtime/engine/overflow.h"

namespace meshc::runtime {

HostCall::HostCall(Engine& engine, const Function& function)
    : engine_(engine), function_(function) {
  for (const Input& input : function.inputs) inputs_.emplace_back(whole_elements(input.shape));
  for (const Output& output : function.outputs) outputs_.emplace_back(whole_elements(output.shape));
}

void HostCall::set(std::string_view input, int64_t index, int32_t word) {
  const auto found = std::ranges::find(function_.inputs, input, &Input::name);
  if (found != function_.inputs.end()) inputs_[found - function_.inputs.begin()][index] = word;
}

void HostCall::run(const StepScalars& scalars) {
  bool has_overflowed = false;
  engine_.run(function_.name, [&](Invocation& call) {
    call.bind_inputs([&](std::span<const Invocation::Piece> pieces) {
      for (const auto& [input, run, values] : pieces) {
        const int64_t first = run.item * row_length(function_.inputs[input]) + run.first;
        std::copy_n(&inputs_[input][first], run.count, static_cast<int32_t*>(values));
      }
    });
    call.start(scalars);
    call.wait();
    for (size_t i = 0; i < outputs_.size() && call.rank() == engine_.devices().first_rank(); ++i) {
      const Output& output = function_.outputs[i];
      if (output.kind == Output::Kind::overflow) {
        has_overflowed = call.read_scalar(output) > 0;
        continue;
      }
      const int64_t width = whole_elements(row_shape(output, function_));
      call.read_slice(output, [&](const Run& run, const void* values) {
        std::copy_n(static_cast<const int32_t*>(values), run.count,
                    &outputs_[i][run.item * width + run.first]);
      });
    }
  });
  for (std::vector<int32_t>& input : inputs_) std::ranges::fill(input, 0);
  engine_.world().report_progress();
  if (has_overflowed) throw Overflow("in decoding");
}

std::span<const int32_t> HostCall::output(std::string_view name) const {
  return outputs_[std::ranges::find(function_.outputs, name, &Output::name) -
                  function_.outputs.begin()];
}

}  // namespace meshc::runtime
