// From the paths of --data to sources.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/data/source.h"

namespace meshc::runtime {

/// Replaces each folder by the files in it, sorted by name, without hidden, `_*` and schema files.
std::vector<std::string> list_data_files(const std::vector<std::string>& paths);

/// Whether that list, for `folder`, would take in what is written at `path`, which need not exist.
bool would_be_listed(const std::string& path, const std::string& folder);

/// Picks the format by the file's extension, in any letter case.
std::unique_ptr<Source> open_data_file(const std::string& path, const std::vector<Input>& inputs,
                                       const DataOptions& options);

}  // namespace meshc::runtime
