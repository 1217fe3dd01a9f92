#include "runtime/engine/cuda/preflight.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "runtime/base/mesh.h"
#include "runtime/base/messages.h"
#include "runtime/engine/cuda/communicators.h"
#include "runtime/engine/cuda/nccl_library.h"
#include "runtime/engine/cuda/status.h"

namespace meshc::runtime::cuda {
namespace {

constexpr const char* kModuleLoading = "CUDA_MODULE_LOADING";

void warn_of_lazy_loading() {
  const char* loading = std::getenv(kModuleLoading);
  if (loading == nullptr || std::string_view(loading) == "EAGER") return;
  note(
      "with {}={}, a process that drives several GPUs can deadlock; unset it, or start a process "
      "for each GPU",
      kModuleLoading, loading);
}

void check_driver() {
  int version = 0;
  check(cudaDriverGetVersion(&version), "read the driver's version");
  if (version == 0) {
    fail(
        "this executable needs an NVIDIA GPU, and no NVIDIA driver is installed; run it on a "
        "machine with a GPU, or build with --target cpu");
  }
  const int driver = version / 1000;
  const int toolkit = CUDART_VERSION / 1000;
  if (driver < toolkit) {
    fail(
        "this executable needs a GPU driver for CUDA {}, and the one installed is for CUDA {}; "
        "update the NVIDIA driver",
        toolkit, driver);
  }
}

/// The driver compiles the embedded PTX for newer GPUs, unless the architecture ends in "a" (that
/// chip only) or "f" (its family only).
bool can_run(const std::string& arch, int capability) {
  const int built = std::stoi(arch.substr(arch.find('_') + 1));
  if (arch.ends_with('a')) return capability == built;
  if (arch.ends_with('f') && capability / 10 != built / 10) return false;
  return capability >= built;
}

void check_architecture(const std::string& arch, int gpu) {
  const cudaDeviceProp properties = properties_of(gpu);
  const int capability = (properties.major * 10) + properties.minor;
  if (!can_run(arch, capability)) {
    fail("this executable was built for {0}, and GPU {1} ({2}) is sm_{3}; build with --arch sm_{3}",
         arch, gpu, properties.name, capability);
  }
}

}  // namespace

/// Loading a kernel or connecting a ring at its first use can wait for a running collective, which
/// may in turn be waiting for the thread that is held up. One GPU has no collectives, and is spared
/// the time and memory of loading every kernel of cuBLASLt.
void set_default_variables(const Program& program) {
  if (device_count(program.mesh) == 1) return;
  setenv(kModuleLoading, "EAGER", /*overwrite=*/0);
  setenv("NCCL_RUNTIME_CONNECT", "0", /*overwrite=*/0);
  if (program.groups.size() > 1) setenv(kImplicitLaunchOrder, "1", /*overwrite=*/0);
}

std::vector<Placement> preflight(const Program& program, World& world) {
  check_driver();
  const auto staged = [&](const Axes& group) { return on_host(world, group); };
  const bool uses_nccl = !std::ranges::all_of(program.groups, staged);
  if (uses_nccl) load_nccl();
  std::vector<Placement> placements = place_devices(device_count(program.mesh), world);
  for (const Placement placement : placements) check_architecture(program.arch, placement.gpu);
  if (uses_nccl && placements.size() > 1) warn_of_lazy_loading();
  return placements;
}

std::string describe_gpu(int gpu) {
  const cudaDeviceProp properties = properties_of(gpu);
  return fmt::format("GPU {} ({}, sm_{}{}, {:.0f} GiB) at {}", gpu, properties.name,
                     properties.major, properties.minor,
                     properties.totalGlobalMem / double{1 << 30}, pci_bus_id(gpu));
}

std::string describe_versions(bool uses_nccl) {
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "read the driver's version");
  const auto cuda = [](int code) { return fmt::format("{}.{}", code / 1000, code % 1000 / 10); };
  return fmt::format("CUDA {}, a driver for CUDA {}, cuBLASLt {}, NCCL {}", cuda(CUDART_VERSION),
                     cuda(driver), dotted_version(cublasLtGetVersion()),
                     uses_nccl ? nccl_version() : "not used");
}

}  // namespace meshc::runtime::cuda
