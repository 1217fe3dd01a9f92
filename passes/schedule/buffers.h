// Which values share memory because one overwrites another.
#pragma once

#include <deque>

#include "ir/loop/ops.h"
#include "ir/spmd/pipeline.h"
#include "mlir/IR/AffineExpr.h"

namespace meshc {

/// Memory that holds several values of one size, one after another.
struct Buffer {
  /// In program order. None is a view.
  llvm::SmallVector<mlir::Value, 2> values;
  /// If set, this is no buffer of its own: it is the memory of `owner`, outside the enclosing scan
  /// or task, or the part of that which `index` picks.
  mlir::Value owner;
  mlir::AffineExpr index;
  /// It has room of its own for the values of two turns, between which `index` picks.
  bool isDoubled = false;
  /// It starts this many times its own size further into `owner`.
  int64_t slotsAhead = 0;
  /// Set if this stacks what a scan carries into each layer: the first value carried, which lies in
  /// slot 0, and the last, which lies in one more slot at the end.
  llvm::SmallVector<mlir::Value, 0> ends;
  /// It holds an input, a variable or a scalar for the whole run.
  bool isPermanent = false;

  bool isTemporary() const { return !owner && !isPermanent && ends.empty() && !isDoubled; }
};

/// Adds a `loop.copy` wherever a value must end up in memory that it cannot be computed into.
class Buffers {
 public:
  Buffers(named::FunctionOp function, const mlir::SymbolTable& kernels);

  /// The buffer that `value` is in, or is a view of.
  Buffer& of(mlir::Value value);

 private:
  /// `value` must lie in the memory of `target` when the block ends.
  struct Write {
    mlir::Value target;
    mlir::OpOperand* value;
  };

  void tieBlock(mlir::Block& block, llvm::ArrayRef<Write> writes, mlir::Operation* end);
  void tieToTarget(mlir::Value target, mlir::OpOperand& value, mlir::Operation* end);
  void tieScan(named::ScanOp scan);
  void tiePipeline(spmd::PipelineOp pipeline);
  void carryThroughStack(named::ScanOp scan, unsigned carried, mlir::Value stack);
  void tieResultToOperand(mlir::OpResult result, mlir::OpOperand& operand);
  void reuseOperands(mlir::Operation* op);
  void startEarlierIn(Buffer& target, mlir::Value value);

  mlir::OpResult firstIn(mlir::Value value);
  bool canReuse(mlir::Value operand, mlir::OpResult result);

  bool isFresh(mlir::Value value, mlir::Block* block);
  bool worksInPlace(mlir::OpOperand& operand, mlir::OpResult result);
  bool canOverwrite(Buffer& buffer, mlir::OpResult result);
  void copyBefore(mlir::Operation* op, mlir::OpOperand& use);
  void copyAtOnce(mlir::OpOperand& use);
  void merge(Buffer& earlier, Buffer& later);

  const mlir::SymbolTable& kernels;
  /// Sorts the ops of a block. A copy has the first number of the op that it was put in front of.
  /// The block's own order would be numbered afresh for almost every copy.
  llvm::DenseMap<mlir::Operation*, std::pair<int64_t, int64_t>> order;
  llvm::DenseMap<mlir::Value, mlir::OpOperand*> latestReads;
  std::deque<Buffer> storage;
  llvm::DenseMap<mlir::Value, Buffer*> buffers;
};

/// Calls `visit` on each use of `value`, or of a view of it, other than by a view.
void forEachRead(mlir::Value value, llvm::function_ref<void(mlir::OpOperand&)> visit);

/// The op at which `reader` is done with its operands: itself, or the wait for what it starts.
mlir::Operation* endOfRead(mlir::Operation* reader);

}  // namespace meshc
