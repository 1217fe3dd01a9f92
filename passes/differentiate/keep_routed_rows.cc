#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_KEEPROUTEDROWS
#include "passes/passes.h.inc"

namespace {

/// The values that elementwise ops connect with a routed product's result.
class RoutedRows {
 public:
  explicit RoutedRows(RoutedProductOp first) : first(first) { values.insert(first.getResult()); }

  /// Whether they all come from products with its ids, and go only to such.
  bool areClosed() {
    size_t next = 0;
    while (next < values.size()) {
      const Value value = values[next++];
      if (!admit(value.getDefiningOp(), sources)) return false;
      for (OpOperand& use : value.getUses()) {
        if (isa<RoutedProductOp>(use.getOwner()) && use.getOperandNumber() != 0) return false;
        if (!admit(use.getOwner(), readers)) return false;
      }
    }
    return true;
  }

  void keep() {
    for (RoutedProductOp op : sources) op.setKeepsResult(true);
    for (RoutedProductOp op : readers) op.setKeepsCotangent(true);
  }

 private:
  bool admit(Operation* op, SmallVector<RoutedProductOp>& products) {
    if (auto product = dyn_cast_if_present<RoutedProductOp>(op)) {
      products.push_back(product);
      return product.getIds() == first.getIds() && expertsOf(product) == expertsOf(first);
    }
    if (op == nullptr || !op->hasTrait<Entrywise>()) return false;
    values.insert(op->getResult(0));
    for (const Value operand : op->getOperands()) {
      if (!uniformValue(operand)) values.insert(operand);
    }
    return true;
  }

  static Dimension expertsOf(RoutedProductOp op) {
    return *lookUp(dimsOf(op.getTable()), op.getDimAttr());
  }

  RoutedProductOp first;
  llvm::SetVector<Value> values;
  SmallVector<RoutedProductOp> sources, readers;
};

struct KeepRoutedRowsPass : impl::KeepRoutedRowsBase<KeepRoutedRowsPass> {
  void runOnOperation() override {
    getOperation().walk([](RoutedProductOp op) {
      if (RoutedRows rows(op); !op.getKeepsResult() && rows.areClosed()) rows.keep();
    });
  }
};

}  // namespace
}  // namespace meshc
