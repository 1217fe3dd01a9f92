#pragma once

#include "meshc/check.h"
#include "passes/generate/target.h"
#include "tools/driver/options.h"

namespace meshc {

/// Throws std::invalid_argument for an unknown `--arch`.
std::unique_ptr<CodeTarget> makeTarget(const Options& options);

/// `meshc build`. The output is replaced only by a whole result.
Report buildModel(const Options& options);

/// Takes a scheduled module apart. Throws Failure.
void writeExecutable(mlir::ModuleOp module, const Options& options, const std::string& path);

}  // namespace meshc
