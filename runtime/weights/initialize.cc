#include "runtime/weights/initialize.h"

#include <string>
#include <vector>

#include "runtime/tensors/random.h"
#include "runtime/tensors/transfer.h"
#include "runtime/weights/stored.h"

namespace meshc::runtime {

void initialize_variables(const Program& program, const GivenWeights* given, uint64_t seed,
                          int rank, Device& device, World& world) {
  Transfer transfer(device);
  for (const Variable& variable : program.variables) {
    std::vector<const StoredTensor*> tensors;
    for (const std::string& name : stored_names(variable)) {
      tensors.push_back(given != nullptr && variable.is_parameter ? given->find(name) : nullptr);
    }
    const int64_t tensor_elements = whole_elements(variable.shape) / std::ssize(tensors);
    const uint64_t stream = stream_for(seed, Purpose::initial_values, variable.name);
    const auto fill = [&](const Run& run, void* values) {
      auto* out = static_cast<float*>(values);
      if (const StoredTensor* tensor = tensors[run.item]) {
        given->read(*tensor, run.first, run.count, out);
      } else {
        draw(variable.initializer, stream, run.item * tensor_elements + run.first, run.count, out);
      }
      world.report_progress();
    };
    transfer.upload(variable.offset, slice_of(variable, program.mesh, rank), fill);
  }
}

}  // namespace meshc::runtime
