// Tokenized text as the table of ids that a model's inputs read.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/data/text/text_inputs.h"

namespace meshc::runtime {

/// `stored` was made from the file `path`. `label_names` are by id.
std::unique_ptr<Table> open_text_columns(const std::string& stored, const std::string& path,
                                         const TextInputs& inputs, const DataOptions& options,
                                         const std::vector<std::string>& label_names);

}  // namespace meshc::runtime
