#pragma once

#include "passes/generate/description.h"

namespace meshc {

/// Prints the statement, and adds to `description` what a device prepares for it.
void printLibraryCall(const named::Call& call, const CodeTarget& target, Description& description,
                      CodeWriter& out);

}  // namespace meshc
