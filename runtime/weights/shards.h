// The files in which a Hugging Face folder keeps its weights.
#pragma once

#include <string>
#include <vector>

namespace meshc::runtime {

/// model.safetensors, or where that is absent, the files that its index lists.
std::vector<std::string> weight_files(const std::string& folder);

inline std::string index_path(const std::string& folder) {
  return folder + "/model.safetensors.index.json";
}

}  // namespace meshc::runtime
