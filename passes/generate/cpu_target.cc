#include "passes/generate/cpu_target.h"

#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/SubtargetFeature.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVMPass.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "passes/generate/cpu_tiling.h"
#include "passes/passes.h"

using namespace mlir;

namespace meshc {
namespace {

/// Sine and cosine go to the C library instead: their polynomials fail for large angles.
LogicalResult approximateFunctions(ModuleOp module) {
  RewritePatternSet patterns(module.getContext());
  populateMathPolynomialApproximationPatterns(patterns, [](StringRef name) {
    return llvm::is_contained(
        {"math.exp", "math.expm1", "math.log", "math.log1p", "math.tanh", "math.erf"}, name);
  });
  arith::populateExpandBFloat16Patterns(patterns);
  return applyPatternsGreedily(module, std::move(patterns));
}

LogicalResult convertToLlvmDialect(ModuleOp module) {
  mlir::PassManager pm(module->getName());
  pm.addPass(createSCFToControlFlowPass());
  pm.addPass(createConvertVectorToLLVMPass({.reassociateFPReductions = true}));
  pm.addPass(createConvertMathToLLVMPass());
  pm.addPass(createFinalizeMemRefToLLVMConversionPass());
  pm.addPass(createConvertFuncToLLVMPass({.useBarePtrCallConv = true}));
  pm.addPass(createArithToLLVMConversionPass());
  pm.addPass(createConvertControlFlowToLLVMPass());
  pm.addPass(createUBToLLVMConversionPass());
  pm.addPass(createReconcileUnrealizedCastsPass());
  return pm.run(module);
}

/// The kernels are vectorised already, and need only scalar clean-up.
void optimize(llvm::Module& module, llvm::TargetMachine* machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager cycles;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(cycles);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, cycles, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(
      passes,
      "function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(loop-rotate,licm),"
      "instcombine<no-verify-fixpoint>,simplifycfg)"));
  passes.run(module, modules);
}

}  // namespace

CpuTarget::CpuTarget(const std::string& cpu) {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  const llvm::Triple triple(llvm::sys::getProcessTriple());
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, error);
  arch = cpu.empty() ? llvm::sys::getHostCPUName().str() : cpu;
  const std::unique_ptr<llvm::MCSubtargetInfo> known(target->createMCSubtargetInfo(triple, "", ""));
  if (!known->isCPUStringValid(arch)) {
    throw std::invalid_argument("--arch " + arch +
                                " is no CPU of this family; name one as -march "
                                "does, such as x86-64-v3, or add --target cuda");
  }
  llvm::SubtargetFeatures available;
  if (cpu.empty()) {
    for (const auto& [name, has] : llvm::sys::getHostCPUFeatures()) available.AddFeature(name, has);
  }
  // No product is fused into an addition: a value that two kernels compute must not differ.
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  machine.reset(
      target->createTargetMachine(triple, arch, available.getString(), options, llvm::Reloc::PIC_));
  if (triple.isX86() && !machine->getMCSubtargetInfo()->checkFeatures("+64bit")) {
    throw std::invalid_argument("--arch " + arch + " is not a 64-bit CPU");
  }
  for (const llvm::SubtargetFeatureKV& feature :
       machine->getMCSubtargetInfo()->getEnabledProcessorFeatures()) {
    const StringRef name = feature.Key;
    if (name == "avx2") registerLanes = std::max<int64_t>(registerLanes, 8);
    if (name == "avx512f") registerLanes = 16;
    if (name.starts_with("avx") || name.starts_with("sse4") || name.starts_with("bmi") ||
        name == "amx-bf16" || name == "fma" || name == "f16c") {
      features.push_back(name.str());
    }
  }
}

CpuTarget::~CpuTarget() = default;

void CpuTarget::printPrelude(ModuleOp module, CodeWriter& out) const {
  out.write(R"(#include "runtime/engine/cpu/target.h")");
  out.write("");
  out.write("using namespace meshc::kernels;");
  out.write("using namespace meshc::runtime;");
  out.write("using namespace meshc::runtime::cpu;");
  out.write("using meshc::kernels::cpu::bf16;");
  out.write("using meshc::kernels::cpu::f16;\n");
  for (auto kernel : named::programOf(module).getOps<loop::KernelOp>()) {
    out.line(R"(extern "C" void {0}({1}, int64_t begin, int64_t end);)", kernel.getSymName(),
             commaSeparated(kernel.getBuffers(), [&](BlockArgument buffer) {
               return bufferParameter(kernel, buffer, /*isRestricted=*/false);
             }));
  }
  out.write("");
}

Grid CpuTarget::gridOf(loop::KernelOp kernel) const {
  const int64_t tasks = CpuTiling(kernel, registerLanes).tasks;
  return {tasks,
          llvm::product_of(kernel.getRows()) * llvm::product_of(kernel.getColumns()) / tasks};
}

void CpuTarget::printMachine(ArrayRef<std::string> functions, ArrayRef<std::string> /*selfChecks*/,
                             CodeWriter& out) const {
  out.line("std::unique_ptr<Target> machine(new Machine({0}));", braced(functions));
}

LogicalResult CpuTarget::compileKernels(ModuleOp scheduled, llvm::raw_pwrite_stream& object) const {
  named::ProgramOp program = named::programOf(scheduled);
  mlir::PassManager pm(program->getName());
  pm.addPass(createVectorizeKernels({registerLanes}));
  if (failed(pm.run(program))) return failure();
  const OwningOpRef<ModuleOp> owner = ModuleOp::create(program.getLoc());
  ModuleOp module = *owner;
  module.getBodyRegion().takeBody(program.getRegion());
  if (failed(approximateFunctions(module)) || failed(convertToLlvmDialect(module)))
    return failure();
  registerBuiltinDialectTranslation(*module.getContext());
  registerLLVMDialectTranslation(*module.getContext());
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> translated = translateModuleToLLVMIR(module, context);
  if (!translated) return failure();
  translated->setDataLayout(machine->createDataLayout());
  translated->setTargetTriple(machine->getTargetTriple());
  optimize(*translated, machine.get());

  llvm::legacy::PassManager emitter;
  if (machine->addPassesToEmitFile(emitter, object, nullptr, llvm::CodeGenFileType::ObjectFile))
    return failure();
  emitter.run(*translated);
  return success();
}

}  // namespace meshc
