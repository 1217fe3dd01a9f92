#include "passes/common/local_function.h"

#include "ir/spmd/device_builder.h"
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
    if (isa<ScanOp, UpdateOp>(op)) {
      Operation* copy = b.cloneLocally(op, operands);
      if (auto scan = dyn_cast<ScanOp>(copy)) scan.setSize(b.localDim(scan.getDimension()).size);
      local.map(op->getResults(), copy->getResults());
      const OpBuilder::InsertionGuard guard(b);
      Block& global = op->getRegion(0).front();
      Block* body = b.createBlock(&copy->getRegion(0));
      for (const Value argument : global.getArguments()) {
        local.map(argument, body->addArgument(b.localType(argument.getType()), argument.getLoc()));
      }
      if (failed(partition(b, llvm::to_vector(llvm::make_pointer_range(global)), local))) {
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

LogicalResult buildLocalFunction(FunctionOp function, const Layout& layout, bool isIntermediate) {
  const auto global = llvm::to_vector(llvm::make_pointer_range(*function.getBody()));
  spmd::DeviceBuilder b(layout, function.getLoc());
  b.isIntermediate = isIntermediate;
  b.setInsertionPointToEnd(function.getBody());
  IRMapping local;
  if (failed(partition(b, global, local))) return failure();
  for (Operation* op : llvm::reverse(global)) op->erase();
  return success();
}

}  // namespace meshc
