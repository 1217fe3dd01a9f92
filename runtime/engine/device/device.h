// The seam between the engine and a target.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/base/collectives.h"
#include "runtime/base/error.h"
#include "runtime/base/program.h"
#include "runtime/base/world.h"

namespace meshc::runtime {

/// A stretch of one device's time, in nanoseconds of its host's system clock.
struct Interval {
  /// An exchange may overlap the other two.
  enum class Activity : uint8_t { compute, wait, exchange };
  Activity activity;
  /// A string literal: what the step last passed to its worker's `label`.
  const char* label;
  int64_t begin, end;
  /// Exchanges overlap each other only if they differ in this.
  int stream = 0;
};

/// One device with its arena. The thread that opened it makes every call.
class Device {
 public:
  virtual ~Device() = default;

  virtual void write(int64_t offset, const void* from, int64_t bytes) = 0;
  /// Waits for the calls that were started.
  virtual void read(int64_t offset, void* to, int64_t bytes) = 0;
  /// Starts the function at this position in `Program::functions`. It issues its collectives to
  /// `collectives`, which the caller may wrap around the device's own.
  virtual void call(int function, Collectives& collectives) = 0;
  virtual Collectives& collectives() = 0;
  virtual int64_t allocated_bytes() const = 0;
  /// All of its GPU's memory that is in use, by the driver's count; 0 for a CPU. Waits as `read`
  /// does.
  virtual int64_t measure_gpu_bytes() { return 0; }
  /// What `collectives` takes for this place in the arena; null if only a step can tell.
  virtual void* address(int64_t /*offset*/) { return nullptr; }
  /// Whether `address` gives this process's own memory, which is zero until it is written.
  virtual bool is_host() const { return false; }
  /// Runs `tasks` long tasks, on as many threads as it has. `run` must not throw.
  virtual void share_out(int64_t tasks,
                         void (*run)(const void* context, int64_t begin, int64_t end),
                         const void* context) {
    run(context, 0, tasks);
  }
  /// With `RunSettings::trace`, what it has done since the last call. Waits as `read` does.
  virtual std::vector<Interval> take_intervals() { return {}; }
};

/// On a GPU: cuDNN's where they repeat their bits, cuDNN's even where they do not, or never those.
enum class AttentionKernels : uint8_t { repeatable, fastest, own };

/// What the command line and the launcher tell a target.
struct RunSettings {
  int threads = 1;
  /// It outlives the target's devices.
  World* world = &alone();
  bool graphs = true, tf32 = false, trace = false;
  AttentionKernels attention = AttentionKernels::repeatable;
  /// The deadline for the devices of a lone process; among several, `World` keeps it.
  double timeout_seconds = kDefaultTimeoutSeconds;
  /// Called if a library is stuck where no exception can get past it, so that the client may end
  /// the process. Without it, or if it returns, the target goes on waiting.
  void (*on_stuck)(const std::string& message) = nullptr;
};

/// The devices of one process.
class Target {
 public:
  virtual ~Target() = default;

  /// Called first, while the process has one thread and may therefore change its environment.
  virtual void set_environment(const Program& /*program*/) const {}
  /// Throws if this machine cannot run the program. Called once, before any device is opened.
  virtual void prepare(const Program& program, const RunSettings& settings) = 0;
  /// Called by the threads of all this process's devices at the same time. The arena starts with
  /// unspecified contents.
  virtual std::unique_ptr<Device> open(int rank) = 0;
  /// From any thread: makes devices that wait for a failed peer throw rather than hang.
  virtual void abort() = 0;
  /// Whether its devices are GPUs, whose groups use NCCL unless --backend says otherwise.
  virtual bool has_nccl() const { return false; }
  /// For --doctor, once prepared: a line on device `rank`, and one on the libraries' versions.
  virtual std::string describe_device(int /*rank*/) const { return "CPU"; }
  virtual std::string describe_libraries() const { return ""; }
};

}  // namespace meshc::runtime
