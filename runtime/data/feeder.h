// Gives one device its slices of each step's inputs, reading no more of the data than those.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/data/dataset.h"
#include "runtime/device.h"
#include "runtime/tensors/slice.h"
#include "runtime/tensors/transfer.h"

namespace meshc::runtime {

class Feeder {
 public:
  Feeder(const Program& program, const Dataset& data, int rank, Device& device);

  /// Allocates nothing after the first call.
  void feed(int64_t step);

 private:
  const Program* program_;
  const Dataset* data_;
  std::vector<Slice> slices_;  ///< By input.
  Transfer transfer_;
};

}  // namespace meshc::runtime
