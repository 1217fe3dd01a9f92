#pragma once

#include "passes/generate/target.h"

namespace llvm {
class TargetMachine;
}

namespace meshc {

/// Compiles kernels to an object file through LLVM.
class CpuTarget : public CodeTarget {
 public:
  /// `cpu` is one of LLVM's names, or empty for this machine. Throws std::invalid_argument.
  explicit CpuTarget(const std::string& cpu);
  ~CpuTarget() override;

  void printPrelude(mlir::ModuleOp module, CodeWriter& out) const override;
  Grid gridOf(loop::KernelOp kernel) const override;
  bool specializesCalls() const override { return false; }
  void printMachine(llvm::ArrayRef<std::string> functions, llvm::ArrayRef<std::string> selfChecks,
                    CodeWriter& out) const override;

  /// Consumes the module, which must be scheduled.
  mlir::LogicalResult compileKernels(mlir::ModuleOp scheduled,
                                     llvm::raw_pwrite_stream& object) const;

 private:
  std::unique_ptr<llvm::TargetMachine> machine;
  int64_t registerLanes = 4;
};

}  // namespace meshc
