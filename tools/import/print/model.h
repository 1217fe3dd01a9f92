// Prints a graph as a model's C++ file.
#pragma once

#include "tools/import/print/roles.h"

namespace meshc::importer {

struct PrintedModel {
  std::string source;
  /// Whether it has the setting `dropout`.
  bool has_dropout;
};

struct Printing {
  std::string name;
  /// The other names of tied parameters.
  std::map<std::string, std::vector<std::string>> aliases;
  /// For a file that nobody will see: its lines are numbered as those in Python that they come
  /// from.
  bool uses_python_lines = false;
};

PrintedModel print_model(const Graph& graph, const SizeRules& rules, const Roles& roles,
                         const Printing& printing);

}  // namespace meshc::importer
