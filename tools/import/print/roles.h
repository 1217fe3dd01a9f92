// The built-in models' names for the dimensions whose role a graph shows.
#pragma once

#include "tools/import/recover/size_rules.h"

namespace meshc::importer {

using Roles = std::map<Extent, std::string>;

/// The graph must still have its parameters, not layers in their place.
Roles roles_in(const Graph& graph, const SizeRules& rules);

}  // namespace meshc::importer
