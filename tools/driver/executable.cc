#include "tools/driver/executable.h"

#include "llvm/ADT/SmallString.h"
#include "passes/generate/cpu_target.h"
#include "passes/generate/cuda_target.h"
#include "tools/driver/toolchain.h"

namespace meshc {

std::unique_ptr<CodeTarget> makeTarget(const Options& options) {
  if (options.target == "cpu") return std::make_unique<CpuTarget>(options.arch);
  return std::make_unique<CudaTarget>(options.arch);
}

void writeExecutable(mlir::ModuleOp module, const Options& options, const std::string& path) {
  const ScratchFolder scratch;
  if (options.target == "cuda") {
    const auto target = makeTarget(options);
    writeFile(scratch / "program.cu", printProgram(module, *target));
    return linkCudaProgram(scratch / "program.cu", target->arch, path);
  }
  const CpuTarget target(options.arch);
  writeFile(scratch / "program.cc", printProgram(module, target));
  llvm::SmallString<0> object;
  llvm::raw_svector_ostream out(object);
  if (failed(target.compileKernels(module, out)))
    throw std::logic_error("the kernels do not compile");
  writeFile(scratch / "kernels.o", object.str());
  linkCpuProgram(scratch / "program.cc", scratch / "kernels.o", path);
}

}  // namespace meshc
