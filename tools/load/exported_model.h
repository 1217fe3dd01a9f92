// A PyTorch program, as a model. All functions throw Failure.
#pragma once

#include "meshc/check.h"
#include "tools/import/import.h"

namespace meshc {

bool isExportedProgram(const std::string& path);

/// One for each op that has no translation, at its line in Python.
std::vector<Diagnostic> describeUnsupported(const std::string& path,
                                            const importer::ImportedModel& model);

/// The C++ of its model, whose lines are numbered as their origins in Python.
std::string sourceOfExported(const std::string& path);

}  // namespace meshc
