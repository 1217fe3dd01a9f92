#include "runtime/engine/cuda/placement.h"

#include <cstdlib>
#include <map>
#include <span>
#include <string_view>
#include <utility>

#include "runtime/base/messages.h"

namespace meshc::runtime::cuda {
namespace {

constexpr size_t kUuidDigits = 2 * sizeof(cudaUUID_t);

/// The UUIDs of the visible GPUs, a space, and the name that NCCL is told to give this host.
std::string describe_view(int visible) {
  std::string view;
  for (int gpu = 0; gpu < visible; ++gpu) {
    const cudaUUID_t uuid = properties_of(gpu).uuid;
    for (const unsigned char byte : uuid.bytes) view += fmt::format("{:02x}", byte);
  }
  const char* host = std::getenv("NCCL_HOSTID");
  return view + ' ' + (host == nullptr ? "" : host);
}

/// The GPU of each process. NCCL takes ranks with different NCCL_HOSTID for ranks of different
/// hosts, which is the one way that it lets them share a GPU.
std::vector<int> assign_gpus(std::span<const std::string> views) {
  std::vector<int> gpus;
  std::map<std::string_view, size_t> assigned;
  std::map<std::pair<std::string_view, std::string_view>, size_t> holders;
  for (const std::string_view view : views) {
    const std::string_view uuids = view.substr(0, view.find(' '));
    const size_t visible = uuids.size() / kUuidDigits;
    const size_t gpu = assigned[uuids]++ % visible;
    const std::string_view uuid = uuids.substr(gpu * kUuidDigits, kUuidDigits);
    const auto [holder, free] = holders.try_emplace({uuid, view.substr(uuids.size())}, gpus.size());
    if (!free) {
      fail(
          "ranks {} and {} would share the GPU whose UUID starts with {}, since rank {} sees only "
          "{} GPU{}; start one rank for each GPU, and check CUDA_VISIBLE_DEVICES or Slurm's "
          "--gpus-per-node",
          holder->second, gpus.size(), uuid.substr(0, 8), gpus.size(), visible,
          visible == 1 ? "" : "s");
    }
    gpus.push_back(static_cast<int>(gpu));
  }
  return gpus;
}

}  // namespace

int count_visible_gpus() {
  int visible = 0;
  const cudaError_t status = cudaGetDeviceCount(&visible);
  if (status == cudaErrorNoDevice || status == cudaErrorStubLibrary) {
    fail(
        "this executable needs an NVIDIA GPU, and none is visible; check nvidia-smi and "
        "CUDA_VISIBLE_DEVICES, ask Slurm for GPUs with --gpus-per-node, or build with --target "
        "cpu");
  }
  check(status, "count the GPUs");
  return visible;
}

std::vector<Placement> place_devices(int devices, World& world) {
  const int visible = count_visible_gpus();
  if (world.processes() > 1) {
    const std::vector<int> gpus =
        assign_gpus(world.exchange("the choice of GPUs", describe_view(visible)));
    return {{world.process(), gpus[world.process()]}};
  }
  if (visible < devices) {
    fail(
        "the mesh needs {} GPUs, and this process sees {}; check CUDA_VISIBLE_DEVICES, or build "
        "with a smaller --mesh",
        devices, visible);
  }
  std::vector<Placement> placements(devices);
  for (int rank = 0; rank < devices; ++rank) placements[rank] = {rank, rank};
  return placements;
}

cudaDeviceProp properties_of(int gpu) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, gpu), "read a GPU's properties");
  return properties;
}

std::string pci_bus_id(int gpu) {
  char id[32] = {};
  check(cudaDeviceGetPCIBusId(id, sizeof(id), gpu), "read a GPU's bus id");
  return id;
}

}  // namespace meshc::runtime::cuda
