#pragma once

#include "meshc/check.h"
#include "tools/estimate/simulate.h"
#include "tools/load/model_source.h"

namespace meshc {

/// What `--hardware` names, or else a built-in that suits the target. Throws Failure.
Hardware hardwareOf(const Options& options);

Costs::Estimate estimate(named::FunctionOp scheduled, const Hardware& hardware, ModelSource& source,
                         const Options& options, Timeline* timeline = nullptr);

}  // namespace meshc
