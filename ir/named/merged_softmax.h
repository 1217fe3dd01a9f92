#pragma once

#include "ir/named/local_builder.h"

namespace meshc::named {

/// Attention's result and logsumexp over all keys, from those over each device's share of them.
llvm::SmallVector<mlir::Value> mergeSoftmax(LocalBuilder& b, Expr out, Expr lse, const Axes& axes);

}  // namespace meshc::named
