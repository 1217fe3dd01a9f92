// The folder that `meshc import` writes. Faults throw runtime::Error.
#pragma once

#include "tools/import/import.h"

namespace meshc::importer {

inline constexpr const char* kSourceFile = "model.cc";

/// Writes the source, and the weights if the archive has them, which the result tells. It replaces
/// only what an import has written and nobody has changed.
bool write_folder(const std::string& folder, const Archive& archive, const ExportedProgram& program,
                  const ImportedModel& model);

}  // namespace meshc::importer
