#include "passes/common/sums.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

bool isInnerSum(Value value) {
  if (!value.getDefiningOp<AddOp>() || !value.hasOneUse()) return false;
  auto user = dyn_cast<AddOp>(*value.user_begin());
  return user && user.getType() == value.getType() && user->getBlock() == value.getParentBlock();
}

}  // namespace

SmallVector<Value> termsOfSum(AddOp root) {
  if (isInnerSum(root)) return {};
  SmallVector<Value> terms, pending{root.getY(), root.getX()};
  while (!pending.empty()) {
    const Value next = pending.pop_back_val();
    if (isInnerSum(next)) {
      llvm::append_range(pending, llvm::reverse(next.getDefiningOp()->getOperands()));
    } else {
      terms.push_back(next);
    }
  }
  return terms;
}

Expr addUp(named::Builder& b, ArrayRef<Value> terms) {
  Expr sum = b(terms.front());
  for (const Value term : terms.drop_front()) sum = sum + b(term);
  return sum;
}

}  // namespace meshc
