#include "runtime/engine/weights/shards.h"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <set>
#include <stdexcept>
#include <system_error>

#include "runtime/base/files/json.h"
#include "runtime/base/files/mapped_file.h"
#include "runtime/base/messages.h"
#include "runtime/base/tensors/stored.h"

namespace meshc::runtime {
namespace {

namespace fs = std::filesystem;

std::set<std::string> names_matching(const std::string& folder,
                                     std::initializer_list<const char*> patterns) {
  std::set<std::string> names;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, absent)) {
    const std::string name = entry.path().filename();
    const auto matches = [&](const char* pattern) {
      return ::fnmatch(pattern, name.c_str(), 0) == 0;
    };
    if (std::ranges::any_of(patterns, matches)) names.insert(name);
  }
  return names;
}

std::set<std::string> names_in_index(const std::string& index) {
  const nlohmann::json map = parse_json_object(MappedFile(index).bytes(), index)["weight_map"];
  const auto is_name = [](const nlohmann::json& file) { return file.is_string(); };
  if (!map.is_object() || map.empty() || !std::all_of(map.begin(), map.end(), is_name)) {
    fail("{} has no \"weight_map\" from tensors to files; download it again", index);
  }
  std::set<std::string> names;
  for (const nlohmann::json& file : map) names.insert(file.get<std::string>());
  return names;
}

std::vector<std::string> paths_within(const std::string& folder,
                                      const std::set<std::string>& names) {
  std::vector<std::string> paths;
  paths.reserve(names.size());
  for (const std::string& name : names) paths.push_back(fs::path(folder) / name);
  return paths;
}

}  // namespace

std::vector<std::string> weight_files(const std::string& folder) {
  if (fs::is_regular_file(folder)) {
    fail("--init takes the folder that holds model.safetensors, and {} is a file", folder);
  }
  if (fs::exists(weights_path(folder))) return {weights_path(folder)};
  const std::string index = index_path(folder);
  if (fs::exists(index)) return paths_within(folder, names_in_index(index));
  if (const std::vector<std::string> foreign = foreign_weights(folder); !foreign.empty()) {
    fail(
        "{} has its weights as {}, but meshc reads only safetensors; download model.safetensors, "
        "or convert them: transformers' from_pretrained and then save_pretrained write that file",
        folder, list_names(foreign));
  }
  return {weights_path(folder)};
}

std::vector<std::string> shard_files(const std::string& folder) {
  std::set<std::string> names = names_matching(folder, {"model-[0-9]*-of-[0-9]*.safetensors"});
  const std::string index = index_path(folder);
  if (!fs::exists(fs::symlink_status(index))) return paths_within(folder, names);
  try {
    // Whatever else an index lists is not this folder's to remove.
    const std::set<std::string> own = names_matching(folder, {"*.safetensors"});
    for (const std::string& name : names_in_index(index)) {
      if (name != kWeightsFile && own.contains(name)) names.insert(name);
    }
  } catch (const std::runtime_error& error) {
    note("shards are known only by their usual names: {}", error.what());
  }
  std::vector<std::string> files = paths_within(folder, names);
  files.push_back(index);
  return files;
}

std::vector<std::string> foreign_weights(const std::string& folder) {
  const std::set<std::string> names =
      names_matching(folder, {"pytorch_model*.bin", "tf_model*.h5", "flax_model*.msgpack",
                              "model.ckpt*", "consolidated*.pth", "*.gguf", "*.onnx"});
  return {names.begin(), names.end()};
}

std::vector<std::string> companion_files(const std::string& folder) {
  return paths_within(
      folder,
      names_matching(folder,
                     {"added_tokens.json", "chat_template.jinja", "generation_config.json",
                      "merges.txt", "special_tokens_map.json", "spiece.model", "tokenizer.json",
                      "tokenizer.model", "tokenizer_config.json", "vocab.json", "vocab.txt"}));
}

bool holds_weights(const std::string& folder) {
  return fs::exists(weights_path(folder)) || !shard_files(folder).empty() ||
         !foreign_weights(folder).empty();
}

}  // namespace meshc::runtime
