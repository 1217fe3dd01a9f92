#pragma once

#include "ir/dsl/record.h"
#include "tools/options/options.h"

namespace meshc {

/// The names and values of `--set`. Throws std::invalid_argument.
std::map<std::string, std::string> readOverrides(const Options& options);

/// Those, and `--config`. Throws Failure too.
Settings readSettings(const Options& options);

/// The built-in model that serves the config at this path. Throws Failure.
std::string builtInFor(const std::string& config);

}  // namespace meshc
