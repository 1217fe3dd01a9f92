#pragma once

#include "passes/schedule/summary.h"
#include "tools/check/validation.h"

namespace meshc {

/// Validates, and adds each finding with its fixes to `report`.
Validation diagnose(ModelSource& source, const Options& options, Report& report);

/// Compiles a valid layout up to its schedule, and adds its costs and any broken limit to `report`.
mlir::OwningOpRef<mlir::ModuleOp> compileAndMeasure(const Validation& validation,
                                                    const Options& options, Report& report);

/// `meshc check` of one model. Throws Failure.
void checkModel(ModelSources& sources, const Options& options, Report& report);

}  // namespace meshc
