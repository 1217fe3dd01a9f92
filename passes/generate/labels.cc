#include "passes/generate/labels.h"

#include "ir/loop/ops.h"
#include "ir/spmd/ops.h"
#include "passes/common/parameters.h"
#include "passes/generate/text.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

std::string labelOf(Operation* op, const SymbolTable& symbols) {
  std::string label = modelLine(op->getLoc()) + ": ";
  auto launch = dyn_cast<loop::LaunchOp>(op);
  label += launch ? launch.getKernel() : spmd::shortNameOf(op);
  if (isa<ScanOp, spmd::WaitOp>(op)) return label;
  for (const Value operand : op->getOperands()) {
    ReadOp read = parameterBehind(operand);
    if (read && read.lookUpVariable(symbols).isParameter()) {
      label += " with " + read.lookUpVariable(symbols).getStoredName().str();
      break;
    }
  }
  return label + ", giving " + describeShape(toExtents(dimsOf(op->getResult(0))));
}

}  // namespace meshc
