#include "runtime/launch/cluster.h"

#include <algorithm>
#include <set>
#include <thread>
#include <utility>

#include "runtime/base/host_limits.h"
#include "runtime/base/mesh.h"
#include "runtime/base/messages.h"
#include "runtime/base/together.h"
#include "runtime/collectives/links/gloo.h"
#include "runtime/collectives/links/mpi.h"
#include "runtime/collectives/overlapped.h"
#include "runtime/launch/backends.h"
#include "runtime/launch/binding.h"
#include "runtime/launch/exit.h"
#include "runtime/launch/network.h"

namespace meshc::runtime {

Cluster::Cluster(Launcher launcher, std::vector<Backend> backends, const LaunchOptions& options)
    : launcher_(std::move(launcher)),
      backends_(std::move(backends)),
      timeouts_{Milliseconds(static_cast<int64_t>(options.timeout_seconds * 1000))},
      over_mpi_(std::ranges::count(backends_, Backend::mpi) > 0 ||
                (launcher_.starts(mpi_flavor()) && options.rendezvous.empty())),
      control_(bootstrap(launcher_, over_mpi_, options.rendezvous, timeouts_)) {}

void Cluster::discover_hosts() {
  std::vector<std::string_view> names(backends_.size());
  std::ranges::transform(backends_, names.begin(), name_of);
  confirm_agreement(*this, {{"--backend", fmt::to_string(fmt::join(names, ","))}});

  const auto share_of = [&](const std::string& thing) {
    const std::vector<std::string> all = exchange("the discovery of hosts", thing);
    return Share{.index = static_cast<int>(std::count(all.begin(), all.begin() + process(), thing)),
                 .count = static_cast<int>(std::ranges::count(all, thing))};
  };
  local_processes_ = share_of(host_name()).count;
  // Containers may share a host's name without sharing its loopback.
  loopback_reaches_all_ =
      share_of(host_name() + " " + control_.client->local_address()).count == processes();
  // A launcher gives each rank cores of its own, or gives several the same socket or machine.
  cores_ = share_of(host_name() + " " + allowed_cores());
  own_cores_ = usable_cores() / cores_.count;
}

int Cluster::take_cores() {
  if (cores_.count > 1 && own_cores_ > 0) bind_to_part(cores_.index, cores_.count);
  int least = std::max(own_cores_, 1);
  for (const std::string& cores : exchange("the sharing of cores", std::to_string(least))) {
    least = std::min(least, std::stoi(cores));
  }
  return least;
}

void Cluster::take_cores_near(std::string_view pci_bus_id) { bind_near(pci_bus_id); }

Backend Cluster::backend(const Axes& axes) const {
  Backend last = Backend::local;
  for (const int axis : axes) last = std::max(last, backends_[axis]);
  return last;
}

std::unique_ptr<Collectives> Cluster::connect(const Program& program) {
  std::set<int> gloo_peers;
  for (const Axes& axes : program.groups) {
    if (backend(axes) != Backend::gloo) continue;
    for (const int rank : group_members(program.mesh, axes, process())) gloo_peers.insert(rank);
  }
  gloo_peers.erase(process());
  const auto keep = [&](std::unique_ptr<Link> link) {
    return links_.emplace_back(std::move(link)).get();
  };
  Link* mpi = over_mpi_ ? keep(mpi_link(/*may_spin=*/own_cores_ > 0)) : nullptr;
  Link* gloo = nullptr;
  if (std::ranges::count(backends_, Backend::gloo) > 0) {
    const std::string address = chosen_address().value_or(
        loopback_reaches_all_ ? "127.0.0.1" : control_.client->local_address());
    gloo = keep(gloo_link(*this, address, gloo_peers));
  }
  std::vector<LinkedGroup> groups;
  for (const Axes& axes : program.groups) {
    LinkedGroup& group = groups.emplace_back();
    if (backend(axes) == Backend::nccl) continue;
    group = {.link = backend(axes) == Backend::gloo ? gloo : mpi,
             .ranks = group_members(program.mesh, axes, process()),
             .self = group_index(program.mesh, axes, process())};
  }
  return overlapped_collectives(*this, program, std::move(groups));
}

void Cluster::finalize() {
  exchange(kLastExchange, "");
  if (!over_mpi_) return;
  // It waits for all ranks, and the coordinator has gone.
  const std::jthread deadline([this](const std::stop_token& stop) {
    if (!sleep_unless_stopped(stop, timeouts_.stall_limit())) return;
    print_error("the job is complete, but MPI's shutdown did not finish");
    exit_now(kExitFailure);
  });
  stop_mpi();
}

void Cluster::abort(int status, const std::string& message, bool lost_peer) {
  control_.client->report_failure(status, message, lost_peer);
}

}  // namespace meshc::runtime
