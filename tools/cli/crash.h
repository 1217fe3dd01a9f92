// Outlives a crash of meshc itself, so that the crash can still be reported.
#pragma once

#include <string>

#include "llvm/ADT/STLFunctionalExtras.h"

namespace meshc {

/// Runs `work` in a child process, and gives its exit status in both processes. If the child
/// crashes, the parent gives that of `report`, which is told the cause.
int runSupervised(llvm::function_ref<int()> work,
                  llvm::function_ref<int(const std::string& cause)> report);

}  // namespace meshc
