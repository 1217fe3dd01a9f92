#include "runtime/cuda/preflight.h"

#include <fmt/format.h>

#include <cstdlib>
#include <string>

#include "runtime/cuda/status.h"
#include "runtime/device.h"
#include "runtime/mesh.h"

namespace meshc::runtime::cuda {
namespace {

/// Loading a kernel or connecting a ring at its first use can wait for a running collective, which
/// may in turn be waiting for the thread that is held up.
void do_everything_at_start_up() {
  setenv("CUDA_MODULE_LOADING", "EAGER", /*overwrite=*/1);
  setenv("NCCL_RUNTIME_CONNECT", "0", /*overwrite=*/0);
}

void check_driver() {
  int version = 0;
  check(cudaDriverGetVersion(&version), "read the driver's version");
  if (version == 0) {
    throw Error(
        "this executable needs an NVIDIA GPU, and no NVIDIA driver is installed; run it on a "
        "machine with a GPU, or build with --target cpu");
  }
  const int driver = version / 1000;
  const int toolkit = CUDART_VERSION / 1000;
  if (driver < toolkit) {
    throw Error(fmt::format(
        "this executable needs a GPU driver for CUDA {}, and the one installed is for CUDA {}; "
        "update the NVIDIA driver",
        toolkit, driver));
  }
}

void check_count(int needed) {
  int visible = 0;
  const cudaError_t status = cudaGetDeviceCount(&visible);
  if (status == cudaErrorNoDevice || status == cudaErrorStubLibrary) {
    throw Error(
        "this executable needs an NVIDIA GPU, and none is visible; check nvidia-smi and "
        "CUDA_VISIBLE_DEVICES, or build with --target cpu");
  }
  check(status, "count the GPUs");
  if (visible < needed) {
    throw Error(fmt::format(
        "the mesh needs {} GPUs, and this process sees {}; check CUDA_VISIBLE_DEVICES, or build "
        "with a smaller --mesh",
        needed, visible));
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
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, gpu), "read a GPU's properties");
  const int capability = (properties.major * 10) + properties.minor;
  if (!can_run(arch, capability)) {
    throw Error(fmt::format(
        "this executable was built for {0}, and GPU {1} ({2}) is sm_{3}; build with --arch sm_{3}",
        arch, gpu, properties.name, capability));
  }
}

}  // namespace

void preflight(const Program& program) {
  do_everything_at_start_up();
  check_driver();
  const int gpus = device_count(program.mesh);
  check_count(gpus);
  for (int gpu = 0; gpu < gpus; ++gpu) check_architecture(program.arch, gpu);
}

}  // namespace meshc::runtime::cuda
