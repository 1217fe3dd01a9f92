// Gives a device's variables their first values.
#pragma once

#include <cstdint>

#include "runtime/base/program.h"
#include "runtime/engine/device/device.h"
#include "runtime/engine/weights/given_weights.h"

namespace meshc::runtime {

/// Parameters come from `given`, which may be null, where it has them. Every other value depends on
/// the seed, the variable's name and its index in the whole tensor, and so on no layout.
/// The arena must not have been written yet.
void initialize_variables(const Program& program, const GivenWeights* given, uint64_t seed,
                          int rank, Device& device, World& world);

}  // namespace meshc::runtime
