// Gives one device its slices of each step's inputs, reading no more of the data than those.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/base/tensors/slice.h"
#include "runtime/data/dataset.h"
#include "runtime/engine/device/device.h"

namespace meshc::runtime {

class Feeder {
 public:
  Feeder(const Program& program, const Dataset& data, int rank, Device& device);

  /// Allocates nothing unless the data must be decoded.
  void feed(int64_t step);

 private:
  struct Piece {
    int input;
    Run run;
  };

  const Program* program_;
  const Dataset* data_;
  Device* device_;
  std::vector<Piece> pieces_;                 ///< By example, so that each is made once.
  std::vector<std::vector<int32_t>> slices_;  ///< By input. Their padding stays zero.
};

}  // namespace meshc::runtime
