#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "runtime/base/host_limits.h"
#include "runtime/base/mesh.h"
#include "runtime/base/messages.h"
#include "runtime/base/together.h"
#include "runtime/collectives/shared_memory.h"
#include "runtime/engine/cpu/features.h"
#include "runtime/engine/cpu/target.h"

namespace meshc::runtime::cpu {
namespace {

std::string format_bytes(double bytes) {
  constexpr double kMiB = 1 << 20, kGiB = 1 << 30;
  return bytes < kGiB ? fmt::format("{:.1f} MiB", bytes / kMiB)
                      : fmt::format("{:.2f} GiB", bytes / kGiB);
}

void require_cpu_features(const Program& program) {
  const std::vector<std::string> missing = missing_cpu_features(program.cpu_features);
  if (missing.empty()) return;
  fail(
      "this executable was built for {} and needs {}, which this CPU lacks; build it "
      "on this machine, or name this CPU with --arch",
      program.arch, fmt::join(missing, ", "));
}

void require_memory(const Program& program, int devices) {
  const int64_t arena_bytes = program.arena_bytes, available = usable_memory();
  if (arena_bytes <= available / devices) return;
  const std::string shares =
      devices == 1 ? "" : fmt::format(" ({} devices of {})", devices, format_bytes(arena_bytes));
  fail(
      "{} needs {} of memory{}, but this machine allows {}; build with a smaller "
      "batch or model (--set), or use a larger machine",
      find_function(program, kStepFunction) != nullptr ? "training" : "the model",
      format_bytes(static_cast<double>(arena_bytes) * devices), shares, format_bytes(available));
}

}  // namespace

Machine::Machine(std::initializer_list<FunctionBody> functions) : functions_(functions) {}

Machine::~Machine() = default;

void Machine::prepare(const Program& program, const RunSettings& settings) {
  World& world = *settings.world;
  const int devices = device_count(program.mesh) / world.processes();
  require_cpu_features(program);
  require_memory(program, devices * world.local_processes());
  program_ = &program;
  trace_ = settings.trace;
  // Shares are equal because the devices do the same work, and wait for each other.
  // They never exceed the cores, because idle threads spin for a moment.
  const int usable_threads = std::min(settings.threads, world.take_cores());
  device_threads_ = std::max(1, usable_threads / devices);
  confirm_agreement(world, {{"--threads", std::to_string(usable_threads)},
                            {"the instructions for products (see --doctor)",
                             std::string(name_of(instruction_set_for(program)))}});
  between_processes_ = world.connect(program);
  if (between_processes_) return;
  shared_memory_ = std::make_unique<SharedMemory>(program, /*may_spin=*/devices <= usable_threads);
}

std::unique_ptr<Device> Machine::open(int rank) {
  return std::make_unique<Worker>(
      *program_, functions_, rank, device_threads_,
      shared_memory_ ? shared_memory_->connect(rank) : std::move(between_processes_), trace_);
}

void Machine::abort() {
  if (shared_memory_) shared_memory_->abort();
}

std::string Machine::describe_device(int /*rank*/) const {
  return fmt::format("CPU ({}), {} {}, {} products", program_->arch, device_threads_,
                     device_threads_ == 1 ? "thread" : "threads",
                     name_of(instruction_set_for(*program_)));
}

}  // namespace meshc::runtime::cpu
