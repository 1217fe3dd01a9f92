// --doctor: describes a job's processes and devices, and tests the collectives among them.
#pragma once

#include <string>

#include "runtime/engine/device/device.h"

namespace meshc::runtime {

/// Prepares `target` for its own tests. Process 0 prints; throws if a collective gives wrong
/// values.
void run_doctor(const Program& program, Target& target, const RunSettings& settings,
                const std::string& launcher);

}  // namespace meshc::runtime
