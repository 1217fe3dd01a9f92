#include "runtime/prediction/options.h"

#include <algorithm>
#include <span>
#include <string_view>

#include "runtime/client/batches.h"
#include "runtime/client/predictions.h"

namespace meshc::runtime {
namespace {

constexpr std::string_view kTrainingFlags[] = {"--max-samples",
                                               "--lr",
                                               "--schedule",
                                               "--end-lr",
                                               "--decay-power",
                                               "--decay-start",
                                               "--decay-end",
                                               "--warmup-steps",
                                               "--warmup-start",
                                               "--weight-decay",
                                               "--clip-norm",
                                               "--beta1",
                                               "--beta2",
                                               "--epsilon",
                                               "--save",
                                               "--save-gradients",
                                               "--metrics",
                                               "--stats",
                                               "--trace",
                                               "--checkpoint-every",
                                               "--checkpoint-keep",
                                               "--allow-changes",
                                               "--eval-every",
                                               "--eval-every-samples",
                                               "--eval-start-samples",
                                               "--stop-at",
                                               "--mllog"};

[[noreturn]] void refuse_training(std::string_view flag) {
  throw UsageError(fmt::format(
      "{} is for training or evaluating, and this executable only predicts; leave it out, or build "
      "with --for train",
      flag));
}

void refuse_training_flags(std::span<char*> arguments) {
  for (const std::string_view argument : arguments) {
    const std::string_view flag = argument.substr(0, argument.find('='));
    if (std::ranges::count(kTrainingFlags, flag) > 0) refuse_training(flag);
  }
}

void add_row_flags(Flags& flags, const Function& function, DataOptions& data) {
  const Flag paths = add_data_flags(flags, function, data);
  // Given both, a training build predicts only the second.
  flags.paths("--eval-data", data.paths, "Another name for --data").excludes(paths);
  flags.number("--eval-rows", data.eval_rows, kOneOrMore, "Predict only the first N rows");
  flags
      .number("--eval-fraction", data.eval_fraction, kShare,
              "Predict only the share of --data that training holds out with this flag")
      .needs(paths);
}

}  // namespace

std::optional<PredictionOptions> parse_prediction_options(const Program& program, int argc,
                                                          char** argv) {
  refuse_training_flags(std::span(argv, argc));
  const Function& function = function_named(program, kPredictFunction);
  PredictionOptions options;
  options.data.only_predicts = true;
  int64_t steps = 0;
  Flags flags("Predicts with " + program.model + ", as compiled by meshc.");
  add_row_flags(flags.under("Data"), function, options.data);
  add_weight_flags(flags.under("Weights"), options);
  flags.path("--checkpoint-dir", "DIR", options.checkpoint_dir,
             "Load the weights of the newest checkpoint here, if any, instead of --init");
  flags.number("--seed", options.seed, kSeed,
               "Seed for the tensors that --init-partial initializes");
  flags.under("Prediction")
      .path("--predict", "FILE", options.predict,
            "Write the model's predictions as JSON Lines or safetensors");
  flags.number("--steps", steps, kCount, "Must be 0, as when a training build only predicts");
  add_device_flags(flags, options.run);
  add_launch_flags(flags.under("Cluster"), options.launch);
  if (!flags.parse(argc, argv)) return std::nullopt;

  if (steps > 0) refuse_training(fmt::format("--steps {}", steps));
  if (options.launch.doctor && !options.only_inspects_data()) return options;
  if (options.data.paths.empty()) {
    throw UsageError("--data is required: give files, folders or `synthetic`; see --help");
  }
  if (options.predict.empty() && !options.only_inspects_data()) {
    throw UsageError("--predict is required: name the file to write; see --help");
  }
  check_data_paths(flags.was_given("--data") ? "--data" : "--eval-data", options.data.paths);
  require_rows(program, function);
  require_predictions(program, function);
  return options;
}

}  // namespace meshc::runtime
