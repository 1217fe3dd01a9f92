// Gives a device's variables their first values.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/base/program.h"
#include "runtime/base/tensors/slice.h"
#include "runtime/engine/device/device.h"
#include "runtime/engine/weights/given_weights.h"

namespace meshc::runtime {

/// A parameter's values come from `given`, which may be null, where it has them. Every other value
/// depends on the seed, the variable's name and its index in the whole tensor, and so on no layout.
class FirstValues {
 public:
  FirstValues(const Variable& variable, const GivenWeights* given, uint64_t seed);

  void read(const Run& run, float* out) const;

 private:
  const Initializer& initializer_;
  const GivenWeights* given_;
  std::vector<const StoredTensor*> tensors_;
  int64_t tensor_elements_;
  uint64_t stream_;
};

/// The arena must not have been written yet.
void initialize_variables(const Program& program, const GivenWeights* given, uint64_t seed,
                          int rank, Device& device, World& world);

}  // namespace meshc::runtime
