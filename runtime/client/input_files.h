// The files that a job reads.
#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "runtime/client/common_options.h"
#include "runtime/data/dataset.h"
#include "runtime/engine/weights/given_weights.h"

namespace meshc::runtime {

/// The weights of --init. All processes call this, and throw unless they have the same.
std::unique_ptr<GivenWeights> open_given_weights(const Program& program,
                                                 const CommonOptions& options, World& world);

/// All that no output may replace. Any of `data` may be null.
std::vector<std::string> input_files(const CommonOptions& options,
                                     std::initializer_list<const Dataset*> data);

/// What a checkpoint records in place of the base parameters. Empty if there are none.
Facts base_facts(const Program& program, const CommonOptions& options, World& world);

}  // namespace meshc::runtime
