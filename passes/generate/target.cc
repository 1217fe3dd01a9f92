#include "passes/generate/target.h"

using namespace mlir;
using llvm::formatv;

namespace meshc {

std::string bufferName(loop::KernelOp kernel, unsigned buffer) {
  if (buffer < kernel.getInputs()) return formatv("in{0}", buffer);
  return formatv("out{0}", buffer - kernel.getInputs());
}

std::string bufferParameter(loop::KernelOp kernel, BlockArgument buffer, bool isRestricted) {
  const unsigned i = buffer.getArgNumber();
  return formatv("{0}{1}* {2}{3}", i < kernel.getInputs() ? "const " : "",
                 typeName(cast<MemRefType>(buffer.getType()).getElementType()),
                 isRestricted ? "__restrict__ " : "", bufferName(kernel, i));
}

}  // namespace meshc
