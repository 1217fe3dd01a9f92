// What differs between the targets, once the program is scheduled.
#pragma once

#include <stdexcept>

#include "ir/loop/ops.h"
#include "passes/generate/text.h"

namespace meshc {

/// The two numbers of the runtime's `Grid`.
struct Grid {
  int64_t count, size;
};

class CodeTarget {
 public:
  virtual ~CodeTarget() = default;

  /// Includes the target's runtime, and declares or defines the kernels.
  virtual void printPrelude(mlir::ModuleOp module, CodeWriter& out) const = 0;
  virtual Grid gridOf(loop::KernelOp kernel) const = 0;

  std::string arch;
  /// What a CPU needs to run the kernels.
  std::vector<std::string> features;
};

/// The C++ or CUDA source of the program that each device runs.
std::string printProgram(mlir::ModuleOp module, const CodeTarget& target);

/// The C++ parameters of a kernel's buffers, named as `bufferName` does.
std::string bufferParameters(loop::KernelOp kernel);
std::string bufferName(loop::KernelOp kernel, unsigned buffer);

}  // namespace meshc
