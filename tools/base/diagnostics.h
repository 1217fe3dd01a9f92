// Helpers for making diagnostics.
#pragma once

#include "meshc/check.h"
#include "passes/compile/compile.h"
#include "tools/base/text.h"

namespace meshc {

/// Thrown for a fault after which nothing more can be checked.
struct Failure {
  Diagnostic diagnostic;
};

/// What `work` reports, followed by its Failure if it throws one.
Report reportOf(const std::string& name, llvm::function_ref<void(Report&)> work);

/// Points `diagnostic` at the model's own line, with a note for each library call below it.
Diagnostic at(mlir::Location location, Diagnostic diagnostic);
Diagnostic at(const std::string& file, int64_t line, int64_t column, Diagnostic diagnostic);

/// Runs phases of the pipeline, and throws Failure with the first error of a pass.
void runPhases(mlir::ModuleOp module, Phase first, Phase last);

/// The one of `names` that `typed` is probably a misspelling of.
std::optional<std::string> closestName(llvm::StringRef typed, llvm::ArrayRef<std::string> names);
/// "did you mean ...?", or else the list of `names`.
std::string suggest(llvm::StringRef typed, llvm::ArrayRef<std::string> names, llvm::StringRef kind);

}  // namespace meshc
