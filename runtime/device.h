// The seam between the training loop and a target.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "runtime/launch/world.h"
#include "runtime/program.h"

namespace meshc::runtime {

/// A fault of the data, the flags or the machine. Its text names the cause and the remedy.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The command line is at fault.
struct UsageError : Error {
  using Error::Error;
};

/// One tensor of a bucket.
struct Summand {
  void* data;
  int64_t count;
};

/// Exchanges among the devices of one of `Program::groups`. Buffers are dense, and `count` is in
/// elements. Only `all_reduce` may work in place. Every member gets the same bits from a reduction.
///
/// A call starts an exchange once the device's earlier work is done, and exchanges run in order.
/// Until `wait`, the step leaves their outputs alone and only reads their inputs.
class Collectives {
 public:
  virtual ~Collectives() = default;

  virtual void all_reduce(int group, Type type, Reduction reduction, const void* in, void* out,
                          int64_t count) = 0;
  /// Member i's `count` elements land at `out + i * count`.
  virtual void all_gather(int group, Type type, const void* in, void* out, int64_t count) = 0;
  /// Member i gets the sum of everyone's `count` elements at `in + i * count`.
  virtual void reduce_scatter(int group, Type type, const void* in, void* out, int64_t count) = 0;
  /// Member i's block j of `count` elements becomes member j's block i.
  virtual void all_to_all(int group, Type type, const void* in, void* out, int64_t count) = 0;
  /// Receives from member `source` and sends to member `target`; either may be the caller.
  virtual void permute(int group, Type type, const void* in, void* out, int64_t count, int source,
                       int target) = 0;
  /// Only these two different members take part. A send may not finish until its `recv` has begun.
  virtual void send(int group, Type type, const void* in, int64_t count, int target) = 0;
  virtual void recv(int group, Type type, void* out, int64_t count, int source) = 0;
  /// One all-reduce that sums several tensors in place. `bucket` itself need not outlive the call.
  virtual void sum_bucket(int group, Type type, std::span<const Summand> bucket) {
    for (const auto [data, count] : bucket) {
      all_reduce(group, type, Reduction::sum, data, data, count);
    }
  }
  /// The device's later work follows every exchange that has started. Each step ends waited.
  virtual void wait() {}
};

/// A stretch of one device's time, in nanoseconds of its host's system clock.
struct Interval {
  /// An exchange may overlap the other two.
  enum class Activity : uint8_t { compute, wait, exchange };
  Activity activity;
  /// A string literal: what the step last passed to its worker's `label`.
  const char* label;
  int64_t begin, end;
};

/// One device with its arena. The thread that opened it makes every call.
class Device {
 public:
  virtual ~Device() = default;

  virtual void write(int64_t offset, const void* from, int64_t bytes) = 0;
  /// Waits for the steps that were started.
  virtual void read(int64_t offset, void* to, int64_t bytes) = 0;
  /// The step issues its collectives to `collectives`, which the loop may wrap around its own.
  virtual void step(Collectives& collectives) = 0;
  /// Runs `Program::evaluation` on one batch.
  virtual void evaluate() { throw Error("this device has no evaluation"); }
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

/// What the command line and the launcher tell a target.
struct RunSettings {
  int threads = 1;
  /// It outlives the target's devices.
  World* world = &alone();
  bool graphs = true, tf32 = false, trace = false;
  /// The deadline for the devices of a lone process; among several, `World` keeps it.
  double timeout_seconds = kDefaultTimeoutSeconds;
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

/// The `main` of a compiled executable.
int train(const Program& program, Target& target, int argc, char** argv);

}  // namespace meshc::runtime
