#include "runtime/training/train.h"

#include "runtime/client/main.h"
#include "runtime/training/inspect_data.h"
#include "runtime/training/job.h"
#include "runtime/training/stop_signal.h"

namespace meshc::runtime {

int train(const Program& program, Target& target, int argc, char** argv) {
  std::optional<Options> options;
  return run_main(program, target, [&]() -> std::optional<Command> {
    options = parse_options(program, argc, argv);
    if (!options) return std::nullopt;
    const bool runs_job = !options->launch.doctor && !options->only_inspects_data();
    if (runs_job && !options->checkpoint.dir.empty()) catch_stop_signals();
    return Command{.options = *options,
                   .inspect_data = [&] { return inspect_data(program, *options); },
                   .run = [&](World& world) { return run_job(program, target, *options, world); }};
  });
}

}  // namespace meshc::runtime
