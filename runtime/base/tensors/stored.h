// How variables appear in files.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/base/mesh.h"
#include "runtime/base/program.h"
#include "runtime/base/tensors/slice.h"

namespace meshc::runtime {

inline constexpr const char* kWeightsFile = "model.safetensors";
inline constexpr const char* kConfigFile = "config.json";

inline std::string weights_path(const std::string& folder) { return folder + "/" + kWeightsFile; }
inline std::string config_path(const std::string& folder) { return folder + "/" + kConfigFile; }

/// What one file holds. Initial parameters have learned nothing, and so suit any settings.
enum class Contents : uint8_t { parameters, initial_parameters, gradients, optimizer_state };

inline bool holds(Contents contents, const Variable& variable) {
  if (contents == Contents::gradients) return variable.kind == Variable::Kind::trained;
  return variable.is_parameter() != (contents == Contents::optimizer_state);
}

/// One name for each layer of a stacked variable, and else just one.
inline std::vector<std::string> stored_names(const Variable& variable) {
  if (!variable.stacked) return {variable.name};
  std::vector<std::string> names(variable.shape[0].size, variable.name);
  for (int64_t layer = 0; layer < std::ssize(names); ++layer) {
    names[layer].replace(variable.name.find("{}"), 2, std::to_string(layer));
  }
  return names;
}

/// Its items are the tensors of `stored_names`.
inline Slice slice_of(const Variable& variable, const Mesh& mesh, int rank) {
  return {variable.shape, variable.stacked ? 1 : 0, mesh, rank};
}

}  // namespace meshc::runtime
