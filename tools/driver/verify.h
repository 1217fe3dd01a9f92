#pragma once

#include "meshc/check.h"
#include "tools/driver/options.h"

namespace meshc {

/// `meshc verify`. If the layout and one device agree, `verdict` says how closely.
Report verifyModel(const Options& options, std::string& verdict);

}  // namespace meshc
