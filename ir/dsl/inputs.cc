#include "ir/dsl/inputs.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

ArrayAttr inputsReadBy(Value value) {
  llvm::SetVector<Value> read;
  read.insert(value);
  SmallVector<Attribute> names;
  for (size_t next = 0; next < read.size(); ++next) {
    if (const auto argument = dyn_cast<BlockArgument>(read[next])) {
      auto scan = cast<ScanOp>(argument.getOwner()->getParentOp());
      const unsigned number = argument.getArgNumber();
      read.insert(scan->getOperand(number));
      if (number < scan.getNumCarried()) read.insert(scan.getYield()->getOperand(number));
      continue;
    }
    const auto result = cast<OpResult>(read[next]);
    if (auto scan = dyn_cast<ScanOp>(result.getOwner())) {
      read.insert(scan.getYield()->getOperand(result.getResultNumber()));
    } else if (auto input = dyn_cast<InputOp>(result.getOwner())) {
      names.push_back(input.getNameAttr());
    } else {
      read.insert_range(result.getOwner()->getOperands());
    }
  }
  return ArrayAttr::get(value.getContext(), names);
}

}  // namespace meshc
