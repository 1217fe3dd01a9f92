// One GPU's collectives, which run on its exchange stream in the order of the calls.
//
// An exchange through the host blocks the thread that queues the GPU's work. So it is put off until
// the next call, by which time the GPU has the kernels in between to go on with.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/base/collectives.h"
#include "runtime/base/program.h"
#include "runtime/base/world.h"
#include "runtime/collectives/exchange.h"
#include "runtime/engine/cuda/host_exchanges.h"
#include "runtime/engine/cuda/nccl_exchanges.h"
#include "runtime/engine/cuda/streams.h"
#include "runtime/engine/cuda/timeline.h"

namespace meshc::runtime::cuda {

class GpuCollectives final : public UniformCollectives {
 public:
  GpuCollectives(const Program& program, const World& world, Streams& streams, Timeline& timeline,
                 NcclExchanges nccl);

  /// Whether any group is on MPI or Gloo, and so needs `use_host`.
  bool needs_host() const { return staged_.has_value(); }
  void use_host(Collectives* host) { host_ = host; }

  void sum_bucket(int group, Type type, std::span<const Summand> bucket) override;
  void wait() override;

 private:
  struct Group {
    bool on_host;
    ExchangeNames names;
  };

  void start(const Exchange& exchange) override;
  void start_pending();
  void finish_on_host();

  Streams& streams_;
  Timeline& timeline_;
  NcclExchanges nccl_;
  std::optional<HostExchanges> staged_;
  Collectives* host_ = nullptr;
  std::vector<Group> groups_;
  /// The latest call's. Between calls it holds only what the host has yet to do.
  std::vector<Exchange> pending_;
};

}  // namespace meshc::runtime::cuda
