#include "tools/toolchain/executable.h"

#include "llvm/ADT/SmallString.h"
#include "passes/generate/cpu_target.h"
#include "passes/generate/cuda_target.h"
#include "tools/base/files.h"
#include "tools/toolchain/cache.h"
#include "tools/toolchain/toolchain.h"

namespace meshc {

std::unique_ptr<CodeTarget> makeTarget(const Options& options) {
  if (options.target == "cpu") return std::make_unique<CpuTarget>(options.arch);
  return std::make_unique<CudaTarget>(options.arch);
}

void writeExecutable(mlir::ModuleOp module, const Options& options, const std::string& path,
                     const std::string& prefix) {
  const std::unique_ptr<CodeTarget> target = makeTarget(options);
  // It holds a fingerprint of the kernels too.
  const std::string program =
      printProgram(module, *target, prefix.empty() ? Linkage::executable : Linkage::library);
  const CacheEntry linked(program + prefix);
  if (linked.fetch(path)) return;
  const ScratchFolder scratch;
  if (options.target == "cuda") {
    writeFile(scratch / "program.cu", program);
    linkCudaProgram(scratch / "program.cu", target->arch, path, prefix);
  } else {
    writeFile(scratch / "program.cc", program);
    llvm::SmallString<0> object;
    llvm::raw_svector_ostream out(object);
    if (failed(static_cast<const CpuTarget&>(*target).compileKernels(module, out)))
      throw std::logic_error("the kernels do not compile");
    writeFile(scratch / "kernels.o", object.str());
    linkCpuProgram(scratch / "program.cc", scratch / "kernels.o", path, prefix);
  }
  linked.store(path);
}

}  // namespace meshc
