// The config.json that lies beside a model's weights.
#pragma once

#include <string>
#include <vector>

#include "runtime/program.h"

namespace meshc::runtime {

/// Whether the entry has its implied value, and saved files do not mention it.
inline bool is_left_out(const ConfigEntry& entry) {
  return entry.must_match && entry.value == "null";
}

/// Throws, naming every such key, if the file describes other mathematics than `built`.
void check_config(const std::string& path, const std::vector<ConfigEntry>& built);

std::string config_text(const std::vector<ConfigEntry>& config);

}  // namespace meshc::runtime
