// The files in which a Hugging Face folder keeps its weights.
#pragma once

#include <string>
#include <vector>

namespace meshc::runtime {

/// model.safetensors, or where that is absent, the files that its index lists. Throws if the
/// folder has weights only in another format.
std::vector<std::string> weight_files(const std::string& folder);

/// The folder's shards and then their index, which a new model.safetensors makes stale.
std::vector<std::string> shard_files(const std::string& folder);

/// The names of the folder's weights in formats that meshc neither reads nor writes.
std::vector<std::string> foreign_weights(const std::string& folder);

/// The tokenizer's files and the settings for generation, which belong with any weights that were
/// trained from the folder's.
std::vector<std::string> companion_files(const std::string& folder);

/// In any format.
bool holds_weights(const std::string& folder);

inline std::string index_path(const std::string& folder) {
  return folder + "/model.safetensors.index.json";
}

}  // namespace meshc::runtime
