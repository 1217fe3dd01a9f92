// Which tokens each value of a model is computed from.
#pragma once

#include "ir/named/ops.h"
#include "llvm/ADT/MapVector.h"

namespace meshc {

/// What depends on both counts as generated.
enum class Sequence : uint8_t { none, source, generated };

struct Dependence {
  Sequence on = Sequence::none;
  /// The dimensions whose positions are those of a sequence. Within a recurrence, values have the
  /// positions of its dimension without having that in their types.
  llvm::SmallMapVector<mlir::StringAttr, Sequence, 2> along;
};

class Dependences {
 public:
  explicit Dependences(named::GenerateOp generate);

  const Dependence& of(mlir::Value value) const;
  Sequence along(mlir::Value value, mlir::StringAttr dim) const {
    return value ? of(value).along.lookup(dim) : Sequence::none;
  }
  /// Whether `scan` runs along the generated tokens.
  bool isRecurrence(named::ScanOp scan) const;
  /// The scans around `value`, from the outermost inwards, that remain loops in a decoding step.
  llvm::SmallVector<named::ScanOp> loopsAround(mlir::Value value) const;
  /// Of the keys that an attention looks at.
  Sequence ofKeys(named::AttentionOp attention) const;

 private:
  void visit(mlir::Block& block);
  void visit(named::ScanOp scan);
  Dependence ofResult(mlir::OpResult result) const;

  llvm::DenseMap<mlir::Value, Dependence> dependences;
  llvm::SmallVector<mlir::Value, 3> sequences;
};

/// Whether `op` lies in a scan along `dim`.
bool isWithinScan(mlir::Operation* op, mlir::StringAttr dim);

/// The one dimension of the tokens or the source that does not count examples.
named::Dimension lengthOf(mlir::Value sequence);

}  // namespace meshc
