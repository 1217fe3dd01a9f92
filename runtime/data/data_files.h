// From the paths of --data to files.
#pragma once

#include <string>
#include <vector>

namespace meshc::runtime {

/// Replaces each folder by the files in it, sorted by name, without hidden, `_*` and schema files.
/// A Megatron pair, however it is named, is listed by its .idx.
std::vector<std::string> list_data_files(const std::vector<std::string>& paths);

/// Those files, and any others that are read with them.
std::vector<std::string> with_companions(const std::vector<std::string>& files);

/// Whether that list, for `folder`, would take in what is written at `path`, which need not exist.
bool would_be_listed(const std::string& path, const std::string& folder);

}  // namespace meshc::runtime
