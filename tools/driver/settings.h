#pragma once

#include "ir/dsl/record.h"
#include "tools/driver/options.h"

namespace meshc {

/// Reads `--set` and `--config`. Throws Failure, and std::invalid_argument for wrong usage.
Settings readSettings(const Options& options);

}  // namespace meshc
