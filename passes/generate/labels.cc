#include "passes/generate/labels.h"

#include "ir/loop/ops.h"
#include "ir/spmd/ops.h"
#include "passes/common/parameters.h"
#include "passes/generate/text.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

std::string labelOf(Operation* op) {
  std::string label = modelLine(op->getLoc()) + ": ";
  auto launch = dyn_cast<loop::LaunchOp>(op);
  label += launch ? launch.getKernel() : op->getName().stripDialect();
  if (isa<ScanOp, spmd::WaitOp>(op)) return label;
  for (const Value operand : op->getOperands()) {
    if (VariableOp parameter = parameterBehind(operand)) {
      label += " with " + parameter.getName().str();
      break;
    }
  }
  return label + ", giving " + describeShape(toExtents(dimsOf(op->getResult(0))));
}

}  // namespace meshc
