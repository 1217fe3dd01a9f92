// From a scheduled module to a program for `--target`.
#pragma once

#include <memory>

#include "passes/generate/target.h"
#include "tools/options/options.h"

namespace meshc {

/// Throws std::invalid_argument for an unknown `--arch`.
std::unique_ptr<CodeTarget> makeTarget(const Options& options);
inline void checkArch(const Options& options) { makeTarget(options); }

/// Takes the module apart. With a `prefix` for its functions, it is a library. Throws Failure.
void writeExecutable(mlir::ModuleOp module, const Options& options, const std::string& path,
                     const std::string& prefix = "");

}  // namespace meshc
