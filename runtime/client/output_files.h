// Checks the files that a job will write before it does any work.
#pragma once

#include <string>
#include <vector>

namespace meshc::runtime {

struct OutputFile {
  std::string flag;
  std::string path;
  void (*prove_writable)(const std::string& path);
  bool is_shared = false;  ///< All processes write it.
};

/// Throws unless each can be written, and is neither one of `inputs`, nor another output, nor part
/// of the checkpoints in `checkpoint_dir`, which may be empty.
void check_output_files(const std::vector<OutputFile>& outputs,
                        const std::vector<std::string>& inputs, const std::string& checkpoint_dir);

}  // namespace meshc::runtime
