// One GPU's collectives, each of which runs on its group's stream. A mark is an event there.
//
// An exchange through the host blocks the thread that queues the GPU's work. So it is put off until
// the next exchange or the wait for it, by which time the GPU has the kernels in between to go on
// with.
#pragma once

#include <cstdint>
#include <optional>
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

  void mark(int group, int slot) override;
  void wait_for(int slot) override;
  void wait() override;

 private:
  struct Group {
    bool on_host;
    ExchangeNames names;
    /// Since the last `wait`. Otherwise its stream may lie outside a capture, and must stay there.
    bool has_exchanges = false;
  };
  struct Slot {
    /// One that marks `pending_` is recorded only once that has run.
    enum class State : uint8_t { empty, pending, recorded };
    State state = State::empty;
    Event event = create_event();
  };

  void start(const Exchange& exchange) override;
  void finish_on_host();

  Streams& streams_;
  Timeline& timeline_;
  NcclExchanges nccl_;
  std::optional<HostExchanges> staged_;
  Collectives* host_ = nullptr;
  std::vector<Group> groups_;
  std::vector<Slot> slots_;
  /// What the host has yet to do, and a copy of its tensors.
  std::optional<Exchange> pending_;
  std::vector<Transfer> tensors_;
};

}  // namespace meshc::runtime::cuda
