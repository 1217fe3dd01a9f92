#include "ir/loop/ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include "ir/loop/dialect.cc.inc"
#define GET_OP_CLASSES
#include "ir/loop/ops.cc.inc"

using namespace mlir;

namespace meshc::loop {
namespace {

/// The stride of each row index, then of each column index; nothing if another index takes part.
template <class AccessOp>
std::optional<SmallVector<int64_t>> stridesByLoop(KernelOp kernel, AccessOp access) {
  const size_t rows = kernel.getRows().size();
  SmallVector<int64_t> strides(rows + kernel.getColumns().size());
  for (const auto [index, stride] : llvm::zip(access.getIndices(), access.getStrides())) {
    const auto argument = dyn_cast<BlockArgument>(index);
    if (!argument) return std::nullopt;
    const size_t number = argument.getArgNumber();
    const bool isRow = argument.getOwner() == kernel.getBody();
    strides[isRow ? number - kernel.getBuffers().size() : rows + number] = stride;
  }
  return strides;
}

template <class AccessOp>
LogicalResult verifyAccess(AccessOp op) {
  if (op.getIndices().size() == op.getStrides().size()) return success();
  return op.emitOpError("needs a stride for each index");
}

}  // namespace

void LoopDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "ir/loop/ops.cc.inc"
      >();
}

LogicalResult KernelOp::verifyRegions() {
  auto isBuffer = [](Value value) { return isa<MemRefType>(value.getType()); };
  auto isIndex = [](Value value) { return value.getType().isIndex(); };
  if (getBody()->getNumArguments() <= getInputs() + getRows().size() ||
      !llvm::all_of(getBuffers(), isBuffer) || !llvm::all_of(getRowIndices(), isIndex)) {
    return emitOpError("takes its inputs, at least one output, and an index for each row");
  }
  if (getColumnLanes() ? getColumns().empty() : getRows().empty()) {
    return emitOpError("needs an index to spread over the lanes");
  }
  if (dividesColumns() && std::cmp_not_equal(getRows().front(), getParts()))
    return emitOpError("needs a first row index that counts its parts");
  return success();
}

/// Each position must read the very element that it then overwrites, and never read it again.
bool KernelOp::canOverwrite(unsigned input, unsigned output) {
  const Value from = getBuffers()[input], to = getBuffers()[getInputs() + output];
  StoreOp store;
  SmallVector<LoadOp> loads;
  bool readsAfterWriting = false;
  walk([&](Operation* op) {
    if (auto write = dyn_cast<StoreOp>(op); write && write.getBuffer() == to) store = write;
    if (auto read = dyn_cast<LoadOp>(op); read && read.getBuffer() == from) {
      loads.push_back(read);
      readsAfterWriting |= store != nullptr;
    }
  });
  // All lanes read a row's own values, and nothing orders those reads before one lane's write.
  if (!store || readsAfterWriting || (getColumnLanes() && store->getParentOp() == *this))
    return false;
  return llvm::all_of(loads, [&](LoadOp load) {
    return load.getOffset() == 0 && stridesByLoop(*this, load) == stridesByLoop(*this, store);
  });
}

LogicalResult SweepOp::verifyRegions() {
  if (getBody()->getNumArguments() != getParentOp().getColumns().size()) {
    return emitOpError("takes an index for each column");
  }
  if (getReductions().size() != getNumResults() ||
      !llvm::equal(getBody()->getTerminator()->getOperandTypes(), getResultTypes())) {
    return emitOpError("needs a reduction and a yielded value for each result");
  }
  return success();
}

LogicalResult LoadOp::verify() { return verifyAccess(*this); }
LogicalResult StoreOp::verify() { return verifyAccess(*this); }

KernelOp LaunchOp::lookUpKernel() {
  return named::programAround(*this).lookupSymbol<KernelOp>(getKernelAttr());
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection& symbolTable) {
  auto kernel = symbolTable.lookupNearestSymbolFrom<KernelOp>(*this, getKernelAttr());
  if (kernel && kernel.getInputs() == getNumOperands() &&
      kernel.getBuffers().size() == getNumOperands() + getNumResults()) {
    return success();
  }
  return emitOpError("needs a kernel with a buffer for each operand and result");
}

}  // namespace meshc::loop
