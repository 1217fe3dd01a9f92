// Findings on microbatches, pipelines, ZeRO and recomputation.
#pragma once

#include "tools/check/validation.h"

namespace meshc {

/// Each comes with the changes that may cure it.
std::vector<Finding> findStrategyErrors(const Validation& validation, const Options& options,
                                        const named::Padding& padding);

/// Of strategies that are asked for, but have nothing to work on.
std::vector<Finding> findIdleStrategies(const Validation& validation, const Options& options);

}  // namespace meshc
