// What --check-data and --print-examples do. Neither needs a device.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/data/dataset.h"

namespace meshc::runtime {

/// The first file with each digest.
using FilesSeen = std::map<uint64_t, std::string>;

/// Reads every row and prints what the files hold. Returns the data as a job would open it, or null
/// once it has printed the first fault of each bad file. Throws for a fault of the whole.
std::unique_ptr<Dataset> check_data(const std::vector<Input>& inputs, const DataOptions& options,
                                    Pass pass, FilesSeen& seen);

/// Prints the first examples of the stream, one JSON object a line.
void print_examples(const std::vector<Input>& inputs, const DataOptions& options, uint64_t seed,
                    Pass pass, int64_t count);

}  // namespace meshc::runtime
