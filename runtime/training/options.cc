#include "runtime/training/options.h"

#include <limits>

#include "runtime/base/messages.h"
#include "runtime/client/batches.h"
#include "runtime/client/flags.h"
#include "runtime/client/input_files.h"
#include "runtime/client/predictions.h"

namespace meshc::runtime {
namespace {

constexpr float kMostFloat = std::numeric_limits<float>::max();

constexpr Bounds<double> kRate{0, kMostFloat, "a finite number, 0 or more"};
constexpr Bounds<float> kNotNegative{0, kMostFloat, kRate.text};
constexpr Bounds<float> kPositive{std::numeric_limits<float>::min(), kMostFloat,
                                  "a number above 0"};
constexpr Bounds<float> kBeta{0, 1 - 0x1p-24F, "a number from 0 to below 1"};
constexpr Bounds<int64_t> kInteger{-kMostInteger, kMostInteger, "a whole number"};

Schedule::Kind schedule_named(const std::string& name) {
  const auto* found = std::ranges::find(kScheduleNames, name);
  if (found == kScheduleNames.end()) {
    refuse("--schedule", "constant, linear, cosine, polynomial, rsqrt or wsd", name);
  }
  return static_cast<Schedule::Kind>(found - kScheduleNames.begin());
}

void add_training_flags(Flags& flags, const Program& program, Options& options) {
  Schedule& schedule = options.schedule;
  flags.number("--steps", options.steps, kCount,
               "Train until this step; 0 only evaluates or saves");
  flags
      .number("--max-samples", options.max_samples, kOneOrMore,
              "Stop after this many examples; without --steps, this sets the steps")
      .default_text("");
  flags.number("--lr", schedule.rate, kRate, "Learning rate at the end of the warm-up");
  flags
      .value("--schedule", "NAME", "constant, linear, cosine, polynomial, rsqrt or wsd",
             [&](const std::string& name) { schedule.kind = schedule_named(name); })
      .default_text("constant");
  flags.number("--end-lr", schedule.end_rate, kRate, "Learning rate at the end of the decay");
  flags.number("--decay-power", schedule.power, kRate, "Power of the polynomial schedule");
  flags
      .number("--decay-start", schedule.decay_start, kOneOrMore,
              "Step at which the decay starts from --lr")
      .default_text("");
  flags
      .number("--decay-end", schedule.decay_end, kOneOrMore,
              "Step at which the decay reaches --end-lr")
      .default_text("--steps");
  flags.number("--warmup-steps", schedule.warmup_steps, kCount, "Length of the linear warm-up");
  flags.number("--warmup-start", schedule.warmup_start, kInteger,
               "Step at which the warm-up starts from 0; may be negative");
  flags.number("--weight-decay", options.weight_decay, kNotNegative,
               "Decoupled weight decay, for tensors with two or more axes");
  flags.number("--clip-norm", options.clip_norm, kNotNegative,
               "Clip gradients to this global norm; 0 turns it off");
  flags.number("--beta1", options.beta1, kBeta, "Adam's beta1");
  flags.number("--beta2", options.beta2, kBeta, "Adam's beta2");
  options.epsilon = program.default_epsilon;
  flags.number("--epsilon", options.epsilon, kPositive, "Adam's epsilon");
  flags.number("--seed", options.seed, kSeed, "Seed for initial weights, dropout and data order");
  add_device_flags(flags, options.run);
}

void add_optimizer_flags(Flags& flags, const Program& program, Options& options) {
  options.optimizer_settings.resize(program.optimizer_settings.size());
  for (size_t i = 0; const auto& [flag, value, help] : program.optimizer_settings) {
    if (flags.has(flag))
      fail("the optimizer's setting {} is a flag already; rename it in the model's file", flag);
    flags.number(flag.c_str(), options.optimizer_settings[i++] = value, kNotNegative, help.c_str());
  }
}

Type precision_named(const std::string& name) {
  if (name != "f32" && name != "bf16" && name != "f16")
    refuse("--save-precision", "f32, bf16 or f16", name);
  return name == "f32" ? Type::f32 : name == "bf16" ? Type::bf16 : Type::f16;
}

void add_file_flags(Flags& flags, Options& options) {
  add_weight_flags(flags, options);
  const Flag save = flags.path("--save", "DIR", options.save,
                               "Write the weights, or under --lora the adapter, at the end");
  flags
      .toggle("--merge", options.merge, true,
              "Under --lora, save whole weights with the adapter merged in")
      .needs(save);
  flags
      .value("--save-precision", "TYPE", "f32, bf16 or f16",
             [&](const std::string& name) { options.save_precision = precision_named(name); })
      .default_text("f32")
      .needs(save);
  flags.path("--save-gradients", "FILE", options.save_gradients,
             "Write the first step's unclipped gradients as safetensors");
  flags.path("--metrics", "FILE", options.metrics, "Write a line of JSON for each step");
  flags.path("--tensorboard", "DIR", options.tensorboard,
             "Write the metrics as an event file in this folder");
  flags.path("--stats", "FILE", options.stats, "Write one device's memory and collectives as JSON");
  flags.path("--trace", "FILE", options.trace, "Write a timeline of all ranks for Perfetto");
}

void add_checkpoint_flags(Flags& flags, CheckpointOptions& options) {
  const Flag dir = flags.path("--checkpoint-dir", "DIR", options.dir,
                              "Save checkpoints here, and resume from the newest");
  flags
      .number("--checkpoint-every", options.every, kCount,
              "Steps between checkpoints; 0 saves only at the end or on a signal")
      .needs(dir);
  flags.number("--checkpoint-keep", options.keep, kOneOrMore, "How many checkpoints are kept")
      .needs(dir);
  flags
      .toggle("--allow-changes", options.allow_changes, true,
              "Resume even if the data, seed or batch size has changed")
      .needs(dir);
}

Goal goal_named(const std::string& text, const Program& program) {
  std::optional<Goal> goal = Goal::parse(text);
  if (!goal) refuse("--stop-at", "METRIC=VALUE, METRIC>=VALUE or METRIC<=VALUE", text);
  const std::vector<Output> metrics = outputs_of(evaluation_of(program), Output::Kind::metric);
  const auto metric = std::ranges::find(metrics, goal->metric, &Output::name);
  if (metric == metrics.end()) {
    std::vector<std::string> names(metrics.size());
    std::ranges::transform(metrics, names.begin(), &Output::name);
    refuse("--stop-at", "one of the model's metrics (" + list_names(names) + ")", goal->metric);
  }
  if (goal->better == Better::unknown) goal->better = metric->better;
  if (goal->better == Better::unknown) {
    throw UsageError(fmt::format(
        "--stop-at needs a direction, since the model declares none for {0}: write '{0}<={1}' or "
        "'{0}>={1}', or give m.metric Better::lower or Better::higher",
        goal->metric, goal->value));
  }
  return *goal;
}

void add_evaluation_flags(Flags& flags, const Program& program, Options& options) {
  EvaluationPlan& plan = options.evaluation;
  flags.paths("--eval-data", plan.paths, "Files or folders to evaluate at the end");
  flags.number("--eval-fraction", options.data.eval_fraction, kShare,
               "Hold out this share of --data and evaluate on it");
  flags.number("--eval-rows", options.data.eval_rows, kOneOrMore,
               "Evaluate and predict only the first N rows");
  flags.number("--eval-every", plan.every_steps, kCount, "Also evaluate every N steps");
  const Flag samples = flags.number("--eval-every-samples", plan.every_samples, kCount,
                                    "Also evaluate every N training examples");
  flags
      .number("--eval-start-samples", plan.first_samples, kCount,
              "Training examples before the first such evaluation")
      .needs(samples);
  flags.value("--stop-at", "METRIC=VALUE", "Stop once an evaluation reaches this value",
              [&](const std::string& text) { plan.goal = goal_named(text, program); });
  flags.path("--predict", "FILE", plan.predict,
             "Write the model's predictions as JSON Lines or safetensors");
  const Flag mllog = flags.toggle("--mllog", options.mllog, true, "Print MLPerf's log lines");
  flags
      .value("--submission", "KEY=VALUE",
             "The org, platform, division or status that the log names",
             [&](const std::string& text) {
               const std::string key = text.substr(0, text.find('='));
               if (!options.submission.contains(key) || text.size() <= key.size() + 1)
                 refuse("--submission", "org=, platform=, division= or status=, and a value", text);
               options.submission[key] = text.substr(key.size() + 1);
             })
      .needs(mllog);
}

void check_evaluation(const Program& program, const Options& options) {
  const EvaluationPlan& plan = options.evaluation;
  for (const auto& [flag, is_given] : {std::pair{"--eval-every", plan.every_steps > 0},
                                       {"--eval-every-samples", plan.every_samples > 0},
                                       {"--eval-rows", options.data.eval_rows > 0},
                                       {"--stop-at", plan.goal.has_value()},
                                       {"--predict", !plan.predict.empty()}}) {
    if (!is_given || options.evaluates()) continue;
    throw UsageError(fmt::format("{} needs --eval-data or --eval-fraction", flag));
  }
  if (options.data.eval_fraction > 0 && (!plan.paths.empty() || options.data.paths.empty())) {
    throw UsageError("--eval-fraction takes its rows from --data, in place of --eval-data");
  }
  const Function& evaluation = evaluation_of(program);
  if (options.evaluates()) require_rows(program, evaluation);
  if (!plan.predict.empty()) require_predictions(program, evaluation);
}

void check_combinations(const Options& options) {
  const Schedule& schedule = options.schedule;
  if (schedule.decay_start > 0 || schedule.decay_end > 0) {
    if (schedule.kind == Schedule::Kind::constant || schedule.kind == Schedule::Kind::rsqrt) {
      throw UsageError(
          "--decay-start and --decay-end need --schedule linear, cosine or polynomial");
    }
    if (schedule.decay_end > 0 && schedule.decay_end <= schedule.decay_start) {
      throw UsageError("--decay-end must come after --decay-start");
    }
  }
  for (const auto& [flag, paths] : options.data_paths()) check_data_paths(flag, paths);
  if (options.steps == 0 &&
      !(options.save_gradients.empty() && options.stats.empty() && options.trace.empty())) {
    throw UsageError(
        "--save-gradients, --stats and --trace describe steps, and --steps 0 takes none");
  }
}

}  // namespace

const Function& evaluation_of(const Program& program) {
  static const Function none{};
  const Function* evaluation = find_function(program, kEvaluateFunction);
  return evaluation != nullptr ? *evaluation : none;
}

std::optional<Options> parse_options(const Program& program, int argc, char** argv) {
  Options options;
  Flags flags("Trains " + program.model + ", as compiled by meshc.");
  add_data_flags(flags.under("Data"), function_named(program, kStepFunction), options.data);
  add_training_flags(flags.under("Training"), program, options);
  add_file_flags(flags.under("Files"), options);
  add_checkpoint_flags(flags.under("Checkpoints"), options.checkpoint);
  add_evaluation_flags(flags.under("Evaluation"), program, options);
  add_launch_flags(flags.under("Cluster"), options.launch);
  add_optimizer_flags(flags.under("Optimizer"), program, options);
  if (!flags.parse(argc, argv)) return std::nullopt;
  options.run.trace = !options.trace.empty();
  if (options.max_samples > 0 && !flags.was_given("--steps")) {
    options.steps = kMostInteger;
    options.steps = options.last_step(batch_of(program));
  }
  options.data.eval_paths = options.evaluation.paths;
  tell_data_of_weights(options);
  check_combinations(options);
  check_evaluation(program, options);
  return options;
}

}  // namespace meshc::runtime
