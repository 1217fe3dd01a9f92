#include "runtime/launch/binding.h"

#ifdef MESHC_WITH_HWLOC
#include <hwloc.h>

#include <climits>
#include <memory>
#include <vector>

namespace meshc::runtime {
namespace {

using Bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;
using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

/// The machine, less the cores that the calling thread may not use. Null if it cannot be read.
Topology granted_topology(hwloc_type_filter_e pci_devices) {
  hwloc_topology_t handle = nullptr;
  hwloc_topology_init(&handle);
  Topology topology(handle, hwloc_topology_destroy);
  hwloc_topology_set_type_filter(handle, HWLOC_OBJ_PCI_DEVICE, pci_devices);
  const Bitmap granted(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  // Restricting also drops the devices whose cores are all gone.
  if (hwloc_topology_load(handle) != 0 ||
      hwloc_get_cpubind(handle, granted.get(), HWLOC_CPUBIND_THREAD) != 0 ||
      hwloc_topology_restrict(handle, granted.get(), 0) != 0) {
    topology.reset();
  }
  return topology;
}

/// Has the calling thread, and those that it starts, prefer the memory of `cores`. A policy that
/// the user has set stays, and so does first touch where the cores span several nodes.
void prefer_memory_of(hwloc_topology_t topology, hwloc_const_cpuset_t cores) {
  constexpr int kFlags = HWLOC_MEMBIND_THREAD | HWLOC_MEMBIND_BYNODESET;
  const Bitmap nodes(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  hwloc_membind_policy_t policy{};
  if (hwloc_get_membind(topology, nodes.get(), &policy, kFlags) != 0 ||
      policy != HWLOC_MEMBIND_FIRSTTOUCH) {
    return;
  }
  hwloc_cpuset_to_nodeset(topology, cores, nodes.get());
  if (hwloc_bitmap_weight(nodes.get()) != 1) return;
  // Not strictly, so a full node spills into others.
  hwloc_set_membind(topology, nodes.get(), HWLOC_MEMBIND_BIND, kFlags);
}

}  // namespace

std::string hwloc_version() { return "hwloc " HWLOC_VERSION; }

// A refused binding costs only speed, so neither function reports it.
void bind_to_part(int index, int count) {
  const Topology topology = granted_topology(HWLOC_TYPE_FILTER_KEEP_NONE);
  if (!topology) return;
  hwloc_obj_t root = hwloc_get_root_obj(topology.get());
  std::vector<hwloc_cpuset_t> parts(count);
  hwloc_distrib(topology.get(), &root, 1, parts.data(), count, INT_MAX, 0);
  hwloc_set_cpubind(topology.get(), parts[index], HWLOC_CPUBIND_PROCESS);
  prefer_memory_of(topology.get(), parts[index]);
  for (hwloc_cpuset_t part : parts) hwloc_bitmap_free(part);
}

void bind_near(std::string_view pci_bus_id) {
  const Topology topology = granted_topology(HWLOC_TYPE_FILTER_KEEP_ALL);
  if (!topology) return;
  hwloc_obj_t device =
      hwloc_get_pcidev_by_busidstring(topology.get(), std::string(pci_bus_id).c_str());
  if (device == nullptr) return;
  const hwloc_const_cpuset_t cores = hwloc_get_non_io_ancestor_obj(topology.get(), device)->cpuset;
  hwloc_set_cpubind(topology.get(), cores, HWLOC_CPUBIND_THREAD);
  prefer_memory_of(topology.get(), cores);
}

}  // namespace meshc::runtime
#else
namespace meshc::runtime {

std::string hwloc_version() { return "hwloc left out"; }
void bind_to_part(int /*index*/, int /*count*/) {}
void bind_near(std::string_view /*pci_bus_id*/) {}

}  // namespace meshc::runtime
#endif
