#include "runtime/training/inspect_data.h"

#include <memory>

#include "runtime/client/batches.h"
#include "runtime/client/prediction_inputs.h"
#include "runtime/data/inspect.h"
#include "runtime/training/evaluator.h"

namespace meshc::runtime {
namespace {

/// Opens all that an `Evaluator` would.
bool check_evaluation_data(const Function& evaluation, const Options& options,
                           const DataOptions& data, Pass pass, FilesSeen& seen) {
  const bool is_held_out = data.eval_fraction > 0;
  std::unique_ptr<Dataset> opened =
      is_held_out
          ? std::make_unique<Dataset>(evaluation.inputs, data, options.seed, pass)
          : check_data(evaluation.inputs, options_for_pass(evaluation, data, pass), pass, seen);
  if (!opened) return false;
  if (is_held_out) fmt::print("--eval-fraction holds out {} examples\n", opened->rows());
  check_padding_rows(evaluation, *opened);
  if (pass == Pass::evaluation || only_predicts(options)) return true;
  opened.reset();
  check_padding_rows(evaluation, Dataset(evaluation.inputs, data, options.seed, Pass::evaluation));
  return true;
}

}  // namespace

bool inspect_data(const Program& program, const Options& options) {
  if (options.data.paths.empty() && !options.evaluates()) {
    throw UsageError("--check-data and --print-examples need --data or --eval-data");
  }
  const std::vector<Input>& inputs = function_named(program, kStepFunction).inputs;
  bool is_good = true;
  FilesSeen seen;
  DataOptions data = options.data;
  const auto print = [&](Pass pass) {
    if (!is_good || data.printed_examples == 0) return;
    print_examples(inputs, options_for_pass(evaluation_of(program), data, pass), options.seed, pass,
                   data.printed_examples);
  };
  if (!data.paths.empty()) {
    if (data.check) is_good = check_data(inputs, data, Pass::training, seen) != nullptr;
    print(Pass::training);
  }
  if (!options.evaluates() || (!is_good && data.eval_fraction > 0)) return is_good;
  const EvaluationPlan& plan = options.evaluation;
  const Pass pass = plan.predict.empty() ? Pass::evaluation : Pass::prediction;
  if (!plan.paths.empty()) data.paths = plan.paths;
  if (data.check && !check_evaluation_data(evaluation_of(program), options, data, pass, seen)) {
    is_good = false;
  }
  print(pass);
  return is_good;
}

}  // namespace meshc::runtime
