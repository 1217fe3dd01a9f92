// The flags of a training executable.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/client/common_options.h"
#include "runtime/training/evaluation_plan.h"
#include "runtime/training/schedule.h"

namespace meshc::runtime {

struct CheckpointOptions {
  std::string dir;
  int64_t every = 1000, keep = 3;
  bool allow_changes = false;
};

/// A path is empty where its flag was not given.
struct Options : CommonOptions {
  int64_t steps = 1000;
  int64_t max_samples = 0;  ///< 0 is no limit.
  Schedule schedule;
  float weight_decay = 0, clip_norm = 1, beta1 = 0.9F, beta2 = 0.999F, epsilon = 1e-8F;
  /// In the order of the program's.
  std::vector<float> optimizer_settings;
  std::string save, save_gradients, metrics, tensorboard, stats, trace;
  Type save_precision = Type::f32;
  bool merge = false;
  CheckpointOptions checkpoint;
  EvaluationPlan evaluation;
  bool mllog = false;
  /// What --mllog says of the submission.
  Facts submission{
      {"org", "unnamed"}, {"platform", "unnamed"}, {"division", "open"}, {"status", "research"}};

  /// By flag.
  std::map<std::string, std::vector<std::string>> data_paths() const {
    return {{"--data", data.paths}, {"--eval-data", evaluation.paths}};
  }
  bool evaluates() const { return !evaluation.paths.empty() || data.eval_fraction > 0; }
  bool saves_adapter(const Program& program) const { return program.lora.rank > 0 && !merge; }
  /// By --steps and --max-samples.
  int64_t last_step(int64_t batch) const {
    return max_samples == 0 ? steps : std::min(steps, 1 + (max_samples - 1) / batch);
  }
};

/// The samples that a step takes.
inline int64_t batch_of(const Program& program) {
  int64_t batch = 1;
  for (const Input& input : function_named(program, kStepFunction).inputs) {
    batch = std::max(batch, examples_of(input));
  }
  return batch;
}

/// If the program has none, a function without inputs or outputs.
const Function& evaluation_of(const Program& program);

/// Opens no file that a flag names. Gives nothing if it has printed the help.
std::optional<Options> parse_options(const Program& program, int argc, char** argv);

}  // namespace meshc::runtime
