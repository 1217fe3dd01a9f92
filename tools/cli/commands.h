#pragma once

#include "tools/options/options.h"

namespace meshc {

/// Runs `meshc`. Returns 0, 1 if the model, layout or files are at fault, or 2 for wrong usage.
int runCommand(const Arguments& arguments);

}  // namespace meshc
