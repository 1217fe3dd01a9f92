#pragma once

#include "meshc/check.h"
#include "tools/load/model_source.h"

namespace meshc {

/// `meshc build`. The output is replaced only by a whole result. Throws Failure.
void buildModel(ModelSources& sources, const Options& options, Report& report);

}  // namespace meshc
