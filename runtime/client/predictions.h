// The file of --predict.
#pragma once

#include <memory>
#include <string>

#include "runtime/base/files/atomic_file.h"
#include "runtime/data/dataset.h"
#include "runtime/engine/engine.h"

namespace meshc::runtime {

/// Throws unless `function` has some.
void require_predictions(const Program& program, const Function& function);

/// Predicts all rows. All processes call this, and process 0 publishes the file.
std::unique_ptr<AtomicFile> stage_predictions(Engine& engine, const Function& function,
                                              const Dataset& data, const std::string& path);

}  // namespace meshc::runtime
