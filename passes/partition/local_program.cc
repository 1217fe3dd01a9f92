#include "passes/partition/local_program.h"

#include "ir/named/local_builder.h"
#include "ir/spmd/ops.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

/// Builds the local form of each of `ops` at the builder's place.
LogicalResult partition(LocalBuilder& b, ArrayRef<Operation*> ops, IRMapping& local) {
  for (Operation* op : ops) {
    b.setLoc(op->getLoc());
    const auto operands = llvm::map_to_vector(op->getOperands(),
                                              [&](Value operand) { return local.lookup(operand); });
    if (auto scan = dyn_cast<ScanOp>(op)) {
      Operation* localScan = b.cloneLocally(op, operands);
      cast<ScanOp>(localScan).setSize(b.localDim(scan.getDimension()).size);
      local.map(op->getResults(), localScan->getResults());
      const OpBuilder::InsertionGuard guard(b);
      Block* body = b.createBlock(&localScan->getRegion(0));
      for (const Value argument : scan.getBody()->getArguments()) {
        local.map(argument, body->addArgument(b.localType(argument.getType()), argument.getLoc()));
      }
      if (failed(partition(b, llvm::to_vector(llvm::make_pointer_range(*scan.getBody())), local))) {
        return failure();
      }
    } else if (isa<YieldOp>(op) || isa<spmd::SpmdDialect>(op->getDialect())) {
      // An op of `spmd` is over the microbatches, and each device does the same with its slice.
      local.map(op->getResults(), b.cloneLocally(op, operands)->getResults());
    } else if (auto shardable = dyn_cast<Shardable>(op)) {
      local.map(op->getResults(), shardable.buildLocal(b, operands));
    } else {
      return op->emitOpError("has no sharding rule");
    }
  }
  return success();
}

}  // namespace

LogicalResult buildLocalProgram(ProgramOp program, const Layout& layout, bool isIntermediate) {
  const auto global = llvm::to_vector(llvm::make_pointer_range(*program.getBody()));
  LocalBuilder b(layout, program.getLoc());
  b.isIntermediate = isIntermediate;
  b.setInsertionPointToEnd(program.getBody());
  IRMapping local;
  if (failed(partition(b, global, local))) return failure();
  for (Operation* op : llvm::reverse(global)) op->erase();
  return success();
}

}  // namespace meshc
