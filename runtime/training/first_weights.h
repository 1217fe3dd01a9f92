// The weights of a job that resumes from no checkpoint.
#pragma once

#include <memory>

#include "runtime/engine/weights/given_weights.h"
#include "runtime/training/options.h"

namespace meshc::runtime {

/// Null without --init. Throws if the job would pass untrained weights off as trained ones, or put
/// them in the place of such. All processes call this.
std::unique_ptr<GivenWeights> open_first_weights(const Program& program, const Options& options,
                                                 World& world);

}  // namespace meshc::runtime
