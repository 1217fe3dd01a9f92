// What weights record of their model: the config.json beside them, and settings without a key.
#pragma once

#include <string>
#include <vector>

#include "runtime/base/program.h"
#include "runtime/base/together.h"

namespace meshc::runtime {

/// Whether the entry has its implied value, and saved files do not mention it.
inline bool is_left_out(const ConfigEntry& entry) {
  return entry.must_match && entry.value == "null";
}

/// Throws, naming every such key, if the file describes other mathematics than `built`.
void check_config(const std::string& path, const std::vector<ConfigEntry>& built);

/// `label_names` replace the first of a classifier's.
std::string config_text(const std::vector<ConfigEntry>& config,
                        const std::vector<std::string>& label_names = {});
/// Only the config's `label2id`.
std::string labels_text(const std::vector<std::string>& label_names);

inline constexpr const char* kSettingPrefix = "setting ";

/// The program's settings, as a checkpoint and the metadata of its weights record them.
Facts setting_facts(const Program& program);

/// Throws, naming every such setting, if the metadata of the weights at `path` gives one another
/// value than the program has.
void check_settings(const std::string& path, const Facts& metadata, const Program& program);

}  // namespace meshc::runtime
