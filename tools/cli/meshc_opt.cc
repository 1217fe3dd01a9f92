// Runs single passes on meshc's IR, for tests and debugging.

#include "ir/dialects.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/ToolOutputFile.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "passes/passes.h"

int main(int argc, char** argv) {
  meshc::registerMeshcPasses();
  mlir::registerCanonicalizerPass();
  mlir::registerCSEPass();
  mlir::registerSymbolDCEPass();
  mlir::DialectRegistry registry = meshc::programDialects();
  const auto [from, to] =
      mlir::registerAndParseCLIOptions(argc, argv, "meshc's passes\n", registry);
  const auto given = mlir::MlirOptMainConfig::createFromCLOptions();
  mlir::MlirOptMainConfig config = given;
  // MLIR nests a pass one level down by itself, and functions lie two levels down.
  config.setPassPipelineSetupFn([&](mlir::PassManager& pm) {
    auto passes = mlir::PassManager::on<meshc::named::ProgramOp>(
        pm.getContext(), mlir::PassManager::Nesting::Implicit);
    if (failed(given.setupPassPipeline(passes))) return mlir::failure();
    pm.nest<meshc::named::ProgramOp>() = std::move(passes);
    return mlir::success();
  });
  std::string error;
  auto input = mlir::openInputFile(from, &error);
  const auto output = input ? mlir::openOutputFile(to, &error) : nullptr;
  if (!output) {
    llvm::errs() << error << "\n";
    return 1;
  }
  output->keep();
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(output->os(), std::move(input), registry, config));
}
