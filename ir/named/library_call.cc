#include "ir/named/library_call.h"

#include "ir/named/ops.h"

using namespace mlir;

namespace meshc::named {

bool multiplies(Operation* op) {
  auto call = dyn_cast<LibraryCall>(op);
  return call && !call.getMultiplicands().empty();
}

Enumerator precisionOf(Value tensor) {
  return {"Precision", elementOf(tensor).isF32()    ? "f32"
                       : elementOf(tensor).isBF16() ? "bf16"
                                                    : "f16"};
}

double entriesOf(DimsRef dims) {
  double entries = 1;
  for (const Dimension dim : dims) entries *= static_cast<double>(dim.size);
  return entries;
}

double bytesOf(ValueRange tensors) {
  double bytes = 0;
  for (const Value tensor : tensors) bytes += static_cast<double>(typeOf(tensor).getBytes());
  return bytes;
}

double bytesOf(Operation* op) { return bytesOf(op->getOperands()) + bytesOf(op->getResults()); }

}  // namespace meshc::named
