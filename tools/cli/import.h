#pragma once

#include "meshc/check.h"
#include "tools/options/options.h"

namespace meshc {

/// `meshc import`. The result says what it has found and written. Throws Failure.
std::string importModel(const Options& options, Report& report);

}  // namespace meshc
