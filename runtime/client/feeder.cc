#include "runtime/client/feeder.h"

#include <algorithm>

namespace meshc::runtime {

Feeder::Feeder(const Program& program, const Dataset& data, int rank, Device& device)
    : program_(&program), data_(&data), device_(&device) {
  for (int input = 0; input < std::ssize(program.inputs); ++input) {
    const Input& own = program.inputs[input];
    const Slice slice(own.shape, own.example_rank, program.mesh, rank);
    slices_.emplace_back(slice.elements());
    slice.for_each_run(0, slice.elements(),
                       [&](const Run& run) { pieces_.push_back({input, run}); });
  }
  std::ranges::stable_sort(pieces_, {}, [](const Piece& piece) { return piece.run.item; });
}

void Feeder::feed(int64_t step) {
  {
    const auto turn = data_->take_turn();
    for (const auto& [input, run] : pieces_) {
      data_->read(input, step, run.item, run.first, run.count, &slices_[input][run.local]);
    }
  }
  for (size_t input = 0; input < slices_.size(); ++input) {
    device_->write(program_->inputs[input].offset, slices_[input].data(),
                   std::ssize(slices_[input]) * int64_t{sizeof(int32_t)});
  }
}

}  // namespace meshc::runtime
