// Merlin's schemas, which are TensorFlow Metadata's `Schema` message as JSON or as text.
#pragma once

#include <map>

#include "llvm/ADT/STLFunctionalExtras.h"
#include "meshc/model.h"

namespace meshc {

struct Schema {
  std::vector<Feature> features;
  /// By name, in small letters. "item_id", "categorical" and "list" are there however the file says
  /// so.
  std::map<std::string, std::vector<std::string>> tags;
};

/// The columns that a model can take as inputs, in order. One that `isGiven` elsewhere needs no
/// size. Throws Failure.
Schema readSchema(const std::string& path, llvm::function_ref<bool(const std::string&)> isGiven);

}  // namespace meshc
