// One run of training, from reading the inputs to publishing the outputs.
#pragma once

#include "runtime/device.h"
#include "runtime/training/options.h"

namespace meshc::runtime {

/// `target` has been prepared. Throws at the first fault.
void run_job(const Program& program, Target& target, const Options& options);

}  // namespace meshc::runtime
