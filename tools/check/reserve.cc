#include "tools/check/reserve.h"

#include "passes/common/communicator.h"

namespace meshc {
namespace {

/// CUDA's context, the loaded kernels and cuBLASLt's workspace.
constexpr int64_t kContextReserve = int64_t{1024} << 20;
/// Sending to a GPU of the same node takes buffers for that peer alone: 3.3 GB for seven on H100s
/// (NVIDIA/nccl#1685). Peers on other nodes share theirs.
constexpr int64_t kPeerReserve = int64_t{512} << 20;
/// For hardware that describes no GPUs.
constexpr double kUsualNodeGpus = 8;

}  // namespace

int64_t cudaReserve(const Summary& summary, const Extents& mesh, const Hardware& hardware) {
  const Hardware node{.nodeDevices =
                          hardware.target == "cuda" ? hardware.nodeDevices : kUsualNodeGpus};
  int64_t reserve = kContextReserve;
  for (const auto& [axes, peers] : summary.groups) {
    const auto inNode = static_cast<int64_t>(spreadOf(axes, mesh, node).inside) - 1;
    reserve += kCommunicatorReserve + std::min(peers, inNode) * kPeerReserve;
  }
  return reserve;
}

}  // namespace meshc
