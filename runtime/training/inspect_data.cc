#include "runtime/training/inspect_data.h"

#include "runtime/data/inspect.h"

namespace meshc::runtime {

bool inspect_data(const Program& program, const Options& options) {
  std::vector<std::pair<Pass, DataOptions>> passes;
  if (!options.data.paths.empty()) passes.emplace_back(Pass::training, options.data);
  if (options.evaluates()) {
    const EvaluationPlan& plan = options.evaluation;
    passes.emplace_back(plan.predict.empty() ? Pass::evaluation : Pass::prediction, options.data);
    if (!plan.paths.empty()) passes.back().second.paths = plan.paths;
  }
  if (passes.empty())
    throw UsageError("--check-data and --print-examples need --data or --eval-data");
  bool is_good = true;
  FilesSeen seen;
  for (const auto& [pass, data] : passes) {
    const bool is_held_out = pass != Pass::training && data.eval_fraction > 0;
    if (data.check && !is_held_out && !check_data(program.inputs, data, pass, seen))
      is_good = false;
    if (is_good && data.printed_examples > 0) {
      print_examples(program.inputs, data, options.seed, pass, data.printed_examples);
    }
  }
  return is_good;
}

}  // namespace meshc::runtime
