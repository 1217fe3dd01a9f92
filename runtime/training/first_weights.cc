#include "runtime/training/first_weights.h"

#include <algorithm>
#include <filesystem>

#include "runtime/base/messages.h"
#include "runtime/client/input_files.h"
#include "runtime/data/text/text_inputs.h"
#include "runtime/engine/weights/shards.h"

namespace meshc::runtime {
namespace {

/// What to do instead, if --save would take the place of weights that the job has not started from.
const char* remedy_for_replacing(const Program& program, const Options& options) {
  if (options.steps > 0) {
    std::error_code absent;
    const bool is_model =
        std::filesystem::equivalent(options.save, tokenizer_folder(options.data), absent);
    return is_model && options.init.empty() ? "give it as --init" : nullptr;
  }
  if (options.init.empty()) return "give --init to start from given weights";
  if (!options.checkpoint.dir.empty()) return "correct --checkpoint-dir, which holds no checkpoint";
  const bool is_new_adapter = options.saves_adapter(program) && options.adapter.empty();
  return is_new_adapter ? "give --checkpoint-dir or --adapter" : nullptr;
}

void check_saving(const Program& program, const Options& options) {
  if (!holds_weights(options.save) && !std::filesystem::exists(adapter_weights_path(options.save)))
    return;
  const char* remedy = remedy_for_replacing(program, options);
  if (remedy == nullptr) return;
  if (options.steps > 0) {
    fail(
        "--save would replace the weights in {} with ones trained from scratch; {}, and --save "
        "another folder",
        options.save, remedy);
  }
  fail(
      "--steps 0 would replace the weights in {} with untrained ones; {}, and --save another "
      "folder",
      options.save, remedy);
}

void check_without_init(const Program& program, const Options& options) {
  if (options.steps > 0) {
    if (program.has_base()) note("without --init, the frozen weights are untrained");
  } else if (!options.evaluation.predict.empty()) {
    fail(
        "--steps 0 --predict would predict from untrained weights; give --init or "
        "--checkpoint-dir");
  } else if (options.evaluates()) {
    note("without --init, the weights that are evaluated are untrained");
  }
}

}  // namespace

std::unique_ptr<GivenWeights> open_first_weights(const Program& program, const Options& options,
                                                 World& world) {
  if (program.lora.reads_base_alone && !options.adapter.empty() && options.steps > 0) {
    fail(
        "the model compares itself with its initial weights, which would lack --adapter; merge "
        "that first with --steps 0 --merge --save, and give the result as --init");
  }
  if (std::ranges::any_of(program.variables, &Variable::is_weight)) {
    if (options.init.empty()) check_without_init(program, options);
    if (!options.save.empty()) {
      from_first(world, "checking the outputs", [&] {
        check_saving(program, options);
        return "";
      });
    }
  }
  return options.init.empty() ? nullptr : open_given_weights(program, options, world);
}

}  // namespace meshc::runtime
