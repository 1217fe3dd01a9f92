#pragma once

#include "passes/schedule/summary.h"
#include "tools/check/validation.h"
#include "tools/estimate/hardware.h"

namespace meshc {

/// Validates, and adds each finding with its fixes to `report`.
Validation diagnose(ModelSource& source, const Options& options, Report& report);

/// The training step of a valid layout, scheduled as it would be for `hardware`'s kind of device.
mlir::OwningOpRef<mlir::ModuleOp> scheduleFor(const Hardware& hardware,
                                              const Validation& validation);

/// Compiles a valid layout up to its schedule, and adds its costs and any broken limit to `report`.
mlir::OwningOpRef<mlir::ModuleOp> compileAndMeasure(const Validation& validation,
                                                    const Options& options, Report& report);

/// `meshc check` of one model. Throws Failure.
void checkModel(ModelSources& sources, const Options& options, Report& report);

/// The files that a result is made from.
std::vector<std::string> inputFiles(const Options& options, const ModelSource& source);

}  // namespace meshc
