#include "ir/dsl/digest.h"

#include "llvm/Support/xxhash.h"

namespace meshc {

uint64_t digestOf(named::FunctionOp function, mlir::Value value) {
  llvm::DenseMap<mlir::Value, uint64_t> digests;
  function.walk([&](mlir::Operation* op) {
    std::string text;
    llvm::raw_string_ostream out(text);
    out << op->getName();
    if (llvm::isa<named::ReadOp, named::InputOp>(op)) {
      out << op->getAttr("name");
    } else {
      out << op->getAttrDictionary();
    }
    auto print = [&](mlir::ValueRange operands) {
      for (const mlir::Value operand : operands) {
        if (const auto argument = llvm::dyn_cast<mlir::BlockArgument>(operand)) {
          out << " #" << argument.getArgNumber();
        } else {
          out << " %" << digests.at(operand);
        }
      }
    };
    print(op->getOperands());
    if (auto scan = llvm::dyn_cast<named::ScanOp>(op)) print(scan.getYield()->getOperands());
    for (const mlir::Value result : op->getResults()) {
      out << result.getType();
      digests[result] = llvm::xxh3_64bits(text);
    }
  });
  return digests.at(value);
}

}  // namespace meshc
