#include "runtime/training/options.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <limits>
#include <vector>

#include "runtime/base/host_limits.h"
#include "runtime/base/messages.h"
#include "runtime/data/dataset.h"
#include "runtime/training/flags.h"

namespace meshc::runtime {
namespace {

constexpr float kMostFloat = std::numeric_limits<float>::max();
constexpr int64_t kMostInteger = std::numeric_limits<int64_t>::max();

constexpr Bounds<double> kRate{0, kMostFloat, "a finite number, 0 or more"};
constexpr Bounds<float> kNotNegative{0, kMostFloat, kRate.text};
constexpr Bounds<float> kPositive{std::numeric_limits<float>::min(), kMostFloat,
                                  "a number above 0"};
constexpr Bounds<float> kBeta{0, 1 - 0x1p-24F, "a number from 0 to below 1"};
constexpr Bounds<double> kShare{std::numeric_limits<double>::min(), 1 - 0x1p-53,
                                "a number above 0 and below 1"};
constexpr Bounds<int64_t> kCount{0, kMostInteger, "a whole number, 0 or more"};
constexpr Bounds<int64_t> kOneOrMore{1, kMostInteger, "a whole number, 1 or more"};
constexpr Bounds<int64_t> kInteger{-kMostInteger, kMostInteger, "a whole number"};
constexpr Bounds<uint64_t> kSeed{0, std::numeric_limits<uint64_t>::max(), kCount.text};
constexpr Bounds<int> kThreads{1, 4096, "a whole number from 1 to 4096"};
constexpr Bounds<double> kTimeout{1, 1e6, "from 1 to 1000000 seconds"};

void add_column(const std::string& text, const Program& program, DataOptions& data) {
  const auto equals = text.find('=');
  if (equals == std::string::npos || equals + 1 == text.size()) {
    refuse("--column", "INPUT=NAME", text);
  }
  const std::string input = text.substr(0, equals);
  std::vector<std::string> inputs(program.inputs.size());
  std::ranges::transform(program.inputs, inputs.begin(), &Input::name);
  if (std::ranges::count(inputs, input) == 0) {
    refuse("--column", "one of the model's inputs (" + list_names(inputs) + ")", input);
  }
  data.columns[input] = text.substr(equals + 1);
}

Schedule::Kind schedule_named(const std::string& name) {
  const auto* found = std::ranges::find(kScheduleNames, name);
  if (found == kScheduleNames.end()) {
    refuse("--schedule", "constant, linear, cosine, polynomial or rsqrt", name);
  }
  return static_cast<Schedule::Kind>(found - kScheduleNames.begin());
}

void add_data_flags(Flags flags, const Program& program, DataOptions& data) {
  flags.paths("--data", data.paths,
              "Parquet, HDF5, Megatron, safetensors or text files, folders, or `synthetic`");
  flags.value("--column", "INPUT=NAME", "Read an input from a column with another name",
              [&](const std::string& text) { add_column(text, program, data); });
  flags.toggle("--bytes", data.bytes, true,
               "Read text as bytes even if the vocabulary is larger than 256");
  flags.toggle("--no-shuffle", data.shuffle, false, "Take rows in file order");
  flags.path("--tokenizer", "DIR", data.tokenizer,
             "A Hugging Face tokenizer, for the ids of special tokens");
  flags.toggle("--truncate", data.truncate, true, "Cut rows that are longer than their input");
  flags.toggle("--check-data", data.check, true, "Validate and summarize all the data, then exit");
  flags.number("--print-examples", data.printed_examples, kCount,
               "Print the first N examples as the model gets them, then exit");
}

void add_training_flags(Flags flags, const Program& program, Options& options) {
  Schedule& schedule = options.schedule;
  flags.number("--steps", options.steps, kCount,
               "Train until this step; 0 only evaluates or saves");
  flags
      .number("--max-samples", options.max_samples, kOneOrMore,
              "Stop after this many examples; without --steps, this sets the steps")
      ->default_str("");
  flags.number("--lr", schedule.rate, kRate, "Learning rate at the end of the warm-up");
  flags
      .value("--schedule", "NAME", "constant, linear, cosine, polynomial or rsqrt",
             [&](const std::string& name) { schedule.kind = schedule_named(name); })
      ->default_str("constant");
  flags.number("--end-lr", schedule.end_rate, kRate, "Learning rate at the end of the decay");
  flags.number("--decay-power", schedule.power, kRate, "Power of the polynomial schedule");
  flags
      .number("--decay-start", schedule.decay_start, kOneOrMore,
              "Step at which the decay starts from --lr")
      ->default_str("");
  flags
      .number("--decay-end", schedule.decay_end, kOneOrMore,
              "Step at which the decay reaches --end-lr")
      ->default_str("--steps");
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
  flags
      .number("--threads", options.threads, kThreads,
              "CPU threads, shared among the process's devices; default: all usable cores")
      ->default_str("");
  flags.toggle("--no-graphs", options.graphs, false,
               "On a GPU, launch kernels one by one instead of as a CUDA graph");
  flags.toggle("--tf32", options.tf32, true, "On a GPU, let f32 matrix products round to TF32");
}

void add_file_flags(Flags flags, Options& options) {
  CLI::Option* init = flags.path("--init", "DIR", options.init,
                                 "Load weights from a folder in Hugging Face's layout");
  flags
      .toggle("--init-partial", options.init_partial, true,
              "Initialize the tensors that --init lacks instead of failing")
      ->needs(init);
  flags.path("--save", "DIR", options.save, "Write the weights at the end");
  flags.path("--save-gradients", "FILE", options.save_gradients,
             "Write the first step's unclipped gradients as safetensors");
  flags.path("--metrics", "FILE", options.metrics, "Write a line of JSON for each step");
  flags.path("--stats", "FILE", options.stats, "Write one device's memory and collectives as JSON");
  flags.path("--trace", "FILE", options.trace, "Write a timeline of all ranks for Perfetto");
}

void add_checkpoint_flags(Flags flags, CheckpointOptions& options) {
  CLI::Option* dir = flags.path("--checkpoint-dir", "DIR", options.dir,
                                "Save checkpoints here, and resume from the newest");
  flags
      .number("--checkpoint-every", options.every, kCount,
              "Steps between checkpoints; 0 saves only at the end or on a signal")
      ->needs(dir);
  flags.number("--checkpoint-keep", options.keep, kOneOrMore, "How many checkpoints are kept")
      ->needs(dir);
  flags
      .toggle("--allow-changes", options.allow_changes, true,
              "Resume even if the data, seed or batch size has changed")
      ->needs(dir);
}

Goal goal_named(const std::string& text, const Program& program) {
  std::optional<Goal> goal = Goal::parse(text);
  if (!goal) refuse("--stop-at", "METRIC=VALUE, METRIC>=VALUE or METRIC<=VALUE", text);
  const std::vector<Metric>& metrics = program.evaluation.metrics;
  const auto metric = std::ranges::find(metrics, goal->metric, &Metric::name);
  if (metric == metrics.end()) {
    std::vector<std::string> names(metrics.size());
    std::ranges::transform(metrics, names.begin(), &Metric::name);
    refuse("--stop-at", "one of the model's metrics (" + list_names(names) + ")", goal->metric);
  }
  if (goal->better == Metric::Better::unknown) goal->better = metric->better;
  if (goal->better == Metric::Better::unknown) {
    throw UsageError(fmt::format(
        "--stop-at needs a direction, since the model declares none for {0}: write '{0}<={1}' or "
        "'{0}>={1}', or give m.metric Better::lower or Better::higher",
        goal->metric, goal->value));
  }
  return *goal;
}

void add_evaluation_flags(Flags flags, const Program& program, Options& options) {
  EvaluationPlan& plan = options.evaluation;
  flags.paths("--eval-data", plan.paths, "Files or folders to evaluate at the end");
  flags.number("--eval-fraction", options.data.eval_fraction, kShare,
               "Hold out this share of --data and evaluate on it");
  flags.number("--eval-rows", options.data.eval_rows, kOneOrMore,
               "Evaluate and predict only the first N rows");
  flags.number("--eval-every", plan.every_steps, kCount, "Also evaluate every N steps");
  CLI::Option* samples = flags.number("--eval-every-samples", plan.every_samples, kCount,
                                      "Also evaluate every N training examples");
  flags
      .number("--eval-start-samples", plan.first_samples, kCount,
              "Training examples before the first such evaluation")
      ->needs(samples);
  flags.value("--stop-at", "METRIC=VALUE", "Stop once an evaluation reaches this value",
              [&](const std::string& text) { plan.goal = goal_named(text, program); });
  flags.path("--predict", "FILE", plan.predict,
             "Write the model's predictions as JSON Lines or safetensors");
  flags.toggle("--mllog", options.mllog, true, "Print MLPerf's log lines");
}

void add_launch_flags(Flags flags, LaunchOptions& options) {
  flags.word("--backend", "NAME", options.backend,
             "local, mpi, gloo or nccl; or by mesh dimension: model=nccl,batch=mpi");
  flags.word("--rendezvous", "DIR", options.rendezvous,
             "A shared folder through which ranks find each other without MPI");
  flags
      .number("--timeout", options.timeout_seconds, kTimeout,
              "End the job within this time if a rank is missing or stalled")
      ->type_name("SECONDS");
  flags.toggle("--doctor", options.doctor, true,
               "Test the launcher, devices and network, then exit");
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
  if (options.evaluates() && program.evaluation.inputs.empty()) {
    fail("{} has no input with the dimension batch, so it has no rows to evaluate", program.model);
  }
  if (!plan.predict.empty() && program.evaluation.predictions.empty()) {
    fail("{} declares nothing for --predict to write; call m.predict(name, tensor) in the model",
         program.model);
  }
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
  for (const auto& [flag, paths] : options.data_paths()) {
    const auto synthetic = std::ranges::count(paths, kSynthetic);
    if (synthetic == 0 || synthetic == std::ssize(paths)) continue;
    throw UsageError(fmt::format("{} takes either files or `synthetic`, not both", flag));
  }
  if (options.steps == 0 &&
      !(options.save_gradients.empty() && options.stats.empty() && options.trace.empty())) {
    throw UsageError(
        "--save-gradients, --stats and --trace describe steps, and --steps 0 takes none");
  }
}

}  // namespace

std::optional<Options> parse_options(const Program& program, int argc, char** argv) {
  Options options;
  options.threads = usable_cores();
  CLI::App app("Trains " + program.model + ", as compiled by meshc.");
  add_data_flags({app, "Data"}, program, options.data);
  add_training_flags({app, "Training"}, program, options);
  add_file_flags({app, "Files"}, options);
  add_checkpoint_flags({app, "Checkpoints"}, options.checkpoint);
  add_evaluation_flags({app, "Evaluation"}, program, options);
  add_launch_flags({app, "Cluster"}, options.launch);
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    std::fputs(app.help().c_str(), stdout);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw UsageError(std::string(error.what()) + "; see --help");
  }
  if (options.max_samples > 0 && app.count("--steps") == 0) {
    options.steps = kMostInteger;
    options.steps = options.last_step(batch_of(program));
  }
  options.data.eval_paths = options.evaluation.paths;
  check_combinations(options);
  check_evaluation(program, options);
  return options;
}

}  // namespace meshc::runtime
