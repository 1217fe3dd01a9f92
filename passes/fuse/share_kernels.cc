#include "passes/passes.h"

using namespace mlir;

namespace meshc {

#define GEN_PASS_DEF_SHAREKERNELS
#include "passes/passes.h.inc"

namespace {

/// The kernel's text, without its name or locations.
std::string fingerprint(loop::KernelOp kernel) {
  const StringAttr name = kernel.getSymNameAttr();
  kernel.setSymName("kernel");
  std::string text;
  llvm::raw_string_ostream out(text);
  kernel->print(out, OpPrintingFlags().useLocalScope().assumeVerified());
  kernel.setSymNameAttr(name);
  return text;
}

struct ShareKernelsPass : impl::ShareKernelsBase<ShareKernelsPass> {
  void runOnOperation() override {
    llvm::StringMap<StringAttr> firstWithText;
    DenseMap<StringAttr, StringAttr> kept;
    for (auto kernel : llvm::make_early_inc_range(getOperation().getOps<loop::KernelOp>())) {
      const StringAttr name = kernel.getSymNameAttr();
      const auto [first, isNew] = firstWithText.try_emplace(fingerprint(kernel), name);
      kept[name] = first->second;
      if (!isNew) kernel.erase();
    }
    getOperation().walk([&](loop::LaunchOp launch) {
      launch.setKernel(kept.at(launch.getKernelAttr().getAttr()));
    });
  }
};

}  // namespace
}  // namespace meshc
