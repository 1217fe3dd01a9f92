// The data of the page's sections, each read by the script of its name in page/. All are bounded,
// so that the page does not grow with the mesh, the layers or the microbatches.
#pragma once

#include "tools/check/validation.h"
#include "tools/estimate/simulate.h"
#include "tools/report/sources.h"

namespace meshc {

/// The inputs, parameters, activations and optimizer's state, and how each dimension is dealt out.
nlohmann::json tensorsSection(const Validation& validation, SourceLines& sources);

/// The bytes in use at each moment of the schedule, and the largest buffers.
nlohmann::json memorySection(named::FunctionOp scheduled, const Costs& costs);

/// Lanes of work: of the step, of each stage, and of one run of each segment.
nlohmann::json timelineSection(const Timeline& timeline, double stepSeconds, bool trains);

/// The collectives of `costs`, each with the lines whose ops make such a call.
nlohmann::json collectivesSection(named::FunctionOp scheduled, const Costs& costs,
                                  SourceLines& sources);

}  // namespace meshc
