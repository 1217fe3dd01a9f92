#pragma once

#include "meshc/check.h"
#include "tools/load/model_source.h"

namespace meshc {

/// `meshc report`. Any valid layout gets its page, even one that breaks a limit. Throws Failure.
void reportModel(ModelSources& sources, const Options& options, Report& report);

}  // namespace meshc
