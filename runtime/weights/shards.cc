#include "runtime/weights/shards.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "runtime/files/json.h"
#include "runtime/files/mapped_file.h"
#include "runtime/messages.h"
#include "runtime/weights/stored.h"

namespace meshc::runtime {

std::vector<std::string> weight_files(const std::string& folder) {
  namespace fs = std::filesystem;
  if (fs::is_regular_file(folder)) {
    fail("--init takes the folder that holds model.safetensors, and {} is a file", folder);
  }
  const std::string index = index_path(folder);
  if (fs::exists(weights_path(folder)) || !fs::exists(index)) return {weights_path(folder)};

  const nlohmann::json map = parse_json_object(MappedFile(index).bytes(), index)["weight_map"];
  const auto is_name = [](const nlohmann::json& file) { return file.is_string(); };
  if (!map.is_object() || map.empty() || !std::all_of(map.begin(), map.end(), is_name)) {
    fail("{} has no \"weight_map\" from tensors to files; download it again", index);
  }
  std::set<std::string> files;
  for (const nlohmann::json& file : map) files.insert(folder + "/" + file.get<std::string>());
  return {files.begin(), files.end()};
}

}  // namespace meshc::runtime
