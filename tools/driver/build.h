#pragma once

#include <filesystem>

#include "meshc/check.h"
#include "passes/generate/target.h"
#include "tools/driver/model_source.h"
#include "tools/driver/options.h"

namespace meshc {

/// Throws std::invalid_argument for an unknown `--arch`.
std::unique_ptr<CodeTarget> makeTarget(const Options& options);

/// The files that a result is made from.
std::vector<std::string> inputFiles(const Options& options, const ModelSource& source);

/// Where the path given to `option` leads: a symbolic link is followed, not replaced. Throws
/// Failure if writing a file there, or a bundle's folder, would destroy one of `inputs`.
std::filesystem::path checkedOutput(const char* option, const std::string& given,
                                    const std::vector<std::string>& inputs, bool isFolder = false);

/// Runs a command that writes to `-o`, and reports its Failure or its trouble with files.
Report writeOutput(const Options& options, llvm::function_ref<void(Report&)> write);

/// `meshc build`. The output is replaced only by a whole result.
Report buildModel(const Options& options);

/// Takes a scheduled module apart. Throws Failure.
void writeExecutable(mlir::ModuleOp module, const Options& options, const std::string& path);

}  // namespace meshc
