// The world of a process that a launcher has started, among others.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/base/world.h"
#include "runtime/collectives/link.h"
#include "runtime/launch/bootstrap.h"
#include "runtime/launch/launcher.h"
#include "runtime/launch/options.h"

namespace meshc::runtime {

/// It must be ended by `finalize` or `abort`.
class Cluster final : public World {
 public:
  /// Meets the other ranks, or ends the process. `backends` has one for each mesh dimension.
  Cluster(Launcher launcher, std::vector<Backend> backends, const LaunchOptions& options);

  /// All call it first: checks that they chose the same back ends, and learns who shares this host.
  void discover_hosts();
  /// Waits for all to call it.
  void finalize();
  /// Has the job ended with `status`, and the user told why.
  [[noreturn]] void abort(int status, const std::string& message, bool lost_peer);

  int process() const override { return launcher_.rank; }
  int processes() const override { return launcher_.size; }
  int local_processes() const override { return local_processes_; }
  std::vector<std::string> exchange(std::string_view purpose, std::string_view text) override {
    return control_.client->exchange(purpose, text);
  }
  void report_progress() override { control_.client->report_progress(); }
  void report_step(int64_t step) override { control_.client->report_step(step); }
  void wait_for_step(int64_t step) override { control_.client->wait_for_step(step); }
  void begin_wait(std::string_view what) override { control_.client->begin_wait(what); }
  void end_wait() override { control_.client->end_wait(); }
  Backend backend(const Axes& axes) const override;
  std::unique_ptr<Collectives> connect(const Program& program) override;
  int take_cores() override;
  void take_cores_near(std::string_view pci_bus_id) override;

 private:
  /// This process's place among those that share something.
  struct Share {
    int index = 0, count = 0;
  };

  Launcher launcher_;
  std::vector<Backend> backends_;
  Timeouts timeouts_;
  bool over_mpi_;
  ControlPlane control_;
  int local_processes_ = 0;
  Share cores_;
  bool loopback_reaches_all_ = false;
  int own_cores_ = 0;  ///< Zero if ranks outnumber them.
  /// Kept to the end, so that a rank that fails is heard before its connections break.
  std::vector<std::unique_ptr<Link>> links_;
};

}  // namespace meshc::runtime
