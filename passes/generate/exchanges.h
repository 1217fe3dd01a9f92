// Prints the calls of the runtime's `Collectives`.
#pragma once

#include "ir/spmd/ops.h"
#include "passes/generate/description.h"

namespace meshc {

class ExchangePrinter {
 public:
  ExchangePrinter(Layout layout, Description& description, CodeWriter& out)
      : layout(std::move(layout)), description(description), out(out) {}

  void print(spmd::StartOp op);
  void print(spmd::WaitOp op);

 private:
  using Locate = llvm::function_ref<std::string(mlir::Value)>;

  void printAhead(spmd::StartOp op, bool isForNextTurn);
  void printLayer(spmd::StartOp op, const std::string& layer);
  void printLayerWait(spmd::StartOp start, named::ScanOp scan);
  void printCalls(spmd::StartOp op, Locate pointerTo);
  void printBucket(spmd::StartOp op, mlir::ValueRange tensors, mlir::ValueRange buffers,
                   Locate pointerTo);
  void printSingle(spmd::StartOp op, mlir::Value sent, mlir::Value received, Locate pointerTo);
  /// What the runtime calls `count`.
  int64_t countOf(spmd::StartOp op, mlir::Value sent) const;
  int64_t markOf(spmd::StartOp op);

  const Layout layout;
  Description& description;
  CodeWriter& out;
  llvm::DenseMap<mlir::Operation*, int64_t> marks;
};

}  // namespace meshc
