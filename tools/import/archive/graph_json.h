// Reads the parts of PyTorch's export schema that describe a graph. A part that has not the
// schema's form throws nlohmann::json::exception or std::out_of_range.
#pragma once

#include <nlohmann/json.hpp>

#include "tools/import/archive/exported.h"

namespace meshc::importer {

TensorMeta parse_tensor_meta(const nlohmann::json& json);
ExportedGraph parse_graph(const nlohmann::json& graph);
/// The schema writes a union as an object with one key.
std::pair<std::string, const nlohmann::json&> parse_union(const nlohmann::json& value);

}  // namespace meshc::importer
