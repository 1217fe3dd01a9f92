// What the `main` of every executable does around its own work: it joins the job's other processes,
// prepares the target, and turns every fault into a message and an exit status.
#pragma once

#include <functional>
#include <optional>

#include "runtime/client/common_options.h"

namespace meshc::runtime {

/// What a command line asks for.
struct Command {
  CommonOptions options;
  /// For --check-data and --print-examples. Returns whether the data is good.
  std::function<bool()> inspect_data;
  /// Called once the target is prepared. Returns the exit status, or throws at the first fault.
  std::function<int(World&)> run;
};

/// `parse` gives nothing if it has printed the help.
int run_main(const Program& program, Target& target,
             const std::function<std::optional<Command>()>& parse);

/// A `note_handler` that writes to standard error.
void print_note(const std::string& text);

}  // namespace meshc::runtime
