// Turns an archive of torch.export into a model in meshc's language. Faults throw runtime::Error.
#pragma once

#include <set>

#include "tools/import/archive/exported.h"

namespace meshc::importer {

struct UnsupportedOp {
  /// The op's name, and the reason if it has a rule.
  std::string what;
  Origin origin;
  /// How often the program has it there.
  int count = 0;
};

struct ImportedModel {
  /// If there is any, the rest is empty.
  std::vector<UnsupportedOp> unsupported;
  std::string source;
  /// The buffers and constants that the source does not hold itself.
  std::set<std::string> states;
  /// By input: the axis of its examples in PyTorch, if that is not the first, as it is in data.
  std::map<std::string, int64_t> moved_axes;
  /// What the import has found, for its user.
  std::vector<std::string> notes;
  bool has_loss = false, has_dropout = false, draws_random = false;
};

/// With `uses_python_lines`, the C++ compiler and meshc take each line for its origin in Python.
ImportedModel import_model(const Archive& archive, const ExportedProgram& program,
                           bool uses_python_lines = false);

}  // namespace meshc::importer
