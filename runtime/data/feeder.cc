#include "runtime/data/feeder.h"

#include <functional>

namespace meshc::runtime {

Feeder::Feeder(const Program& program, const Dataset& data, int rank, Device& device)
    : program_(&program), data_(&data), transfer_(device) {
  for (const Input& input : program.inputs) {
    slices_.emplace_back(input.shape, input.example_rank, program.mesh, rank);
  }
}

void Feeder::feed(int64_t step) {
  for (int input = 0; input < std::ssize(slices_); ++input) {
    const auto fill = [&](const Run& run, void* values) {
      data_->read(input, step, run.item, run.first, run.count, values);
    };
    transfer_.upload(program_->inputs[input].offset, slices_[input], std::cref(fill));
  }
}

}  // namespace meshc::runtime
