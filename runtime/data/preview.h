// What --check-data says of the first examples, as the model gets them.
#pragma once

#include <vector>

#include "runtime/data/dataset.h"

namespace meshc::runtime {

/// For a model that shifts its labels itself, and so would learn the token after the next.
void warn_of_shifted_labels(const std::vector<Input>& inputs, const Dataset& data);

/// Prints the first example as text, with the tokens that count marked, if there is a tokenizer.
void show_example(const std::vector<Input>& inputs, const DataOptions& options,
                  const Dataset& data);

}  // namespace meshc::runtime
