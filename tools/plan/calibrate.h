#pragma once

#include "meshc/check.h"
#include "tools/options/options.h"

namespace meshc {

/// Times a small model on this machine, and writes the hardware file that explains those times.
/// Throws Failure.
void calibrate(const Options& options, Report& report);

}  // namespace meshc
