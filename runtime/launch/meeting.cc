#include "runtime/launch/meeting.h"

#include <sys/resource.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "runtime/base/messages.h"
#include "runtime/launch/ending.h"
#include "runtime/launch/rendezvous.h"

namespace meshc::runtime {
namespace {

/// The usual limit is 1,024, and rank 0 keeps a line to every rank.
void allow_many_sockets() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

class Arrival {
 public:
  Arrival(const Launcher& launcher, const std::string& place, Timing timing)
      : launcher_(launcher), timing_(timing), rendezvous_(place, launcher) {}

  Contacts meet(bool over_mpi) {
    {
      // Once a rank has its lifeline, the referee keeps the time.
      const std::jthread deadline([this](const std::stop_token& stop) { keep_deadline(stop); });
      try {
        over_mpi ? meet_over_mpi() : meet_in_folder();
      } catch (const std::exception& error) {
        give_up(name_own_rank(launcher_.rank) + ": " + error.what());
      }
    }
    contacts_.lifeline->exchange("the start-up", "");
    return std::move(contacts_);
  }

 private:
  void meet_over_mpi() {
    start_mpi(launcher_.rank, launcher_.size);
    const std::string text = broadcast_over_mpi(launcher_.rank == 0 ? start_referee() : "");
    call_referee([&] { return Invitation::from_text(text); });
  }

  void meet_in_folder() {
    if (launcher_.rank == 0) {
      set_obstacle(fmt::format("writing in {} does not finish", rendezvous_.folder().string()));
      rendezvous_.open();
      rendezvous_.post(start_referee());
    }
    call_referee([&] {
      rendezvous_.open();
      Invitation invitation = Invitation::from_text(rendezvous_.read());
      if (!invitation.password.empty()) return invitation;
      fail("it has left no address in {}; all hosts must share the --rendezvous folder",
           std::filesystem::absolute(rendezvous_.folder()).lexically_normal().string());
    });
  }

  std::string start_referee() {
    std::optional<std::string> address = chosen_address();
    if (!address) address = launcher_.one_host ? "127.0.0.1" : outward_address();
    contacts_.referee = std::make_unique<Referee>(*address, launcher_.size, timing_);
    return contacts_.referee->invitation().text();
  }

  /// An invitation may be stale, and soon replaced, so this tries until the deadline ends it.
  template <class Invite>
  void call_referee(Invite invite) {
    set_obstacle("it does not answer");
    for (Milliseconds pause(5);; pause = std::min(pause * 2, timing_.tick() / 2)) {
      try {
        contacts_.lifeline = std::make_unique<Lifeline>(invite(), launcher_.rank, launcher_.size);
        return;
      } catch (const Error& error) {
        set_obstacle(error.what());
      }
      std::this_thread::sleep_for(pause);
    }
  }

  void set_obstacle(std::string obstacle) {
    const std::scoped_lock lock(mutex_);
    obstacle_ = std::move(obstacle);
  }

  // With no referee to say who is missing, the ranks that are stuck hold a roll call in the folder.
  void keep_deadline(const std::stop_token& stop) {
    const Milliseconds patience = timing_.patience();
    if (!sleep_unless_stopped(stop, patience / 4)) return;
    rendezvous_.sign();
    if (!sleep_unless_stopped(stop, patience - (patience / 4))) return;
    give_up(explain_delay(rendezvous_.signers(patience)));
  }

  std::string explain_delay(const std::vector<int>& signers) {
    const std::scoped_lock lock(mutex_);
    const std::string limit = timing_.remark();
    if (!obstacle_.empty()) {
      return fmt::format("rank 0 never arrived at the start-up, or {} cannot reach it {}: {}",
                         name_own_rank(launcher_.rank), limit, obstacle_);
    }
    std::vector<int> absent;
    for (int rank = 0; rank < launcher_.size; ++rank) {
      if (std::ranges::count(signers, rank) == 0) absent.push_back(rank);
    }
    if (absent.empty() || signers.empty()) {
      return fmt::format("MPI's start-up did not finish {}; try --backend gloo with --rendezvous",
                         limit);
    }
    return fmt::format("{} never arrived at MPI's start-up {}, as far as the folder {} shows",
                       name_ranks(absent), limit, rendezvous_.folder().string());
  }

  /// It lingers, lest its exit make the launcher kill others before they have spoken.
  [[noreturn]] void give_up(const std::string& message) const {
    print_error(message);
    std::this_thread::sleep_for(timing_.grace());
    end_process(kFault);
  }

  const Launcher& launcher_;
  Timing timing_;
  Rendezvous rendezvous_;
  Contacts contacts_;
  std::mutex mutex_;
  std::string obstacle_;  ///< Why the referee is out of reach; empty while MPI starts.
};

}  // namespace

std::string name_own_rank(int rank) { return fmt::format("rank {} on {}", rank, host_name()); }

Contacts meet(const Launcher& launcher, bool over_mpi, const std::string& place, Timing timing) {
  allow_many_sockets();
  return Arrival(launcher, place, timing).meet(over_mpi);
}

}  // namespace meshc::runtime
