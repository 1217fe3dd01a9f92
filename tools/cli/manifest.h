#pragma once

#include "meshc/check.h"
#include "tools/options/options.h"

namespace meshc {

bool isManifest(const std::string& path);

/// One report for each entry, or a single one if the manifest itself is at fault. The command
/// line's own options follow each entry's.
std::vector<Report> checkManifest(const Options& options);

}  // namespace meshc
