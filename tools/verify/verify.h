#pragma once

#include "meshc/check.h"
#include "tools/load/model_source.h"

namespace meshc {

/// `meshc verify`. If the layout and one device agree, the result says how closely. Throws Failure.
std::string verifyModel(ModelSources& sources, const Options& options, Report& report);

}  // namespace meshc
