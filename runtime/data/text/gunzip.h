// Gzipped files of ids need no Python.
#pragma once

#include <functional>
#include <string>

namespace meshc::runtime {

/// Writes a new file. Calls `progress` now and then.
void gunzip(const std::string& from, const std::string& to, const std::function<void()>& progress);

}  // namespace meshc::runtime
