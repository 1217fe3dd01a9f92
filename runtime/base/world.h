// The processes of a job. Alone, one process runs the whole mesh; under a launcher, process r runs
// device r.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/collectives.h"
#include "runtime/base/program.h"

namespace meshc::runtime {

/// A group over several mesh dimensions uses the last of theirs in this order.
enum class Backend : uint8_t { local, nccl, mpi, gloo };

inline constexpr double kDefaultTimeoutSeconds = 300;

/// What has a body here is how a lone process behaves.
class World {
 public:
  virtual ~World() = default;

  virtual int process() const = 0;
  virtual int processes() const = 0;
  /// How many of them run on this host.
  virtual int local_processes() const { return 1; }

  /// Every process's `text`, in their order. All call it, from their main threads and between
  /// steps. If one fails to, the job ends with a message that names it and `purpose`.
  virtual std::vector<std::string> exchange(std::string_view purpose, std::string_view text) = 0;

  /// From any thread: slow work of the host's, such as a save, has advanced, so peers keep waiting.
  virtual void report_progress() = 0;

  /// This process is beginning `step`, and has logged those before it.
  virtual void report_step(int64_t /*step*/) {}
  /// Returns once process 0 has reported `step`, or a later one.
  virtual void wait_for_step(int64_t /*step*/) {}

  /// Between these, the main thread waits for its peers in `what`, such as "all_reduce over batch".
  /// Among several processes no wait needs a deadline: the world ends a job that is stuck.
  virtual void begin_wait(std::string_view /*what*/) {}
  virtual void end_wait() {}

  /// Of a group over `axes`. With `local`, this process holds the whole mesh.
  virtual Backend backend(const Axes& /*axes*/) const { return Backend::local; }
  /// Exchanges of host buffers for those of `program`'s groups that are on MPI or Gloo; null if
  /// there are no other processes. All call it, as they do `exchange`. Any one thread at a time may
  /// use the result, which must not outlive the world.
  virtual std::unique_ptr<Collectives> connect(const Program& program);

  /// Binds this process to its part of the cores that it shares with others. Returns how many
  /// threads it should compute with, which is the same for all processes.
  virtual int take_cores();
  /// Binds the calling thread, and those that it starts, to the cores near a device such as
  /// "0000:3b:00.0".
  virtual void take_cores_near(std::string_view /*pci_bus_id*/) {}
};

/// The world of a process that no launcher started.
World& alone();

}  // namespace meshc::runtime
