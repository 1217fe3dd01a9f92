// Runs single passes on meshc's IR, for tests and debugging.

#include "ir/dialects.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "passes/passes.h"

int main(int argc, char** argv) {
  meshc::registerMeshcPasses();
  mlir::registerCanonicalizerPass();
  mlir::registerCSEPass();
  mlir::DialectRegistry registry = meshc::programDialects();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "meshc's passes\n", registry));
}
