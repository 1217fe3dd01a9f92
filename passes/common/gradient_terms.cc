#include "passes/common/gradient_terms.h"

#include "ir/spmd/pipeline.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

SmallVector<Value> termsOf(OpResult value) {
  Operation* op = value.getOwner();
  if (auto scan = dyn_cast<ScanOp>(op)) {
    const unsigned i = value.getResultNumber();
    if (i >= scan.getNumCarried()) return {scan.getYield()->getOperand(i)};
    return {scan.getYield()->getOperand(i), scan.getOperand(i)};
  }
  if (auto pipeline = dyn_cast<spmd::PipelineOp>(op)) {
    SmallVector<Value> written;
    for (OpOperand& use : pipeline.getBody()->getArgument(value.getResultNumber()).getUses()) {
      written.push_back(
          cast<spmd::TaskOp>(use.getOwner()).getFinish()->getOperand(use.getOperandNumber()));
    }
    return written;
  }
  if (auto scatter = dyn_cast<ScatterOp>(op)) {
    // Updates are activations, unless they have been summed over the examples.
    if (scatter.getUpdates().getDefiningOp<spmd::AllReduceOp>()) return {scatter.getUpdates()};
  }
  const bool scales = isa<MulOp>(op) && dimsOf(op->getOperand(1)).empty();
  const bool isOwnSlice = isa<GatherOp>(op) && dimsOf(op->getOperand(1)).empty();
  if (scales || isOwnSlice) return {op->getOperand(0)};
  if (spmd::isCollective(op) || isa<AddOp, NegOp, SelectOp, BroadcastOp, ReshapeOp, SliceOp, PadOp,
                                    ConcatOp, spmd::OwnSliceOp>(op)) {
    return llvm::to_vector(op->getOperands());
  }
  return {};
}

}  // namespace

DenseSet<Value> gradientTerms(FunctionOp function) {
  SmallVector<Value> pending;
  for (OutputOp output : function.getOps<OutputOp>()) {
    if (output.getOutcome() == Outcome::gradient) pending.push_back(output.getValue());
  }
  DenseSet<Value> terms;
  while (!pending.empty()) {
    const auto term = dyn_cast<OpResult>(pending.pop_back_val());
    if (term && terms.insert(term).second) pending.append(termsOf(term));
  }
  return terms;
}

}  // namespace meshc
