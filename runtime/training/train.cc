// The entry point of a compiled executable, which turns every fault into a message and a status.
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <exception>
#include <new>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/device.h"
#include "runtime/mesh.h"
#include "runtime/training/job.h"
#include "runtime/training/options.h"

namespace meshc::runtime {
namespace {

constexpr int kSuccess = 0;
constexpr int kFault = 1;
constexpr int kWrongUsage = 2;

constexpr int kMostDevices = 256;

void exit_on_lost_mapping(int /*signal*/) {
  constexpr std::string_view kMessage =
      "\nerror: bus error, as when a file of data or weights is truncated while in use\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(kFault);
}

void handle_file_signals() {
  // A closed pipe or a limit on file size then fails the write, whose message names the file.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGBUS, exit_on_lost_mapping);
}

void check_device_count(const Mesh& mesh) {
  const int devices = device_count(mesh);
  if (devices > kMostDevices) {
    throw Error("the mesh has " + std::to_string(devices) + " devices, over the limit of " +
                std::to_string(kMostDevices) + " in one process; rebuild with a smaller --mesh");
  }
}

int report(const char* message, int status) {
  std::fprintf(stderr, "error: %s\n", message);
  return status;
}

}  // namespace

int train(const Program& program, Target& target, int argc, char** argv) {
  try {
    const std::optional<Options> options = parse_options(program, argc, argv);
    if (!options) return kSuccess;
    check_device_count(program.mesh);
    target.prepare(program, run_settings(*options));
    handle_file_signals();
    return run_job(program, target, *options, alone());
  } catch (const UsageError& error) {
    return report(error.what(), kWrongUsage);
  } catch (const std::bad_alloc&) {
    return report("out of memory; rebuild with a smaller batch or model", kFault);
  } catch (const std::exception& error) {
    return report(error.what(), kFault);
  }
}

}  // namespace meshc::runtime
