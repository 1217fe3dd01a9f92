// From the paths of --data to sources.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/data/recipes/recipe.h"
#include "runtime/data/source.h"

namespace meshc::runtime {

/// Replaces each folder by the files in it, sorted by name, without hidden, `_*` and schema files.
/// A Megatron pair, however it is named, is listed by its .idx.
std::vector<std::string> list_data_files(const std::vector<std::string>& paths);

/// Those files, and any others that are read with them.
std::vector<std::string> with_companions(const std::vector<std::string>& files);

/// Whether that list, for `folder`, would take in what is written at `path`, which need not exist.
bool would_be_listed(const std::string& path, const std::string& folder);

/// Picks the format by the file's extension, in any letter case, or else by its first bytes.
/// `first_row` counts the rows of the tables before it.
std::unique_ptr<Source> open_data_file(const std::string& path, DataContext& context,
                                       int64_t first_row);

}  // namespace meshc::runtime
