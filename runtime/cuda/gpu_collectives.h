// One GPU's collectives, which run on its exchange stream in the order of the calls.
//
// An exchange through the host blocks the thread that queues the GPU's work. So it is put off until
// the next call, by which time the GPU has the kernels in between to go on with.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/cuda/exchange.h"
#include "runtime/cuda/host_exchanges.h"
#include "runtime/cuda/nccl_exchanges.h"
#include "runtime/cuda/streams.h"
#include "runtime/cuda/timeline.h"
#include "runtime/device.h"

namespace meshc::runtime::cuda {

class GpuCollectives final : public Collectives {
 public:
  GpuCollectives(const Program& program, const World& world, Streams& streams, Timeline& timeline,
                 NcclExchanges nccl);

  /// Whether any group is on MPI or Gloo, and so needs `use_host`.
  bool needs_host() const { return staged_.has_value(); }
  void use_host(Collectives* host) { host_ = host; }

  void all_reduce(int group, Type type, Reduction reduction, const void* in, void* out,
                  int64_t count) override;
  void all_gather(int group, Type type, const void* in, void* out, int64_t count) override;
  void reduce_scatter(int group, Type type, const void* in, void* out, int64_t count) override;
  void all_to_all(int group, Type type, const void* in, void* out, int64_t count) override;
  void permute(int group, Type type, const void* in, void* out, int64_t count, int source,
               int target) override;
  void send(int group, Type type, const void* in, int64_t count, int target) override;
  void recv(int group, Type type, void* out, int64_t count, int source) override;
  void sum_bucket(int group, Type type, std::span<const Summand> bucket) override;
  void wait() override;

 private:
  struct Group {
    bool on_host;
    /// Such as "all_reduce over batch", by `Exchange::Kind`.
    std::array<std::string, 7> names;
  };

  void start(const Exchange& exchange);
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
