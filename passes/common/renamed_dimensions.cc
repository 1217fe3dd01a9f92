#include "passes/common/renamed_dimensions.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

RenamedDimensions renamedDimensions(Operation* scope) {
  RenamedDimensions renamed;
  scope->walk([&](Operation* op) {
    for (const Value result : op->getResults()) {
      for (const Dimension dim : dimsOf(result)) renamed.insert({dim.name, dim.size});
    }
    if (auto scan = dyn_cast<ScanOp>(op))
      renamed.insert({scan.getDimAttr(), scan.getDimension().size});
    if (auto reshape = dyn_cast<ReshapeOp>(op)) {
      for (const auto& [from, to] : reshape.getRenamedDims()) {
        renamed.unionSets({from.name, from.size}, {to.name, to.size});
      }
    }
  });
  return renamed;
}

}  // namespace meshc
