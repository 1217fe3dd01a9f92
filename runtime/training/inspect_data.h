// Runs --check-data and --print-examples on the data that the flags name.
#pragma once

#include "runtime/training/options.h"

namespace meshc::runtime {

/// Returns whether the data is good.
bool inspect_data(const Program& program, const Options& options);

}  // namespace meshc::runtime
