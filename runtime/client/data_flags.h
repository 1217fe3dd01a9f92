// The flags that say which data an executable reads, and how.
#pragma once

#include <string>
#include <vector>

#include "runtime/base/together.h"
#include "runtime/client/flags.h"
#include "runtime/data/dataset.h"

namespace meshc::runtime {

void add_column_flag(Flags& flags, const std::vector<Input>& inputs, DataOptions& data);

/// For the data that feeds `function`. Returns --data.
Flag add_data_flags(Flags& flags, const Function& function, DataOptions& data);

void check_data_paths(const std::string& flag, const std::vector<std::string>& paths);

/// The flags that decide what `data` makes of its files.
Facts reading_facts(const DataOptions& options, const Dataset& data);

}  // namespace meshc::runtime
