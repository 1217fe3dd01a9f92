// Which GPU runs which device of the mesh.
#pragma once

#include <string>
#include <vector>

#include "runtime/base/world.h"
#include "runtime/engine/cuda/status.h"

namespace meshc::runtime::cuda {

struct Placement {
  int rank;
  int gpu;  ///< Among those that this process sees.
};

/// Throws if there is none.
int count_visible_gpus();

/// The placements of this process's devices. A lone process gives device r its GPU r. Processes
/// that see the same GPUs take them in the order of their ranks, so a launcher may show each one
/// GPU, some or all. Throws if there are too few. Every process calls it.
std::vector<Placement> place_devices(int devices, World& world);

cudaDeviceProp properties_of(int gpu);
/// Such as "0000:3b:00.0".
std::string pci_bus_id(int gpu);

}  // namespace meshc::runtime::cuda
