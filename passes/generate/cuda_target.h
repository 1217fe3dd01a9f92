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
  std::string attentionCallee(llvm::StringRef function, llvm::StringRef kind) const override;
  void printMachine(llvm::ArrayRef<std::string> functions,
                    llvm::ArrayRef<std::string> kindsOfAttention, CodeWriter& out) const override;
};

}  // namespace meshc
