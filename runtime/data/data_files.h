// From the paths of --data to files.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace meshc::runtime {

struct FileList {
  /// A Megatron pair, however it is named, is listed by its .idx.
  std::vector<std::string> files;
  /// What was left out of folders: documents and the like, and the files of an evaluation.
  std::vector<std::string> no_data, held_out;
};

/// Replaces each folder by the data files in it, sorted by name. A folder loses the files that
/// `eval_paths` reach, unless they reach the whole folder. A file that is named always stays.
FileList list_data_files(const std::vector<std::string>& paths,
                         const std::vector<std::string>& eval_paths = {});

/// Two of the files that hold the same bytes, if there are any.
std::optional<std::pair<std::string, std::string>> find_repeated_file(
    const std::vector<std::string>& files);

/// Those files, and any others that are read with them.
std::vector<std::string> with_companions(const std::vector<std::string>& files);

/// Whether that list, for `folder`, would take in what is written at `path`, which need not exist.
bool would_be_listed(const std::string& path, const std::string& folder);

}  // namespace meshc::runtime
