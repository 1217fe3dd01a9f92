#include "runtime/weights/parameter_writer.h"

#include <map>
#include <string>
#include <vector>

#include "runtime/tensors/transfer.h"
#include "runtime/tensors/values.h"
#include "runtime/weights/stored.h"

namespace meshc::runtime {
namespace {

std::map<std::string, std::vector<int64_t>> stored_shapes(const Program& program) {
  std::map<std::string, std::vector<int64_t>> shapes;
  for (const Variable& variable : program.variables) {
    if (!variable.is_parameter) continue;
    for (const std::string& name : stored_names(variable)) shapes[name] = variable.stored_shape;
  }
  return shapes;
}

}  // namespace

ParameterWriter::ParameterWriter(const Program& program, int64_t Variable::* place,
                                 const AtomicFile& file)
    : program_(&program), place_(place), writer_(file, stored_shapes(program)) {}

void ParameterWriter::write_share(int rank, Device& device) const {
  Transfer transfer(device);
  for (const Variable& variable : program_->variables) {
    const Slice slice = slice_of(variable, program_->mesh, rank);
    if (!variable.is_parameter || !slice.is_first_replica()) continue;
    const std::vector<std::string> names = stored_names(variable);
    transfer.download(variable.*place_, slice, [&](const Run& run, const void* bytes) {
      const auto* values = static_cast<const float*>(bytes);
      // No later step looks at the result of the last update.
      if (find_non_finite(values, run.count) < run.count) {
        throw Error("training diverged: '" + names[run.item] +
                    "' is not finite, so nothing was saved; try a lower --lr");
      }
      writer_.write(names[run.item], run.first, run.count, values);
    });
  }
}

}  // namespace meshc::runtime
