#include "passes/generate/cuda_target.h"

#include "passes/generate/cuda_kernel.h"
#include "passes/generate/cuda_tiling.h"

using namespace mlir;

namespace meshc {

CudaTarget::CudaTarget(const std::string& architecture) {
  static constexpr StringRef kKnown[] = {"sm_75", "sm_80",  "sm_86",  "sm_87",  "sm_88",  "sm_89",
                                         "sm_90", "sm_100", "sm_103", "sm_110", "sm_120", "sm_121"};
  arch = architecture.empty() ? "sm_90" : architecture;
  if (!llvm::is_contained(kKnown, arch)) {
    throw std::invalid_argument("--arch for CUDA is one of " + llvm::join(ArrayRef(kKnown), ", "));
  }
}

void CudaTarget::printPrelude(ModuleOp module, CodeWriter& out) const {
  out.write("#include <cmath>\n");
  for (const char* header :
       {"kernels/cuda/floats.cuh", "kernels/cuda/lanes.cuh", "kernels/cuda/reduce.cuh",
        "kernels/random.h", "runtime/engine/cuda/target.cuh"}) {
    out.line(R"(#include "{0}")", header);
  }
  out.write("");
  for (const char* name : {"kernels", "kernels::cuda", "runtime", "runtime::cuda"}) {
    out.line("using namespace meshc::{0};", name);
  }
  out.write("");
  llvm::StringMap<SmallVector<loop::LaunchOp>> launches;
  module.walk([&](loop::LaunchOp launch) { launches[launch.getKernel()].push_back(launch); });
  for (auto kernel : named::programOf(module).getOps<loop::KernelOp>()) {
    printCudaKernel(kernel, launches[kernel.getSymName()], out);
  }
}

Grid CudaTarget::gridOf(loop::KernelOp kernel) const {
  const CudaTiling tiling(kernel);
  return {tiling.blocks(), tiling.threads()};
}

void CudaTarget::printMachine(ArrayRef<std::string> functions, ArrayRef<std::string> selfChecks,
                              CodeWriter& out) const {
  out.open("std::unique_ptr<Target> machine(new Machine({0},", braced(functions));
  for (const std::string& check : selfChecks) out.line("{0},", check);
  out.close("}));");
}

}  // namespace meshc
