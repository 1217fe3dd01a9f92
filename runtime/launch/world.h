// The processes of a job. Alone, one process runs the whole mesh; under a launcher, process r runs
// device r.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace meshc::runtime {

class World {
 public:
  virtual ~World() = default;

  virtual int process() const = 0;
  virtual int processes() const = 0;

  /// Every process's `text`, in their order. All call it, from their main threads and between
  /// steps. If one fails to, the job ends with a message that names it and `purpose`.
  virtual std::vector<std::string> exchange(std::string_view purpose, std::string_view text) = 0;

  /// From any thread: slow work of the host's, such as a save, has advanced, so peers keep waiting.
  virtual void report_progress() = 0;

  /// Whether this process runs device `rank`.
  bool runs(int rank) const { return processes() == 1 || rank == process(); }
};

/// The world of a process that no launcher started.
World& alone();

}  // namespace meshc::runtime
