#include "passes/validate/factor_out.h"

#include "mlir/IR/IRMapping.h"
#include "passes/common/deferral.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

void factorOutOfSums(OpOperand& use, int64_t axis) {
  SetVector<OpOperand*> affine;
  affine.insert(&use);
  for (size_t i = 0; i < affine.size(); ++i) {
    Operation* op = affine[i]->getOwner();
    if (!isa<FunctionOp>(op->getParentOp())) return;
    if (isSumAlong(op, axis)) continue;
    if (linearTermsAround(*affine[i], axis).empty()) return;
    affine.insert_range(llvm::make_pointer_range(op->getUses()));
  }
  llvm::MapVector<Operation*, OpOperand*> entries;
  for (OpOperand* each : affine) {
    OpOperand* first = entries.try_emplace(each->getOwner(), each).first->second;
    if (each != first && !llvm::is_contained(linearTermsAround(*first, axis), each)) return;
  }
  auto ops = entries.takeVector();
  llvm::sort(ops, [](auto& a, auto& b) { return a.first->isBeforeInBlock(b.first); });

  // Each op is repeated on the slopes of its terms, and itself goes on as if the scalar were 0.
  const Value scalar = use.get();
  IRMapping slopes;
  for (const auto& [op, entry] : ops) {
    named::Builder b(op);
    Operation* slope = b.clone(*op, slopes);
    b.setInsertionPoint(slope);
    for (OpOperand* term : linearTermsAround(*entry, axis)) {
      if (!affine.contains(term)) {
        slope->setOperand(term->getOperandNumber(), b.zeros(typeOf(term->get())));
      }
    }
    if (op == use.getOwner()) {
      slope->setOperand(use.getOperandNumber(), b(scalar).literal(1));
      use.set(b(scalar).literal(0));
    }
    if (!isSumAlong(op, axis)) continue;
    Value sum = op->getResult(0);
    slopes.erase(sum);
    b.setInsertionPointAfter(op);
    const Value whole = b(sum) + b(slope->getResult(0)) * convert(b(scalar), elementOf(sum));
    sum.replaceAllUsesExcept(whole, whole.getDefiningOp());
  }
}

}  // namespace meshc
