// What NCCL needs of the kernels that several communicators run on one GPU.
//
// Without NCCL_LAUNCH_ORDER_IMPLICIT, streams and events must run them one at a time. With it, each
// starts after the one that the host issued before it, and may then run beside it. As NCCL does not
// promise that, the hosts must issue them in an order that would also do one at a time.
#pragma once

#include <cuda_runtime_api.h>
#include <nccl.h>

#include <memory>
#include <string>
#include <vector>

namespace meshc::emulator {

/// One group of calls on one GPU.
struct KernelLaunch {
  std::string name;
  ncclComm_t communicator;
  cudaStream_t stream;
  bool started = false, ended = false;
  /// Whether its turn would have come, if each GPU ran its launches one at a time.
  bool has_turn = false;
};

/// The launches of this process that take part in one transfer.
struct Meeting {
  /// How many there will be.
  size_t expected = 0;
  std::vector<std::shared_ptr<KernelLaunch>> launches;
};

/// Under the implicit order: adds `launch` to its meetings, and returns its GPU's previous launch
/// or null. Faults if the launches so far could not run one at a time.
std::shared_ptr<const KernelLaunch> order_launch(const std::shared_ptr<KernelLaunch>& launch,
                                                 std::vector<std::shared_ptr<Meeting>> meetings);

/// From a running kernel of the communicator: faults if a stream or an event should have ordered
/// it.
void require_order(ncclComm_t communicator);

}  // namespace meshc::emulator
