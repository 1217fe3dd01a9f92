// Keeps a command's output from destroying its inputs.
#pragma once

#include <filesystem>
#include "llvm/ADT/STLFunctionalExtras.h"
#include "tools/options/options.h"

namespace meshc {

/// Where the path given to `option` leads: a symbolic link is followed, not replaced. Throws
/// Failure if writing a file there, or a bundle's folder, would destroy one of `inputs`.
std::filesystem::path checkedOutput(const char* option, const std::string& given,
                                    const std::vector<std::string>& inputs, bool isFolder = false);

/// Runs a command that writes to `-o`, and throws its trouble with files as a Failure.
void writeOutput(const Options& options, llvm::function_ref<void()> write);

}  // namespace meshc
