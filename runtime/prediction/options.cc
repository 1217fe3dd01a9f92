#include "runtime/prediction/options.h"

#include "runtime/client/batches.h"
#include "runtime/client/input_files.h"
#include "runtime/client/predictions.h"

namespace meshc::runtime {
namespace {

constexpr const char* kOnlyPredicts =
    "this executable only predicts, and flags for training or evaluating need a build --for train; "
    "see --help";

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
  if (!flags.parse(argc, argv, kOnlyPredicts)) return std::nullopt;

  tell_data_of_weights(options);
  if (steps > 0) throw UsageError(fmt::format("--steps {}: {}", steps, kOnlyPredicts));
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
