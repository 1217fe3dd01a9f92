#include "runtime/prediction/predict.h"

#include "runtime/base/files/disk_progress.h"
#include "runtime/base/files/shared_file.h"
#include "runtime/base/messages.h"
#include "runtime/client/batches.h"
#include "runtime/client/checkpoints/newest.h"
#include "runtime/client/input_files.h"
#include "runtime/client/main.h"
#include "runtime/client/output_files.h"
#include "runtime/client/prediction_inputs.h"
#include "runtime/client/predictions.h"
#include "runtime/data/inspect.h"
#include "runtime/prediction/options.h"

namespace meshc::runtime {
namespace {

bool inspect_rows(const Function& function, const DataOptions& given) {
  const DataOptions options = options_for_pass(function, given, Pass::prediction);
  if (options.check) {
    FilesSeen seen;
    const auto data = check_data(function.inputs, options, Pass::prediction, seen);
    if (!data) return false;
    check_padding_rows(function, *data);
  }
  if (options.printed_examples > 0) {
    print_examples(function.inputs, options, /*seed=*/0, Pass::prediction,
                   options.printed_examples);
  }
  return true;
}

/// A checkpoint is a folder for --init. It is only read, so its job may still be training.
PredictionOptions with_newest_checkpoint(PredictionOptions options, const Program& program,
                                         World& world) {
  const std::string& folder = options.checkpoint_dir;
  if (folder.empty()) return options;
  const std::optional<Checkpoint> newest =
      find_newest(folder, list_checkpoints(folder, world), program, options.run.threads, world)
          .whole;
  if (newest && !newest->manifest().base.empty()) {
    fail(
        "{} lacks the weights that were frozen; write them with the training executable's --steps "
        "0 --save, "
        "and give that folder as --init or --adapter",
        newest->path());
  }
  if (newest) {
    note("predicting with the weights of {}{}", newest->path(),
         options.init.empty() ? "" : ", which takes precedence over --init");
    options.init = newest->path();
    options.init_partial = false;
  } else if (options.init.empty()) {
    fail("{} holds no checkpoint to predict with; correct --checkpoint-dir, or give --init",
         folder);
  } else {
    note("{} holds no checkpoint, so the weights are those of --init", folder);
  }
  return options;
}

std::unique_ptr<GivenWeights> open_weights(const Program& program, const PredictionOptions& options,
                                           World& world) {
  if (!options.init.empty()) return open_given_weights(program, options, world);
  if (program.variables.empty()) return nullptr;
  fail("--predict would predict from untrained weights; give --init or --checkpoint-dir");
}

void check_output(const PredictionOptions& options, const std::vector<std::string>& inputs,
                  World& world) {
  from_first(world, "checking the outputs", [&] {
    check_output_files({{"--predict", options.predict, AtomicFile::prove_writable}}, inputs,
                       options.checkpoint_dir);
    return "";
  });
  // Proves that every process can write there.
  stage_together(world, options.predict);
}

/// Every check comes before a device is opened.
void write_predictions(const Program& program, Target& target, const PredictionOptions& options,
                       World& world) {
  const DiskProgress disk_progress(world);
  const Function& function = function_named(program, kPredictFunction);
  Facts flags = common_facts(program, options);
  flags["--checkpoint-dir"] = given(!options.checkpoint_dir.empty());
  confirm_agreement(world, flags);
  const std::unique_ptr<Dataset> data = open_rows(function, options.data, Pass::prediction, world);
  confirm_agreement(world, reading_facts(options.data, *data));
  confirm_same_rows("--data", *data, world);
  std::unique_ptr<GivenWeights> weights =
      open_weights(program, with_newest_checkpoint(options, program, world), world);
  check_output(options, input_files(options, {data.get()}), world);

  Engine engine(program, target, world);
  engine.load_weights(weights.get(), options.seed);
  weights.reset();
  const auto file = stage_predictions(engine, function, *data, options.predict);
  // The others wait, because a launcher may end the job as soon as one process exits.
  from_first(world, "publishing the outputs", [&] {
    file->sync();
    file->publish();
    return "";
  });
}

}  // namespace

int predict(const Program& program, Target& target, int argc, char** argv) {
  std::optional<PredictionOptions> options;
  const auto inspect = [&] {
    return inspect_rows(function_named(program, kPredictFunction), options->data);
  };
  const auto run = [&](World& world) {
    write_predictions(program, target, *options, world);
    return 0;
  };
  return run_main(program, target, [&]() -> std::optional<Command> {
    options = parse_prediction_options(program, argc, argv);
    if (!options) return std::nullopt;
    return Command{.options = *options, .inspect_data = inspect, .run = run};
  });
}

}  // namespace meshc::runtime
