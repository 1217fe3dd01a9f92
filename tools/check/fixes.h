#pragma once

#include "tools/check/validation.h"

namespace meshc {

/// Fixes that cure `finding`, and every error of `validation` with it. Each has been checked.
std::vector<Fix> findFixes(ModelSource& source, const Options& options,
                           const Validation& validation, const Finding& finding);

}  // namespace meshc
