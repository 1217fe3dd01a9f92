#include "runtime/client/output_files.h"

#include <cstddef>

#include "runtime/base/files/paths.h"
#include "runtime/base/messages.h"
#include "runtime/client/checkpoints/folder.h"

namespace meshc::runtime {
namespace {

void check_distinct(const std::vector<OutputFile>& outputs,
                    const std::vector<std::string>& inputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const OutputFile& output = outputs[i];
    for (const std::string& input : inputs) {
      // A copy of a model's folder often shares its files with the original.
      if (output.flag == "--save" ? would_change(output.path, input)
                                  : same_file(output.path, input)) {
        fail("{} would overwrite the input {}; choose another path", output.flag, input);
      }
    }
    if (is_stream(output.path)) continue;
    for (size_t j = 0; j < i; ++j) {
      if (would_change(output.path, outputs[j].path) ||
          would_change(outputs[j].path, output.path)) {
        fail("{} and {} would both write {}; choose another path for one", outputs[j].flag,
             output.flag, output.path);
      }
    }
  }
}

void check_outside_checkpoints(const OutputFile& output, const std::string& folder) {
  if (folder.empty() || is_stream(output.path) || !belongs_to_checkpoints(output.path, folder))
    return;
  fail("{} would write {}, which belongs to the checkpoints; choose another path", output.flag,
       output.path);
}

}  // namespace

void check_output_files(const std::vector<OutputFile>& outputs,
                        const std::vector<std::string>& inputs, const std::string& checkpoint_dir) {
  check_distinct(outputs, inputs);
  for (const OutputFile& output : outputs) {
    check_outside_checkpoints(output, checkpoint_dir);
    output.prove_writable(output.path);
  }
}

}  // namespace meshc::runtime
