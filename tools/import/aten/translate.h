// Turns a program of ATen ops into the importer's graph.
#pragma once

#include "tools/import/graph/graph.h"

namespace meshc::importer {

/// An op without a rule becomes an `unsupported` node. With `marks_batch`, inputs whose first axis
/// has size 1 get `kMarkedBatch` there. Throws Misfit, or runtime::Error.
std::unique_ptr<Graph> translate(const Archive& archive, const ExportedProgram& program,
                                 bool marks_batch);

}  // namespace meshc::importer
