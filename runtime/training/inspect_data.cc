#include "runtime/training/inspect_data.h"

#include "runtime/data/inspect.h"

namespace meshc::runtime {

bool inspect_data(const Program& program, const Options& options) {
  const DataOptions& data = options.data;
  if (data.paths.empty()) throw UsageError("--check-data and --print-examples need --data");
  if (data.check && !check_data(program.inputs, data, Pass::training)) return false;
  if (data.printed_examples > 0) {
    print_examples(program.inputs, data, options.seed, Pass::training, data.printed_examples);
  }
  return true;
}

}  // namespace meshc::runtime
