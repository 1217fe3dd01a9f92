#pragma once

#include "tools/check/validation.h"
#include "tools/estimate/simulate.h"

namespace meshc {

/// What `--hardware` names, or else a built-in that suits the target. Throws Failure.
Hardware hardwareOf(const Options& options);

/// The training step of a valid layout, scheduled as it would be for `hardware`'s kind of device.
mlir::OwningOpRef<mlir::ModuleOp> scheduleFor(const Hardware& hardware,
                                              const Validation& validation);

Costs::Estimate estimate(named::ProgramOp scheduled, const Hardware& hardware, ModelSource& source,
                         const Options& options, Timeline* timeline = nullptr);

}  // namespace meshc
