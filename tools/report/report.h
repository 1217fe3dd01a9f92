#pragma once

#include "meshc/check.h"
#include "tools/driver/model_source.h"

namespace meshc {

/// `meshc report`. Any valid layout gets its page, even one that breaks a limit.
Report reportModel(ModelSources& sources, const Options& options);

}  // namespace meshc
