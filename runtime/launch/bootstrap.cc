#include "runtime/launch/bootstrap.h"

#include <sys/resource.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "runtime/base/messages.h"
#include "runtime/launch/exit.h"
#include "runtime/launch/failure_detection.h"
#include "runtime/launch/network.h"
#include "runtime/launch/rendezvous.h"

namespace meshc::runtime {
namespace {

/// The usual limit is 1,024, and rank 0 keeps a connection to every rank.
void allow_many_sockets() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

class Bootstrap {
 public:
  Bootstrap(const Launcher& launcher, const std::string& place, Timeouts timeouts)
      : launcher_(launcher), timeouts_(timeouts), rendezvous_(place, launcher) {}

  ControlPlane run(bool over_mpi) {
    {
      // Once a rank is connected, the coordinator keeps the time.
      const std::jthread deadline([this](const std::stop_token& stop) { enforce_deadline(stop); });
      try {
        over_mpi ? connect_over_mpi() : connect_through_folder();
      } catch (const std::exception& error) {
        give_up(name_own_rank(launcher_.rank) + ": " + error.what());
      }
    }
    control_.client->exchange("the start-up", "");
    return std::move(control_);
  }

 private:
  void connect_over_mpi() {
    start_mpi(launcher_.rank, launcher_.size);
    const std::string text = broadcast_over_mpi(launcher_.rank == 0 ? become_coordinator() : "");
    connect([&] { return CoordinatorAddress::from_text(text); });
  }

  void connect_through_folder() {
    if (launcher_.rank == 0) {
      set_last_error(fmt::format("writing in {} does not finish", rendezvous_.folder().string()));
      rendezvous_.open();
      rendezvous_.publish(become_coordinator());
    }
    connect([&] {
      rendezvous_.open();
      CoordinatorAddress address = CoordinatorAddress::from_text(rendezvous_.read());
      if (!address.client_token.empty()) return address;
      fail("it has left no address in {}; all hosts must share the --rendezvous folder",
           std::filesystem::absolute(rendezvous_.folder()).lexically_normal().string());
    });
  }

  std::string become_coordinator() {
    std::optional<std::string> address = chosen_address();
    if (!address) address = launcher_.one_host ? "127.0.0.1" : outward_address();
    control_.coordinator = start_coordinator(*address, launcher_.size, timeouts_);
    return control_.coordinator.address.text();
  }

  /// An address may be stale, and soon replaced, so this tries until the deadline ends it.
  template <class FindAddress>
  void connect(FindAddress find_address) {
    set_last_error("it does not answer");
    for (Milliseconds pause(5);; pause = std::min(pause * 2, timeouts_.heartbeat_interval() / 2)) {
      try {
        control_.client =
            std::make_unique<HeartbeatClient>(find_address(), launcher_.rank, launcher_.size);
        return;
      } catch (const Error& error) {
        set_last_error(error.what());
      }
      std::this_thread::sleep_for(pause);
    }
  }

  void set_last_error(std::string error) {
    const std::scoped_lock lock(mutex_);
    last_error_ = std::move(error);
  }

  // With no coordinator to say who is missing, the ranks that are stuck check in through the
  // folder.
  void enforce_deadline(const std::stop_token& stop) {
    const Milliseconds stall_limit = timeouts_.stall_limit();
    if (!sleep_unless_stopped(stop, stall_limit / 4)) return;
    rendezvous_.check_in();
    if (!sleep_unless_stopped(stop, stall_limit - (stall_limit / 4))) return;
    give_up(explain_delay(rendezvous_.checked_in(stall_limit)));
  }

  std::string explain_delay(const std::vector<int>& checked_in) {
    const std::scoped_lock lock(mutex_);
    const std::string limit = timeouts_.describe();
    if (!last_error_.empty()) {
      return fmt::format("rank 0 never arrived at the start-up, or {} cannot reach it {}: {}",
                         name_own_rank(launcher_.rank), limit, last_error_);
    }
    std::vector<int> absent;
    for (int rank = 0; rank < launcher_.size; ++rank) {
      if (std::ranges::count(checked_in, rank) == 0) absent.push_back(rank);
    }
    if (absent.empty() || checked_in.empty()) {
      return fmt::format("MPI's start-up did not finish {}; try --backend gloo with --rendezvous",
                         limit);
    }
    return fmt::format("{} never arrived at MPI's start-up {}, as far as the folder {} shows",
                       name_ranks(absent), limit, rendezvous_.folder().string());
  }

  [[noreturn]] static void give_up(const std::string& message) {
    print_error(message);
    exit_now(kExitFailure);
  }

  const Launcher& launcher_;
  Timeouts timeouts_;
  Rendezvous rendezvous_;
  ControlPlane control_;
  std::mutex mutex_;
  std::string last_error_;  ///< Why the coordinator is out of reach; empty while MPI starts.
};

}  // namespace

std::string name_own_rank(int rank) { return fmt::format("rank {} on {}", rank, host_name()); }

ControlPlane bootstrap(const Launcher& launcher, bool over_mpi, const std::string& place,
                       Timeouts timeouts) {
  allow_many_sockets();
  return Bootstrap(launcher, place, timeouts).run(over_mpi);
}

}  // namespace meshc::runtime
