// Tells the settings that define a model from those that may change while its weights are kept.
#pragma once

#include "tools/load/model_source.h"

namespace meshc {

/// Erases the `named.setting` ops of `module` whose other values leave the loss, without dropout,
/// the same function of the parameters and inputs: dropout rates, initializers, a metric's cut-off.
void eraseFreeSettings(mlir::ModuleOp module, ModelSource& source, const Options& options);

}  // namespace meshc
