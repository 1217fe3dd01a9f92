// `meshc plan`, and `--layout auto`.
#pragma once

#include "meshc/check.h"
#include "tools/load/model_source.h"

namespace meshc {

struct Plan {
  /// With these at its end, the command passes `meshc check`, and reports `costs`.
  Arguments args;
  Costs costs;
  std::vector<std::string> reasons;
};

struct Planning {
  Report report;
  /// The best first. Empty only if `report` has an error.
  std::vector<Plan> plans;
  int64_t tried = 0;
  bool isComplete = false;
};

Planning planModel(ModelSources& sources, const Options& given);

/// With the best plan in the place of `--layout auto`, if they have that. Throws Failure.
Options withPlannedLayout(ModelSources& sources, const Options& options);

}  // namespace meshc
