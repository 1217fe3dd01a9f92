// How variables appear in files.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "runtime/base/mesh.h"
#include "runtime/base/program.h"
#include "runtime/base/tensors/slice.h"

namespace meshc::runtime {

inline constexpr const char* kWeightsFile = "model.safetensors";
inline constexpr const char* kConfigFile = "config.json";

inline std::string weights_path(const std::string& folder) { return folder + "/" + kWeightsFile; }
inline std::string config_path(const std::string& folder) { return folder + "/" + kConfigFile; }

/// PyTorch's count of a batch norm's steps. It changes no result, so a file may lack it, or hold it
/// as an integer.
inline bool is_batch_counter(const std::string& name) {
  return name.ends_with(".num_batches_tracked");
}

/// What one file holds. Initial parameters have learned nothing, and so suit any settings.
enum class Contents : uint8_t { parameters, initial_parameters, gradients, optimizer_state };

inline bool holds(Contents contents, const Variable& variable) {
  if (contents == Contents::gradients) return variable.kind == Variable::Kind::trained;
  if (contents == Contents::optimizer_state)
    return variable.kind == Variable::Kind::optimizer_state;
  return !variable.is_base && variable.is_weight();
}

/// Of that one among the variable's stored tensors.
inline bool holds(Contents contents, const Variable& variable, int64_t item) {
  return contents != Contents::gradients ||
         !std::ranges::binary_search(variable.frozen_items, item);
}

/// One name for each layer of a stacked variable and each item of an itemized one, and else just
/// one.
inline std::vector<std::string> stored_names(const Variable& variable) {
  std::vector<std::string> names{variable.name};
  for (const Dimension& counter : std::span(variable.shape).first(variable.item_rank())) {
    for (const std::string& name : std::exchange(names, {})) {
      for (int64_t i = 0; i < counter.size; ++i)
        names.push_back(std::string(name).replace(name.find("{}"), 2, std::to_string(i)));
    }
  }
  return names;
}

/// Its items are the tensors of `stored_names`.
inline Slice slice_of(const Variable& variable, const Mesh& mesh, int rank) {
  return {variable.shape, variable.item_rank(), mesh, rank};
}

}  // namespace meshc::runtime
