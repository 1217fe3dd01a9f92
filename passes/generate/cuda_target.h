#pragma once

#include "passes/generate/target.h"

namespace meshc {

/// Prints kernels as CUDA C++, for nvcc.
class CudaTarget : public CodeTarget {
 public:
  /// `architecture` is as nvcc names it, or empty for sm_90. Throws std::invalid_argument.
  explicit CudaTarget(const std::string& architecture);

  void printPrelude(mlir::ModuleOp module, CodeWriter& out) const override;
  Grid gridOf(loop::KernelOp kernel) const override;
  bool specializesCalls() const override { return true; }
  void printMachine(llvm::ArrayRef<std::string> functions, llvm::ArrayRef<std::string> selfChecks,
                    CodeWriter& out) const override;
};

}  // namespace meshc
