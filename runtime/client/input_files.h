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

/// Where the given weights have their tokenizer, and the names of their labels.
void tell_data_of_weights(CommonOptions& options);

/// A classifier's, by id: those of the training `data`, which may be null, or else those saved.
std::vector<std::string> label_names(const CommonOptions& options, const Dataset* data);

/// All that no output may replace. Any of `data` may be null.
std::vector<std::string> input_files(const CommonOptions& options,
                                     std::initializer_list<const Dataset*> data);

/// What a checkpoint records in place of the base parameters. Empty if there are none.
Facts base_facts(const Program& program, const CommonOptions& options, World& world);

}  // namespace meshc::runtime
