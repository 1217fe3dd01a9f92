#include "runtime/training/mllog.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <utility>

#include "runtime/base/files/json.h"
#include "runtime/base/mesh.h"
#include "runtime/base/messages.h"

namespace meshc::runtime {
namespace {

constexpr const char* kPoint = "POINT_IN_TIME";
constexpr const char* kStart = "INTERVAL_START";
constexpr const char* kEnd = "INTERVAL_END";
constexpr const char* kNothing = "null";

}  // namespace

Mllog::Mllog(const Program& program, const Options& options, const World& world)
    : options_(options), is_on_(options.mllog && world.process() == 0), batch_(batch_of(program)) {
  for (const auto& [key, value] : options.submission)
    log(kPoint, "submission_" + key, json_string(value));
  // Only root can drop a host's caches.
  log(kPoint, "cache_clear", "false");
  log(kStart, "init_start", kNothing);
  if (is_on_ && takes_packed_rows(function_named(program, kStepFunction).inputs))
    note("with --pack, the log's samples count rows, not the examples in them");
  const Schedule& schedule = options.schedule;
  const std::string own = "opt_" + program.optimizer;
  const std::pair<std::string, std::string> settings[] = {
      {"submission_benchmark", json_string(program.model)},
      {"seed", fmt::to_string(options.seed)},
      {"number_of_ranks", fmt::to_string(device_count(program.mesh))},
      {"global_batch_size", fmt::to_string(batch_)},
      {"opt_name", json_string(program.optimizer)},
      {"opt_base_learning_rate", json_number(schedule.rate)},
      {"opt_end_learning_rate", json_number(schedule.end_rate)},
      {"opt_learning_rate_warmup_steps", fmt::to_string(schedule.warmup_steps)},
      {"num_warmup_steps", fmt::to_string(schedule.warmup_steps)},
      {"start_warmup_step", fmt::to_string(schedule.warmup_start)},
      {"opt_learning_rate_training_steps",
       fmt::to_string(schedule.decay_end > 0 ? schedule.decay_end : options.steps)},
      {"opt_gradient_clip_norm", json_number(options.clip_norm)},
      {"opt_epsilon", json_number(options.epsilon)},
      {own + "_beta_1", json_number(options.beta1)},
      {own + "_beta_2", json_number(options.beta2)},
      {own + "_weight_decay_rate", json_number(options.weight_decay)},
      {own + "_learning_rate_decay_poly_power", json_number(schedule.power)}};
  for (const auto& [key, value] : settings) log(kPoint, key, value);
}

void Mllog::start_run(int64_t step) const {
  log(kEnd, "init_stop", kNothing);
  log(kStart, "run_start", kNothing);
  log(kStart, "block_start", kNothing,
      R"(, "first_epoch_num": 1, "epoch_count": 1)" + position(step));
}

void Mllog::start_evaluation(int64_t step) const {
  log(kStart, "eval_start", kNothing, position(step));
}

void Mllog::end_evaluation(int64_t step, const Scores& scores) const {
  const std::optional<Goal>& goal = options_.evaluation.goal;
  // Readers take `eval_accuracy` for something that rises.
  const auto falls = [&](const Scores::Score& score) {
    return (goal && goal->metric == score.name ? goal->better : score.better) == Better::lower;
  };
  const auto report = [&](const Scores::Score& score) {
    log(kPoint, falls(score) ? "eval_" + score.name : "eval_accuracy", json_number(score.value),
        position(step));
  };
  const std::vector<Scores::Score>& all = scores.metrics;
  const auto aim = goal ? std::ranges::find(all, goal->metric, &Scores::Score::name) : all.end();
  const auto rising = std::ranges::find_if_not(all, falls);
  if (goal) report(*aim);
  if (rising != all.end() && (!goal || falls(*aim))) report(*rising);
  if (rising == all.end() && !goal) report(all[0]);
  log(kEnd, "eval_stop", kNothing, position(step));
}

void Mllog::end_run(int64_t step, int64_t evaluated, bool is_success) const {
  log(kEnd, "block_stop", kNothing, R"(, "first_epoch_num": 1)" + position(step));
  log(kPoint, "train_samples", fmt::to_string(step * batch_));
  log(kPoint, "eval_samples", fmt::to_string(evaluated));
  log(kEnd, "run_stop", kNothing,
      fmt::format(R"(, "status": "{}")", is_success ? "success" : "aborted"));
}

/// MLPerf's language benchmarks count samples where others count epochs.
std::string Mllog::position(int64_t step) const {
  return fmt::format(R"(, "epoch_num": {0}, "samples_count": {0}, "step": {1})", step * batch_,
                     step);
}

void Mllog::log(std::string_view type, std::string_view key, std::string_view value,
                std::string_view metadata, std::source_location where) const {
  if (!is_on_) return;
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  const std::string line = fmt::format(
      R"(:::MLLOG {{"namespace": "", "time_ms": {}, "event_type": "{}", "key": {}, "value": {}, )"
      R"("metadata": {{"file": {}, "lineno": {}{}}}}})",
      std::chrono::duration_cast<std::chrono::milliseconds>(now).count(), type,
      json_string(std::string(key)), value, json_string(where.file_name()), where.line(), metadata);
  std::puts(line.c_str());
  std::fflush(stdout);
}

}  // namespace meshc::runtime
