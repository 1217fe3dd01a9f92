// One run of training, from reading the inputs to publishing the outputs.
#pragma once

#include "runtime/engine/device/device.h"
#include "runtime/training/options.h"

namespace meshc::runtime {

/// `target` has been prepared, and `world` has one process, or one for each device. Returns the
/// exit status, or throws at the first fault.
int run_job(const Program& program, Target& target, Options options, World& world);

}  // namespace meshc::runtime
