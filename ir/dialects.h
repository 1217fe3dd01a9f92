#pragma once

#include "mlir/IR/DialectRegistry.h"

namespace meshc {

/// The dialects that a program uses between the phases of the pipeline.
mlir::DialectRegistry programDialects();

}  // namespace meshc
