#include "runtime/client/main.h"

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>
#include <string>

#include "runtime/base/mesh.h"
#include "runtime/base/messages.h"
#include "runtime/base/together.h"
#include "runtime/client/doctor.h"
#include "runtime/collectives/links/gloo.h"
#include "runtime/launch/backends.h"
#include "runtime/launch/cluster.h"
#include "runtime/launch/exit.h"

namespace meshc::runtime {
namespace {

constexpr int kSuccess = 0;
constexpr int kWrongUsage = 2;

/// Composed beforehand, because a signal's handler may not allocate.
std::string lost_mapping_message;

void exit_on_lost_mapping(int /*signal*/) {
  [[maybe_unused]] const ssize_t written =
      write(STDERR_FILENO, lost_mapping_message.data(), lost_mapping_message.size());
  _exit(kExitFailure);
}

void handle_file_signals(const World& world) {
  lost_mapping_message = fmt::format(
      "\nerror: {}bus error, as when a file of data or weights is truncated while in use\n",
      world.processes() > 1 ? name_own_rank(world.process()) + ": " : "");
  // A closed pipe or a limit on file size then fails the write, whose message names the file.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGBUS, exit_on_lost_mapping);
}

JobFailure failure_of(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) {
    return {kExitFailure, "out of memory; rebuild with a smaller batch or model"};
  }
  return {dynamic_cast<const UsageError*>(&error) != nullptr ? kWrongUsage : kExitFailure,
          error.what()};
}

int report(const JobFailure& failure) {
  std::fprintf(stderr, "error: %s\n", failure.message.c_str());
  return failure.status;
}

/// What is settled before any rank waits for another.
struct Start {
  const Program& program;
  Target& target;
  const Command& command;
  std::optional<Launcher> launcher;

  int work(World& world) const {
    RunSettings settings = command.options.run;
    settings.world = &world;
    settings.timeout_seconds = command.options.launch.timeout_seconds;
    settings.on_stuck = [](const std::string& message) {
      print_error(message);
      exit_now(kExitFailure);
    };
    if (command.options.launch.doctor) {
      run_doctor(program, target, settings, launcher ? launcher->name : "none");
      return kSuccess;
    }
    target.prepare(program, settings);
    handle_file_signals(world);
    return command.run(world);
  }

  std::vector<Backend> backends(const std::optional<Launcher>& among) const {
    return choose_backends(command.options.launch.backend, program.mesh, among,
                           {.mpi = mpi_flavor(), .gloo = has_gloo(), .nccl = target.has_nccl()});
  }
};

int run_alone(const Start& start) {
  const int devices = device_count(start.program.mesh);
  if (devices > kMostLocalDevices) {
    fail(
        "the mesh has {} devices, over the limit of {} in one process; start a process for each "
        "with a launcher, or rebuild with a smaller --mesh",
        devices, kMostLocalDevices);
  }
  start.backends(std::nullopt);
  if (start.launcher && devices > 1) {
    note("{} started one process, so it runs all {} devices", start.launcher->name, devices);
  }
  return start.work(alone());
}

int run_in_cluster(const Start& start) {
  Launcher launcher = *start.launcher;
  const int devices = device_count(start.program.mesh);
  if (launcher.size == 0) launcher.size = devices;
  if (launcher.size != devices || launcher.rank >= devices) {
    fail("{} started {} ranks, but the mesh {} has {} {}; start {}, or rebuild with another --mesh",
         launcher.name, launcher.size, mesh_text(start.program.mesh), devices,
         devices == 1 ? "device" : "devices", devices);
  }
  // Static, because the target may hold its collectives until main ends.
  static Cluster cluster(launcher, start.backends(launcher), start.command.options.launch);
  int status = kExitFailure;
  try {
    cluster.discover_hosts();
    status = start.work(cluster);
  } catch (const CommonError& error) {
    report(failure_of(error));
  } catch (const std::exception& error) {
    const JobFailure failure = failure_of(error);
    cluster.abort(failure.status, failure.message,
                  dynamic_cast<const LostPeer*>(&error) != nullptr);
  }
  cluster.finalize();
  return status;
}

}  // namespace

void print_note(const std::string& text) { std::fprintf(stderr, "note: %s\n", text.c_str()); }

int run_main(const Program& program, Target& target,
             const std::function<std::optional<Command>()>& parse) {
  note_handler = print_note;
  target.set_environment(program);
  std::optional<Launcher> launcher;
  try {
    launcher = find_launcher(std::getenv);
    // Help and notes are the same on all ranks.
    if (launcher && launcher->rank > 0) {
      [[maybe_unused]] const FILE* output = std::freopen("/dev/null", "w", stdout);
      note_handler = nullptr;
    }
    const std::optional<Command> command = parse();
    if (!command) return kSuccess;
    if (command->options.only_inspects_data())
      return command->inspect_data() ? kSuccess : kExitFailure;
    const Start start{program, target, *command, launcher};
    return launcher && launcher->size != 1 ? run_in_cluster(start) : run_alone(start);
  } catch (const std::exception& error) {
    if (!launcher || launcher->rank == 0) return report(failure_of(error));
    // Each rank speaks, since the launcher may kill the others as soon as this one exits.
    const JobFailure failure = failure_of(error);
    return report({failure.status, name_own_rank(launcher->rank) + ": " + failure.message});
  }
}

}  // namespace meshc::runtime
