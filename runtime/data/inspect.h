// What --check-data and --print-examples do. Neither needs a device.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "runtime/data/dataset.h"

namespace meshc::runtime {

/// The first file with each digest.
using FilesSeen = std::map<uint64_t, std::string>;

/// Reads every row and prints what the files hold. Returns whether a job could use them.
bool check_data(const std::vector<Input>& inputs, const DataOptions& options, Pass pass,
                FilesSeen& seen);

/// Prints the first examples of the stream, one JSON object a line.
void print_examples(const std::vector<Input>& inputs, const DataOptions& options, uint64_t seed,
                    Pass pass, int64_t count);

}  // namespace meshc::runtime
