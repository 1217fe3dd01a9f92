// Keeps threads on chosen cores, and their memory near them. Nothing leaves the cores that a
// launcher has granted, and without hwloc nothing is bound.
#pragma once

#include <string>
#include <string_view>

namespace meshc::runtime {

std::string hwloc_version();

/// Binds the process to part `index` of `count` equal parts of its cores, cut along caches.
void bind_to_part(int index, int count);

/// Binds the calling thread, and those that it starts, to the cores near a device such as
/// "0000:3b:00.0". Does nothing if the device is unknown or none of those cores is granted.
void bind_near(std::string_view pci_bus_id);

}  // namespace meshc::runtime
