#include "runtime/training/facts.h"

#include <fmt/format.h>

#include "runtime/base/files/fingerprint.h"

namespace meshc::runtime {

Facts experiment_facts(const Program& program, const Options& options, const Dataset* data,
                       World& world) {
  Facts facts{{"--seed", fmt::to_string(options.seed)}};
  if (data == nullptr) return facts;
  const bool has_files = !data->files().empty();
  facts["--data"] = has_files ? fingerprint_of(data->files(), world) : kSynthetic;
  facts["the batch size"] = fmt::to_string(data->batch_size());
  if (has_files && !options.data.shuffle) facts["--no-shuffle"] = "given";
  facts.merge(reading_facts(options.data, *data));
  for (const Input& input : function_named(program, kStepFunction).inputs) {
    facts["the row length of '" + input.name + "'"] =
        fmt::to_string(whole_elements(row_shape(input)));
  }
  return facts;
}

Facts launch_facts(const Program& program, const Options& options) {
  const Schedule& schedule = options.schedule;
  const EvaluationPlan& plan = options.evaluation;
  Facts facts{{"--steps", fmt::to_string(options.steps)},
              {"--max-samples", fmt::to_string(options.max_samples)},
              {"--lr", fmt::to_string(schedule.rate)},
              {"--schedule", kScheduleNames.at(static_cast<size_t>(schedule.kind))},
              {"--end-lr", fmt::to_string(schedule.end_rate)},
              {"--decay-power", fmt::to_string(schedule.power)},
              {"--decay-start", fmt::to_string(schedule.decay_start)},
              {"--decay-end", fmt::to_string(schedule.decay_end)},
              {"--warmup-steps", fmt::to_string(schedule.warmup_steps)},
              {"--warmup-start", fmt::to_string(schedule.warmup_start)},
              {"--weight-decay", fmt::to_string(options.weight_decay)},
              {"--clip-norm", fmt::to_string(options.clip_norm)},
              {"--beta1", fmt::to_string(options.beta1)},
              {"--beta2", fmt::to_string(options.beta2)},
              {"--epsilon", fmt::to_string(options.epsilon)},
              {"--checkpoint-every", fmt::to_string(options.checkpoint.every)},
              {"--allow-changes", given(options.checkpoint.allow_changes)},
              {"--eval-every", fmt::to_string(plan.every_steps)},
              {"--eval-every-samples", fmt::to_string(plan.every_samples)},
              {"--eval-start-samples", fmt::to_string(plan.first_samples)},
              {"--stop-at", plan.goal ? plan.goal->text() : given(false)},
              // Hosts may mount one folder under different paths.
              {"--checkpoint-dir", given(!options.checkpoint.dir.empty())},
              {"--save", given(!options.save.empty())},
              {"--merge", given(options.merge)},
              {"--save-precision", options.save_precision == Type::f32 ? "f32" : "16 bits"},
              {"--save-gradients", given(!options.save_gradients.empty())},
              {"--eval-data", given(!plan.paths.empty())},
              {"--predict", given(!plan.predict.empty())},
              {"--trace", given(!options.trace.empty())}};
  for (size_t i = 0; const OptimizerSetting& setting : program.optimizer_settings)
    facts[setting.flag] = fmt::to_string(options.optimizer_settings[i++]);
  facts.merge(common_facts(program, options));
  return facts;
}

}  // namespace meshc::runtime
