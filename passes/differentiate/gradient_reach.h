// Which values a gradient passes through, known before any derivative is built.
#pragma once

#include "ir/named/ops.h"
#include "llvm/ADT/BitVector.h"

namespace meshc {

/// `sources`, and the floats that have a derivative with respect to one of them.
llvm::DenseSet<mlir::Value> activeValues(mlir::ValueRange sources);

/// Follows the cotangents of a scan's results from its last layer to its first. Layers may differ:
/// what the loss does not read after the scan, it may still read through a later layer.
struct ScanReach {
  ScanReach(named::ScanOp scan, const llvm::DenseSet<mlir::Value>& active,
            llvm::function_ref<bool(mlir::Value)> hasCotangent);

  /// For each carried value, whether what a layer yields for it has a cotangent.
  llvm::BitVector inSomeLayer, inEveryLayer;
  /// Whether what the first layer takes for it has one.
  llvm::BitVector atInit;
  /// What the body takes, computes or captures that has a cotangent in some layer.
  llvm::DenseSet<mlir::Value> values;
};

}  // namespace meshc
